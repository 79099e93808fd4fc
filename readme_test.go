package packmul_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheREADMEsCodeIsInCompiledExamples(t *testing.T) {
	var examples string
	for _, dir := range []string{"linear", "models/encoder", "models/decoder"} {
		source, err := os.ReadFile(filepath.Join(dir, "example_test.go"))
		require.NoError(t, err)
		examples += string(source)
	}
	readme, err := os.ReadFile("README.md")
	require.NoError(t, err)
	blocks := regexp.MustCompile("(?s)```go(.*?)```").FindAllStringSubmatch(string(readme), -1)
	require.Len(t, blocks, 3)
	for _, block := range blocks {
		for line := range strings.Lines(block[1]) {
			assert.Contains(t, examples, strings.TrimSpace(line))
		}
	}
}
