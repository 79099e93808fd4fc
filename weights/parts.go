package weights

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/packmul/packmul/internal/files/headers"
	"github.com/packmul/packmul/internal/files/text"
)

// load finds the files of the checkpoint at path, and reads their headers.
func (f *File) load(path string) error {
	if info, err := fs.Stat(f.files, path); err == nil && info.IsDir() {
		inside, err := f.modelIn(path)
		if err != nil {
			return inFile(path, err)
		}
		path = f.joinPath(path, inside)
	}
	var h *header
	p, err := f.openPart(path)
	switch {
	case err != nil:
	case p.kind == indexFormat:
		h, err = f.readShards(path, p)
	case p.kind == safetensorsFormat:
		h, err = readSafetensors(p, p.size, &headers.Tally{})
	default:
		h, err = readGGUF(p, p.size, &headers.Tally{})
		if err == nil {
			h, err = f.readSplit(path, h)
		}
	}
	if err != nil {
		return inFile(path, err)
	}
	f.header = *h
	return nil
}

func inFile(name string, err error) error {
	if pathError, ok := err.(*fs.PathError); ok { //nolint:errorlint // only the outermost repeats the name
		err = pathError.Err
	}
	return fmt.Errorf("%s: %w", text.Plain(name), err)
}

// openSibling opens a further part of a checkpoint, from the folder of its first.
func (f *File) openSibling(first, name string, want format) (part, error) {
	if len(f.paths) > headers.MaxFiles {
		return part{}, fmt.Errorf("it is past the limit of %d files", headers.MaxFiles)
	}
	p, err := f.openPart(f.joinPath(filepath.Dir(first), name))
	if err == nil && p.kind != want {
		err = errors.New("it is in another format")
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%w; download every part into one folder", fs.ErrNotExist)
	}
	if err != nil {
		return part{}, inFile("part "+name, err)
	}
	return p, nil
}

var splitName = regexp.MustCompile(`(?i)^(.*)-(\d{5})-of-(\d{5})(\.gguf)$`)

// openShards opens every shard, and refuses headers that are too large together before any is parsed.
func (f *File) openShards(index string, names []string) (map[string]part, error) {
	shards := map[string]part{}
	var total headers.Tally
	for _, name := range names {
		p, err := f.openSibling(index, name, safetensorsFormat)
		if err != nil {
			return nil, err
		}
		length, err := safetensorsHeaderBytes(p)
		if err != nil {
			return nil, err
		}
		if err := total.Add(headers.Tally{HeaderBytes: length}); err != nil {
			return nil, err
		}
		shards[name] = p
	}
	return shards, nil
}

// readShards takes each tensor from the shard that the index names, whatever the others hold.
func (f *File) readShards(path string, index io.Reader) (*header, error) {
	shardOf, err := headers.ReadIndex(index)
	if err != nil {
		return nil, err
	}
	parts, err := f.openShards(path, slices.Compact(slices.Sorted(maps.Values(shardOf))))
	if err != nil {
		return nil, err
	}
	merged, shards, total := newHeader(), map[string]*header{}, &headers.Tally{}
	for _, name := range slices.Sorted(maps.Keys(shardOf)) {
		shard := shardOf[name]
		if shards[shard] == nil {
			shards[shard], err = readSafetensors(parts[shard], parts[shard].size, total)
			if err != nil {
				return nil, inFile("part "+shard, err)
			}
			maps.Copy(merged.metadata, shards[shard].metadata)
		}
		merged.tensors[name] = shards[shard].find(name)
		if merged.tensors[name] == nil {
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
	merged, total := newHeader(), &headers.Tally{}
	for i := range count {
		partName := fmt.Sprintf("%s-%05d-of-%05d%s", name[1], i+1, count, name[4])
		file, err := f.openSibling(path, partName, ggufFormat)
		if err != nil {
			return nil, err
		}
		part, err := readGGUF(file, file.size, total)
		if err != nil {
			return nil, inFile("part "+partName, err)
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
	if listed, err := merged.count("split.tensors.count", len(merged.tensors)); err != nil || listed != len(merged.tensors) {
		return nil, fmt.Errorf("its parts hold %d tensors, not the %d that it lists", len(merged.tensors), listed)
	}
	return merged, nil
}
