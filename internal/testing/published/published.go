// Package published gives tests Hugging Face's models, and what their own Python libraries make of them.
// Such tests skip unless make test-models runs them.
package published

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/testkit"
	"github.com/packmul/packmul/models/hub"
)

// NeedPython skips a test unless there is a Python with the reference libraries.
func NeedPython(t testing.TB) string {
	python := os.Getenv("PACKMUL_TEST_PYTHON")
	if python == "" {
		t.Skip("this needs the network and Python; make test-models runs it")
	}
	return python
}

// Fetch returns a model's folder, or skips the test if that cannot be had.
func Fetch(t testing.TB, name string, opts *hub.Options) string {
	NeedPython(t)
	dir, err := hub.Fetch(t.Context(), name, opts)
	if err != nil {
		t.Skipf("COULD NOT GET THE MODEL: %v", err)
	}
	return dir
}

// Ask runs a command of models/testdata/reference.py on a model and some texts.
func Ask[Answer any](t testing.TB, command, model string, texts []string) (answer Answer) {
	input, err := json.Marshal(texts)
	require.NoError(t, err)
	var complaints strings.Builder
	python := exec.CommandContext(t.Context(), NeedPython(t), filepath.Join(testkit.Root(t), "models", "testdata", "reference.py"), command, model)
	python.Stdin, python.Stderr = bytes.NewReader(input), &complaints
	output, err := python.Output()
	require.NoError(t, err, complaints.String())
	require.NoError(t, json.Unmarshal(output, &answer))
	return answer
}
