// Package folder reads what a model says of itself: the files of a Hugging Face folder, and the keys of a GGUF.
// It reads each file once, and helps its callers to name whatever in it they do not follow.
package folder

import (
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"

	"github.com/packmul/packmul/internal/files/textfile"
	"github.com/packmul/packmul/weights"
)

// The files of a model.
const (
	Config           = "config.json"
	GenerationConfig = "generation_config.json"
	AdapterConfig    = "adapter_config.json"
	AdapterWeights   = "adapter_model.safetensors"
	Weights          = "model.safetensors"
	WeightsIndex     = "model.safetensors.index.json"

	Tokenizer       = "tokenizer.json"
	TokenizerConfig = "tokenizer_config.json"
	SpecialTokens   = "special_tokens_map.json"
	AddedTokens     = "added_tokens.json"
	ChatTemplate    = "chat_template.jinja"
	DefaultTemplate = "additional_chat_templates/default.jinja"
	ToolsTemplate   = "additional_chat_templates/tool_use.jinja"

	ModuleList     = "modules.json"
	SentenceConfig = "config_sentence_transformers.json"
)

// Pickles are the files that older models have in place of safetensors.
var Pickles = map[string]string{Weights: "pytorch_model.bin", AdapterWeights: "adapter_model.bin"}

// ModuleConfigs are the names that sentence-transformers tries for its Transformer module's settings, in order.
var ModuleConfigs = []string{
	"sentence_bert_config.json", "sentence_roberta_config.json", "sentence_distilbert_config.json",
	"sentence_camembert_config.json", "sentence_albert_config.json", "sentence_xlm-roberta_config.json",
	"sentence_xlnet_config.json",
}

const maxBytes = 256 << 20

// A Folder is safe for concurrent use.
type Folder struct {
	files fs.FS
	// Dir is its path, or "" if it is no folder of the system's.
	Dir    string
	within string // of files
	parsed *sync.Map
}

// Open returns one of the system's folders.
func Open(dir string) *Folder {
	f := OpenFS(os.DirFS(dir))
	f.Dir = dir
	return f
}

// OpenFS returns the root of a file system.
func OpenFS(files fs.FS) *Folder {
	if files == nil {
		files = embed.FS{} // which is empty
	}
	return &Folder{files: files, within: ".", parsed: new(sync.Map)}
}

// Sub returns a folder inside this one.
func (f *Folder) Sub(name string) *Folder {
	sub := *f
	sub.within = path.Join(f.within, name)
	if f.Dir != "" {
		sub.Dir = filepath.Join(f.Dir, name)
	}
	return &sub
}

// Path returns a file's path, for opening it or for a message.
func (f *Folder) Path(name string) string {
	if f.Dir == "" {
		return path.Join(f.within, name)
	}
	return filepath.Join(f.Dir, name)
}

// Has reports whether there is such a file, even if it cannot be read.
func (f *Folder) Has(name string) bool {
	_, err := fs.Lstat(f.files, path.Join(f.within, name))
	return !errors.Is(err, fs.ErrNotExist)
}

// Text reads a text file. The error matches fs.ErrNotExist only if there is no such file.
func (f *Folder) Text(name string) (string, error) {
	content, err := f.read(path.Join(f.within, name))
	if pathError, isOfPath := errors.AsType[*fs.PathError](err); isOfPath {
		err = pathError.Err
	}
	if errors.Is(err, fs.ErrNotExist) && f.Has(name) {
		err = errors.New("it is a link that leads nowhere; download or copy the model again")
	}
	if err != nil {
		return "", fmt.Errorf("%s: %w", f.Path(name), err)
	}
	return content, nil
}

func (f *Folder) read(name string) (string, error) {
	info, err := fs.Stat(f.files, name)
	switch {
	case err != nil:
		return "", err
	case !info.Mode().IsRegular(): // opening a pipe would block
		return "", errors.New("it is not a regular file")
	case info.Size() > maxBytes:
		return "", fmt.Errorf("it is past the limit of %d bytes", maxBytes)
	}
	file, err := f.files.Open(name)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }() // it was only read
	var content strings.Builder
	content.Grow(int(info.Size()))
	if _, err := io.Copy(&content, textfile.NewReader(file)); err != nil {
		return "", err
	}
	switch start := strings.TrimSpace(content.String()); {
	case strings.HasPrefix(start, "version https://git-lfs"):
		return "", errors.New("it is a Git LFS pointer, not the file itself; run git lfs pull, or download the file")
	case strings.HasPrefix(strings.ToLower(start[:min(len(start), 20)]), "<!doctype html"):
		return "", errors.New("it is a web page, not the file itself; download it by its raw link")
	}
	return content.String(), nil
}

// ReadText is Text for a file that has a path of its own.
func ReadText(file string) (string, error) { return Open(filepath.Dir(file)).Text(filepath.Base(file)) }

// OpenWeights opens the checkpoint in a file, or with no name the folder's own.
func (f *Folder) OpenWeights(name string) (*weights.File, error) {
	if pickle := Pickles[name]; pickle != "" && !f.Has(name) && f.Has(pickle) {
		return nil, fmt.Errorf("%s is a PyTorch pickle, which is never unpickled because that can run code; "+
			"convert it to %s with safetensors.torch.save_file", f.Path(pickle), name)
	}
	if f.Dir == "" {
		return weights.OpenFS(f.files, f.Path(name))
	}
	return weights.Open(f.Path(name))
}
