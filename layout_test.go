package packmul_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/packmul/packmul/"

// layers is the table in docs/architecture.md, from the top. A folder stands for all that is in it.
var layers = []string{
	"cmd", "examples", "models/server", "models/encoder", "models/decoder", "models/tokenizer", "models/hub",
	"models/internal/generate", "models/internal/speculate", "models/internal/prefix", "models/internal/schedule",
	"models/internal/chat", "models/internal/sample", "models/internal/grammar", "models/internal/jinja",
	"models/internal/budget", "models/internal/typeschema",
	"models/internal/coarse", "models/internal/transformer", "models/internal/seqstate", "models/internal/checkpoint",
	"models/internal/family", "models/internal/tokenize", "models/internal/folder",
	"loadgen", "weights", "nn", "matmul", "linear", "onednn", "fallback", "acl", "cgo", "prepack",
	"pool/poolflags", "internal/poolargs", "pool", "cpus", "tensor",
	"internal/version", "internal/headroom", "internal/backend", "internal/engine", "internal/threads", "internal/files", "internal/memory",
}

// mayImport lists all of models/ that some of its packages may know of.
var mayImport = map[string][]string{
	"models/server":            {"models/encoder", "models/decoder", "models/tokenizer"},
	"models/internal/schedule": nil,
	"models/internal/jinja":    {"models/internal/budget"},
	"models/internal/sample":   nil,
	"models/internal/grammar":  {"models/internal/budget"},
	"models/internal/folder":   nil,
	"models/internal/chat": {
		"models/internal/jinja", "models/internal/grammar", "models/internal/tokenize", "models/internal/folder",
		"models/internal/budget",
	},
	"models/internal/family":   {"models/internal/folder"},
	"models/internal/seqstate": nil,
	"models/internal/prefix":   {"models/internal/transformer", "models/internal/seqstate"},
	"models/internal/speculate": {
		"models/internal/transformer", "models/internal/seqstate", "models/internal/coarse", "models/internal/sample",
		"models/internal/grammar",
	},
}

func TestNoAssignmentHidesInACondition(t *testing.T) {
	require.NoError(t, filepath.WalkDir(".", func(file string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(file, ".go") {
			return err
		}
		positions := token.NewFileSet()
		source, err := parser.ParseFile(positions, file, nil, parser.SkipObjectResolution)
		require.NoError(t, err)
		for node := range ast.Preorder(source) {
			condition, isIf := node.(*ast.IfStmt)
			if isIf && condition.Init != nil {
				assignment, _ := condition.Init.(*ast.AssignStmt)
				assert.True(t, assignment != nil && assignment.Tok == token.DEFINE, "%v changes something in a condition", positions.Position(node.Pos()))
			}
		}
		return nil
	}))
}

// imports maps each of the module's own source files to what it imports. Tests and their support may import anything.
func imports(t *testing.T) map[string][]string {
	all := map[string][]string{}
	require.NoError(t, filepath.WalkDir(".", func(file string, _ fs.DirEntry, err error) error {
		file = filepath.ToSlash(file)
		if slices.Contains([]string{"tools", "clients", "peers", "out", ".git", "internal/testing"}, file) {
			return filepath.SkipDir
		}
		if err != nil || !strings.HasSuffix(file, ".go") || strings.HasSuffix(file, "_test.go") {
			return err
		}
		source, err := parser.ParseFile(token.NewFileSet(), file, nil, parser.ImportsOnly)
		require.NoError(t, err)
		for _, spec := range source.Imports {
			all[file] = append(all[file], strings.Trim(spec.Path.Value, `"`))
		}
		return nil
	}))
	require.Greater(t, len(all), len(layers))
	return all
}

func layerOf(t *testing.T, dir string) int {
	layer := slices.IndexFunc(layers, func(folder string) bool { return strings.HasPrefix(dir+"/", folder+"/") })
	require.GreaterOrEqual(t, layer, 0, "%s is not in the table", dir)
	return layer
}

func TestAPackageImportsOnlyThoseBelowIt(t *testing.T) {
	for file, imported := range imports(t) {
		for _, name := range imported {
			dir, isOurs := strings.CutPrefix(name, module)
			if !isOurs || strings.HasPrefix(file, "cmd/") && dir == "internal/testing/measure" {
				continue
			}
			assert.GreaterOrEqual(t, layerOf(t, dir), layerOf(t, path.Dir(file)), "%s imports %s", file, dir)
			if allowed, isLimited := mayImport[path.Dir(file)]; isLimited && strings.HasPrefix(dir, "models/") {
				assert.Contains(t, allowed, dir, "%s imports it", file)
			}
			// The models prove the public operators, so all but the copy that guesses share only plumbing.
			// An example shares nothing.
			isPlumbing := strings.HasPrefix(dir, "internal/files/") || dir == "internal/threads/gate" || dir == "internal/headroom" ||
				dir == "internal/memory/offheap" || dir == "internal/version" || path.Dir(file) == "models/internal/coarse"
			isPrivate := strings.HasPrefix(dir, "internal/") && strings.HasPrefix(file, "models/") && !isPlumbing ||
				strings.Contains(dir, "internal/") && strings.HasPrefix(file, "examples/")
			assert.False(t, isPrivate, "%s imports %s", file, dir)
		}
	}
}

func TestOnlyHubAndTheServerUseTheNetwork(t *testing.T) {
	for file, imported := range imports(t) {
		if slices.Contains(imported, "net/http") || slices.Contains(imported, "net") {
			assert.Regexp(t, `^(models/hub/|models/server/|examples/ranker/main.go|cmd/packmul/(serve|keys).go)`, file)
		}
		if slices.ContainsFunc(imported, func(name string) bool { return strings.Contains(name, "prometheus") }) {
			assert.Equal(t, "models/server", path.Dir(file))
		}
	}
}

func TestUnsafeStaysInItsPlaces(t *testing.T) {
	for file, imported := range imports(t) {
		if slices.Contains(imported, "unsafe") {
			assert.Contains(t, []string{"cgo", "internal/memory/mem"}, path.Dir(file))
		}
	}
}
