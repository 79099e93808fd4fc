package weights

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// usualNames are the files that Hugging Face's libraries look for, in their order.
var usualNames = []string{
	"model.safetensors", "model.safetensors.index.json",
	"diffusion_pytorch_model.safetensors.index.json", "diffusion_pytorch_model.safetensors",
}

// otherNames are tried in turn. An index may have a variant in its name: model.safetensors.index.fp16.json.
var otherNames = []*regexp.Regexp{
	regexp.MustCompile(`(?i)^[^.].*\.safetensors\.index(\.\w+)?\.json$`),
	regexp.MustCompile(`(?i)^[^.].*\.safetensors$`),
	regexp.MustCompile(`(?i)^[^.].*\.gguf$`),
}

// modelIn returns the file to open for a folder, by its path from there.
func (f *File) modelIn(dir string) (string, error) {
	entries, err := fs.ReadDir(f.files, dir)
	if err != nil {
		return "", err
	}
	var all []string
	for _, entry := range entries {
		if part := splitName.FindStringSubmatch(entry.Name()); part == nil || part[2] == "00001" {
			all = append(all, entry.Name())
		}
	}
	for _, name := range usualNames {
		if slices.Contains(all, name) {
			return name, nil
		}
	}
	for _, pattern := range otherNames {
		switch names := slices.DeleteFunc(slices.Clone(all), func(name string) bool { return !pattern.MatchString(name) }); {
		case slices.Contains(names, "model.gguf"):
			return "model.gguf", nil
		case len(names) == 1:
			return names[0], nil
		case len(names) > 1:
			return "", fmt.Errorf("the folder holds %d checkpoints, such as %q and %q; name one, or add the shards' index file",
				len(names), names[0], names[1])
		}
	}
	// In Hugging Face's cache, a model's folder holds a snapshot for each revision.
	if revision, err := fs.ReadFile(f.files, f.joinPath(dir, "refs", "main")); err == nil && filepath.IsLocal(string(revision)) {
		snapshot := f.joinPath("snapshots", strings.TrimSpace(string(revision)))
		name, err := f.modelIn(f.joinPath(dir, snapshot))
		return f.joinPath(snapshot, name), err
	}
	if slices.Contains(all, "pytorch_model.bin") {
		return "pytorch_model.bin", nil // to be refused for what it is
	}
	if i := slices.IndexFunc(all, func(name string) bool { return strings.HasSuffix(name, ".onnx") }); i >= 0 {
		return all[i], nil // likewise
	}
	return "", noCheckpointError{}
}

type noCheckpointError struct{}

func (noCheckpointError) Unwrap() error { return fs.ErrNotExist }

func (noCheckpointError) Error() string {
	return "the folder holds no .safetensors, .safetensors.index.json or .gguf file"
}
