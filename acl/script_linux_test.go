package acl_test

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// build runs scripts/build-acl.sh on a pretended Arm machine, whose only tools are
// the basic ones and the given stand-ins. It returns what was said, and the folder.
func build(t *testing.T, standIns map[string]string, args ...string) (said, prefix string, err error) {
	if testing.Short() {
		t.Skip("the script waits a second for each step, which is too slow for -short")
	}
	t.Parallel()
	bin, prefix := t.TempDir(), filepath.Join(t.TempDir(), "acl")
	for _, name := range strings.Fields("bash cat cksum cp cut dirname env find getconf grep mkdir mv rm sed sha256sum sleep sort tail touch truncate wc xargs chmod") {
		path, err := exec.LookPath(name)
		require.NoError(t, err)
		require.NoError(t, os.Symlink(path, filepath.Join(bin, name)))
	}
	tools := map[string]string{
		"uname": `[[ $1 == -s ]] && echo Linux || echo aarch64`, "gcc": "", "g++": "", "ninja": "", "tar": "", "xz": "",
		"git":   `mkdir -p "${@: -1}"/{arm_compute,support,include/half}; echo has_stateless_impl >"${@: -1}/arm_compute/h"`,
		"scons": `mkdir build; touch "${@: -1}"`, "cmake": `echo "$@"`, "go": builds("echo The numbers are right."),
	}
	maps.Copy(tools, standIns)
	for name, body := range tools {
		require.NoError(t, os.WriteFile(filepath.Join(bin, name), []byte("#!"+bin+"/bash\n"+body+"\n"), 0o700))
	}
	script := exec.CommandContext(t.Context(), filepath.Join(bin, "bash"), append([]string{"../scripts/build-acl.sh", "--prefix", prefix}, args...)...)
	script.Env = []string{"PATH=" + bin}
	output, err := script.CombinedOutput()
	return string(output), prefix, err
}

// builds returns a stand-in for go build, whose program runs a command.
func builds(command string) string { return `echo '` + command + `' >"$7"; chmod +x "$7"` }

// unchecked takes the route with no digest, which a stand-in's sources can pass.
var unchecked = []string{"--source", "upstream"}

func TestOtherSourcesUnderTheTestedTagAreRefused(t *testing.T) {
	for name, standIns := range map[string]map[string]string{
		"no apt": nil, "Ubuntu": {"apt-get": `[[ $* == *"Label: Debian"* ]] || echo file:///ubuntu`},
	} {
		t.Run(name, func(t *testing.T) {
			said, prefix, err := build(t, standIns)
			require.Error(t, err)
			assert.Contains(t, said, "these are not the tested sources of acl v24.11")
			assert.NoFileExists(t, filepath.Join(prefix, "log", "compile-acl.log"))
		})
	}
}

func TestTheNewerPairIsBuiltAndProved(t *testing.T) {
	said, prefix, err := build(t, nil, unchecked...)
	require.NoError(t, err, said)
	assert.Contains(t, said, "The numbers are right")
	assert.FileExists(t, filepath.Join(prefix, "env"))
	configured, err := os.ReadFile(filepath.Join(prefix, "log", "compile-onednn.log"))
	require.NoError(t, err)
	assert.Contains(t, string(configured), "-DACL_INCLUDE_DIR="+prefix+"/src/acl ")
}

func TestEitherNameOfACLsLibrary(t *testing.T) {
	for _, name := range []string{"arm_compute-static", "arm_compute"} {
		t.Run(name, func(t *testing.T) {
			said, prefix, err := build(t, map[string]string{
				"git":   `mkdir -p "${@: -1}"/{arm_compute,support,include/half}; cd "${@: -1}"; echo has_stateless_impl >arm_compute/h; echo ` + name + ` >SConscript`,
				"scons": `[[ ${@: -1} == build/lib` + name + `.a ]] && mkdir build && touch "${@: -1}"`,
			}, unchecked...)
			require.NoError(t, err, said)
			assert.FileExists(t, filepath.Join(prefix, "lib", "libarm_compute-static.a"))
		})
	}
}

func TestDebianIsTheDefaultWhereAptKnowsIt(t *testing.T) {
	said, _, err := build(t, map[string]string{"apt-get": "echo file:///debian"})
	require.Error(t, err)
	assert.Regexp(t, `(?s)orig.tar.xz did not arrive.*--source git`, said)
}

func TestAskingForDebianWithoutAMirror(t *testing.T) {
	said, _, err := build(t, nil, "--source", "debian")
	require.Error(t, err)
	assert.Contains(t, said, "leave it out")
}

func TestBuildThatFailsItsProofHasNoEnv(t *testing.T) {
	said, prefix, err := build(t, map[string]string{"go": builds("echo ACL does not take the layer; exit 1")}, unchecked...)
	require.Error(t, err)
	assert.Contains(t, said, "ACL does not take the layer")
	assert.NoFileExists(t, filepath.Join(prefix, "env"))
}

func TestCMakeStartsWithoutAnOldCache(t *testing.T) {
	said, _, err := build(t, map[string]string{
		"git":   `mkdir -p "${@: -1}/build"; touch "${@: -1}/build/CMakeCache.txt"`,
		"cmake": `[[ ! -e build/CMakeCache.txt ]]`,
	}, "--no-acl", "--source", "upstream")
	require.NoError(t, err, said)
}
