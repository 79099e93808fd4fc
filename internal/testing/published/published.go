// Package published gives tests Hugging Face's models, and what their own Python libraries make of them.
// Such tests skip unless make test-models runs them.
package published

import (
	"bytes"
	"encoding/json"
	"errors"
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

// Fetch returns a model's folder. It skips the test only if the hub cannot be reached, or lacks the model.
func Fetch(t testing.TB, name string, opts *hub.Options) string {
	NeedPython(t)
	dir, err := hub.Fetch(t.Context(), name, opts)
	if IsUnavailable(err) {
		t.Skipf("COULD NOT GET THE MODEL: %v", err)
	}
	require.NoError(t, err)
	return dir
}

// IsUnavailable reports whether an error of hub.Fetch is the hub's doing, and so no fault of packmul's or of a test's.
func IsUnavailable(err error) bool {
	var answer interface{ IsTheHubs() bool }
	return errors.As(err, &answer) && answer.IsTheHubs()
}

// RunPython returns the output of a script in models/testdata.
func RunPython(t testing.TB, input []byte, script string, args ...string) []byte {
	path := filepath.Join(testkit.Root(t), "models", "testdata", script)
	var complaints strings.Builder
	python := exec.CommandContext(t.Context(), NeedPython(t), append([]string{path}, args...)...)
	python.Stdin, python.Stderr = bytes.NewReader(input), &complaints
	output, err := python.Output()
	require.NoError(t, err, complaints.String())
	return output
}

// Ask runs a command of models/testdata/reference.py on a model and some texts.
func Ask[Answer any](t testing.TB, command, model string, texts []string) (answer Answer) {
	input, err := json.Marshal(texts)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(RunPython(t, input, "reference.py", command, model), &answer))
	return answer
}
