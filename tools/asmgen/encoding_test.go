package main

import (
	"encoding/binary"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var (
	encodedLine = regexp.MustCompile(`(?m)^\t((?:WORD|BYTE) .*) // (.*)$`)
	hexadecimal = regexp.MustCompile(`\$0x(\w+)`)
)

// Each instruction that the generator encodes has GNU's syntax beside it. Assembling that must give the same bytes.
func TestEncodingsMatchGNUBinutils(t *testing.T) {
	files := generate()
	for name, c := range map[string]struct{ prefix, preamble string }{
		"kernel/neon_gen_arm64.s":          {"aarch64-linux-gnu-", ".arch armv8.2-a+bf16"},
		"nibble/neondot_gen_arm64.s":       {"aarch64-linux-gnu-", ".arch armv8.2-a+dotprod"},
		"kernel/int16_smmla_gen_arm64.s":   {"aarch64-linux-gnu-", ".arch armv8.2-a+i8mm"},
		"probe/neon_gen_arm64.s":           {"aarch64-linux-gnu-", ".arch armv8-a"},
		"rows/neon_gen_arm64.s":            {"aarch64-linux-gnu-", ".arch armv8-a"},
		"kernel/avx512_gen_amd64.s":        {"x86_64-linux-gnu-", ""},
		"kernel/int16_avxvnni_gen_amd64.s": {"x86_64-linux-gnu-", ""},
		"kernel/amx_gen_amd64.s":           {"x86_64-linux-gnu-", ""},
	} {
		t.Run(name, func(t *testing.T) {
			lines := encodedLine.FindAllStringSubmatch(string(files[name]), -1)
			require.Len(t, lines, strings.Count(string(files[name]), "\tWORD")+strings.Count(string(files[name]), "\tBYTE"))
			require.NotEmpty(t, lines)
			want := assemble(t, c.prefix, c.preamble, lines)
			for _, line := range lines {
				got := bytesOf(t, line[1])
				require.Equal(t, want[:len(got)], got, line[2])
				want = want[len(got):]
			}
			require.Empty(t, want)
		})
	}
}

// Only the BFMMLA tiles may need more than the first Armv8.
func TestNEONNeedsOnlyArmv8(t *testing.T) {
	var lines [][]string
	for routine := range strings.SplitSeq(string(generate()["kernel/neon_gen_arm64.s"]), "TEXT ·") {
		if !strings.HasPrefix(routine, "gemmMMLA") {
			lines = append(lines, encodedLine.FindAllStringSubmatch(routine, -1)...)
		}
	}
	require.NotEmpty(t, assemble(t, "aarch64-linux-gnu-", ".arch armv8-a", lines))
}

func bytesOf(t *testing.T, directives string) (b []byte) {
	for _, number := range hexadecimal.FindAllStringSubmatch(directives, -1) {
		value, err := strconv.ParseUint(number[1], 16, 32)
		require.NoError(t, err)
		b = binary.LittleEndian.AppendUint32(b, uint32(value))[:len(b)+len(number[1])/2]
	}
	return b
}

func assemble(t *testing.T, prefix, preamble string, lines [][]string) []byte {
	if _, err := exec.LookPath(prefix + "as"); err != nil {
		t.Skipf("GNU binutils' %sas is not installed", prefix)
	}
	source := []string{preamble}
	for _, line := range lines {
		source = append(source, line[2])
	}
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "in.s"), []byte(strings.Join(source, "\n")+"\n"), 0o600))
	for _, args := range [][]string{{"as", "in.s", "-o", "out.o"}, {"objcopy", "-O", "binary", "-j", ".text", "out.o", "out.bin"}} {
		command := exec.CommandContext(t.Context(), prefix+args[0], args[1:]...)
		command.Dir = dir
		output, err := command.CombinedOutput()
		require.NoError(t, err, "%s", output)
	}
	code, err := os.ReadFile(filepath.Join(dir, "out.bin"))
	require.NoError(t, err)
	return code
}
