package packmul_test

import (
	"bufio"
	"encoding/json"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/testkit"
)

func read(t *testing.T, path string) string {
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(content)
}

// blocks returns a page's code in one language.
func blocks(t *testing.T, page, language string) (code []string) {
	for _, block := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(read(t, page), -1) {
		code = append(code, block[1])
	}
	return code
}

// build copies files into a module of their own, and returns their program.
func build(t *testing.T, files []string) string {
	if _, err := exec.LookPath("go"); err != nil {
		t.Skip("there is no go command")
	}
	dir, ours := t.TempDir(), strings.TrimSuffix(module, "/")
	for i, file := range files {
		testkit.Write(t, dir, strconv.Itoa(i)+".go", []byte(file))
	}
	// With packmul's own requirements, the new module needs no network.
	goMod := strings.Replace(read(t, "go.mod"), ours, "newcomer", 1)
	goMod += "require " + ours + " v0.0.0\nreplace " + ours + " => " + strconv.Quote(testkit.Root(t)) + "\n"
	testkit.Write(t, dir, "go.mod", []byte(goMod))
	testkit.Write(t, dir, "go.sum", []byte(read(t, "go.sum")))
	program := filepath.Join(dir, "program.exe")
	output, err := exec.Command("go", "build", "-C", dir, "-buildvcs=false", "-o", program).CombinedOutput()
	require.NoError(t, err, string(output))
	return program
}

func TestTheREADMEsProgramPrintsWhatItSays(t *testing.T) {
	code := blocks(t, "README.md", "go")
	require.Len(t, code, 1)
	output, err := exec.Command(build(t, code)).Output()
	require.NoError(t, err)
	require.Contains(t, code[0], "// prints "+string(output))
	require.NotEmpty(t, output)
}

func TestTheGuidesProgramServesTheScoresOfPyTorch(t *testing.T) {
	const guide, example = "docs/your-model.md", "examples/ranker/"
	code := blocks(t, guide, "go")
	require.Equal(t, []string{read(t, example+"load.go"), read(t, example+"score.go"), read(t, example+"main.go")},
		code)
	require.Equal(t, []string{read(t, example+"model.py")}, blocks(t, guide, "python"))

	server := exec.Command(build(t, code), "-model", example+"testdata/ranker.safetensors", "-listen", "127.0.0.1:0")
	log, err := server.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, server.Start())
	defer func() {
		assert.NoError(t, server.Process.Kill())
		assert.Error(t, server.Wait())
	}()
	line, err := bufio.NewReader(log).ReadString('\n')
	require.NoError(t, err)
	url := regexp.MustCompile(`http://127\S+`).FindString(line)
	require.NotEmpty(t, url, line)

	var cases []struct {
		Batch  json.RawMessage
		Scores []float32
	}
	require.NoError(t, json.Unmarshal([]byte(read(t, example+"testdata/cases.json")), &cases))
	require.NotEmpty(t, cases)
	for _, c := range cases {
		require.InDeltaSlice(t, c.Scores, post(t, url, string(c.Batch)), 1e-5)
	}
	_, curl, _ := strings.Cut(read(t, guide), "/score -d '")
	body, _, _ := strings.Cut(curl, "'")
	require.Len(t, post(t, url, body), 1)
}

func post(t *testing.T, url, body string) (scores []float32) {
	response, err := http.Post(url, "application/json", strings.NewReader(body))
	require.NoError(t, err)
	defer func() { assert.NoError(t, response.Body.Close()) }()
	require.Equal(t, http.StatusOK, response.StatusCode)
	require.NoError(t, json.NewDecoder(response.Body).Decode(&scores))
	return scores
}

func pages(t *testing.T) []string {
	docs, err := filepath.Glob("docs/*.md")
	require.NoError(t, err)
	require.NotEmpty(t, docs)
	return append(docs, "README.md")
}

func TestAPageGivesTheImportPathOfEachPackageInItsCode(t *testing.T) {
	packages := []string{
		"cpus", "linear", "loadgen", "matmul", "nn", "pool", "tensor", "weights",
		"models/decoder", "models/encoder", "models/hub", "models/server", "models/tokenizer",
	}
	for _, page := range pages(t) {
		code := strings.Join(blocks(t, page, "go"), "\n")
		for _, path := range packages {
			if regexp.MustCompile(`\b` + filepath.Base(path) + `\.[A-Z]`).MatchString(code) {
				assert.Contains(t, code, strconv.Quote(module+path), page)
			}
		}
	}
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	link, punctuation := regexp.MustCompile(`\]\(([\w./-]*)(?:#([\w-]+))?\)`), regexp.MustCompile(`[^\w\n -]`)
	for _, page := range append(pages(t), "CHANGELOG.md") {
		prose := regexp.MustCompile("(?s)```.*?```|`.*?`").ReplaceAllString(read(t, page), "")
		for _, match := range link.FindAllStringSubmatch(prose, -1) {
			target := page
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(page), match[1])
			}
			_, err := os.Stat(target)
			require.NoError(t, err, page)
			if match[2] != "" {
				headings := strings.Join(regexp.MustCompile(`(?m)^#+ .*\n`).FindAllString(read(t, target), -1), "")
				anchors := strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(headings), ""), " ", "-")
				assert.Contains(t, "\n"+anchors, "\n-"+match[2]+"\n", "%s links to %s", page, match[0])
			}
		}
	}
}
