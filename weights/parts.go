package weights

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/packmul/packmul/internal/text"
)

// load finds the files of the checkpoint at path, and reads their headers.
func (f *File) load(path string) error {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		inside, err := modelIn(path)
		if err != nil {
			return inFile(path, err)
		}
		path = filepath.Join(path, inside)
	}
	h, kind, err := f.readPart(path)
	switch {
	case err != nil:
	case kind == indexFormat:
		h, err = f.readShards(path, f.parts[0])
	case kind == ggufFormat:
		h, err = f.readSplit(path, h)
	}
	if err != nil {
		return inFile(path, err)
	}
	f.tensors, f.metadata = h.tensors, h.metadata
	return nil
}

func inFile(name string, err error) error {
	if pathError, ok := err.(*fs.PathError); ok { //nolint:errorlint // only the outermost repeats the name
		err = pathError.Err
	}
	return fmt.Errorf("%s: %w", text.Plain(name), err)
}

// readPart opens one file, and reads its header unless it is an index.
func (f *File) readPart(path string) (*header, format, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, 0, err
	}
	if !info.Mode().IsRegular() { // opening a pipe would block
		return nil, 0, errors.New("this is not a regular file")
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, 0, err
	}
	f.parts = append(f.parts, file)
	return readHeader(file, info.Size())
}

func readHeader(source io.ReaderAt, size int64) (h *header, kind format, err error) {
	switch kind, err = sniff(source); {
	case err != nil:
	case kind == safetensorsFormat:
		h, err = readSafetensors(source, size)
	case kind == ggufFormat:
		h, err = readGGUF(source, size)
	}
	return h, kind, err
}

// readSibling reads a further part of a checkpoint, from the folder of its first.
func (f *File) readSibling(first, name string, want format) (*header, error) {
	if len(f.parts) > maxFiles {
		return nil, fmt.Errorf("it is past the limit of %d files", maxFiles)
	}
	h, kind, err := f.readPart(filepath.Join(filepath.Dir(first), name))
	if err == nil && kind != want {
		err = errors.New("it is in another format")
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%w; download every part into one folder", fs.ErrNotExist)
	}
	if err != nil {
		return nil, inFile("part "+name, err)
	}
	return h, nil
}

var splitName = regexp.MustCompile(`(?i)^(.*)-(\d{5})-of-(\d{5})(\.gguf)$`)

// modelIn returns the name of the file to open for a folder.
func modelIn(dir string) (string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return "", err
	}
	for _, suffix := range []string{".safetensors.index.json", ".safetensors", ".gguf"} {
		var names []string
		for _, entry := range entries {
			name := entry.Name()
			part := splitName.FindStringSubmatch(name)
			if strings.HasSuffix(strings.ToLower(name), suffix) && !strings.HasPrefix(name, ".") && (part == nil || part[2] == "00001") {
				names = append(names, name)
			}
		}
		switch {
		case slices.Contains(names, "model"+suffix):
			return "model" + suffix, nil
		case len(names) == 1:
			return names[0], nil
		case len(names) > 1:
			return "", fmt.Errorf("the folder holds %d checkpoints, such as %q and %q; name one, or add the shards' index file",
				len(names), names[0], names[1])
		}
	}
	return "", errors.New("the folder holds no .safetensors, .safetensors.index.json or .gguf file")
}

// readIndex returns the shard of each tensor.
func readIndex(index io.Reader) (map[string]string, error) {
	content, err := text.ReadAll(index, maxHeaderBytes)
	if err != nil {
		return nil, err
	}
	var parsed struct {
		Shards map[string]string `json:"weight_map"`
	}
	if err := json.Unmarshal([]byte(content), &parsed); err != nil {
		return nil, fmt.Errorf("bad index of shards: %w", err)
	}
	if len(parsed.Shards) == 0 {
		return nil, errors.New("this is JSON without a weight_map, so not an index of shards; name " + wanted + ", or the model's folder")
	}
	if len(parsed.Shards) > maxTensors {
		return nil, fmt.Errorf("it is past the limit of %d tensors", maxTensors)
	}
	for _, shard := range parsed.Shards {
		// Only the name is judged, so links may lead anywhere, as they do in a Hugging Face cache.
		if !filepath.IsLocal(shard) || slices.Contains(strings.Split(strings.ReplaceAll(shard, `\`, "/"), "/"), "..") {
			return nil, fmt.Errorf("the shard name %.200q leaves the model's folder", shard)
		}
	}
	return parsed.Shards, nil
}

// readShards takes each tensor from the shard that the index names, whatever the others hold.
func (f *File) readShards(path string, index io.Reader) (*header, error) {
	shardOf, err := readIndex(index)
	if err != nil {
		return nil, err
	}
	merged, shards := newHeader(), map[string]*header{}
	for _, name := range slices.Sorted(maps.Keys(shardOf)) {
		shard := shardOf[name]
		if shards[shard] == nil {
			if shards[shard], err = f.readSibling(path, shard, safetensorsFormat); err != nil {
				return nil, err
			}
			maps.Copy(merged.metadata, shards[shard].metadata)
		}
		if merged.tensors[name] = shards[shard].tensors[name]; merged.tensors[name] == nil {
			return nil, fmt.Errorf("the index puts tensor %.200q in %.200q, which lacks it; download both again", name, shard)
		}
	}
	return merged, nil
}

// readSplit reads every part of a split GGUF, given any one. The first holds the metadata.
func (f *File) readSplit(path string, given *header) (*header, error) {
	count, err := given.count("split.count", 1)
	if err != nil || count <= 1 {
		return given, err
	}
	name := splitName.FindStringSubmatch(filepath.Base(path))
	if name == nil {
		return nil, fmt.Errorf("this is one of %d parts, whose names must end as in -00001-of-%05d.gguf", count, count)
	}
	merged := newHeader()
	for i := range count {
		partName := fmt.Sprintf("%s-%05d-of-%05d%s", name[1], i+1, count, name[4])
		part, err := f.readSibling(path, partName, ggufFormat)
		if err != nil {
			return nil, err
		}
		if number, err := part.count("split.no", i); err != nil || number != i {
			return nil, fmt.Errorf("%q is not part %d of this model", partName, i+1)
		}
		if i == 0 {
			merged.metadata = part.metadata
		}
		for name, e := range part.tensors {
			if err := merged.add(name, e); err != nil {
				return nil, err
			}
		}
	}
	if total, err := merged.count("split.tensors.count", len(merged.tensors)); err != nil || total != len(merged.tensors) {
		return nil, fmt.Errorf("its parts hold %d tensors, not the %d that it lists", len(merged.tensors), total)
	}
	return merged, nil
}
