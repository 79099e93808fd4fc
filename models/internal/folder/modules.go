package folder

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"strings"
)

// A Module is one step of a model of sentence-transformers.
type Module struct{ Type, Path string }

// Kind returns the name of the module's class, such as Pooling.
func (m Module) Kind() string { return path.Ext("." + m.Type)[1:] }

// IsBuiltIn reports whether the class is the library's own, and not code in the model's folder.
func (m Module) IsBuiltIn() bool { return strings.HasPrefix(m.Type, "sentence_transformers.") }

// Modules returns those that modules.json lists, or nil if there is no such file.
func (f *Folder) Modules() ([]Module, error) {
	var modules []Module
	err := Read(f, ModuleList, &modules)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for i, module := range modules {
		modules[i].Path = path.Clean(module.Path)
		if !fs.ValidPath(modules[i].Path) || !filepath.IsLocal(modules[i].Path) {
			return nil, fmt.Errorf("%s names the folder %.100q, which is outside the model", ModuleList, module.Path)
		}
	}
	return modules, err
}

// WeightsName returns the file that config.json names in place of the usual weights, or "".
func WeightsName(config *Settings) string {
	name := Get(config, "transformers_weights", "")
	if name != "" && (!fs.ValidPath(name) || !filepath.IsLocal(name)) {
		config.Refuse("transformers_weights", "that is outside the model")
		return ""
	}
	return name
}

// Class returns the name of the class that a config.json was saved from, such as BertModel, or "".
func Class(config *Settings) string {
	return strings.Join(Get[[]string](config, "architectures", nil), " ")
}

// IsLanguageModel reports whether a config.json is that of a model which continues texts.
func IsLanguageModel(config *Settings) bool {
	class := Class(config)
	takesMedia := config.IsSet("text_config") && strings.HasSuffix(class, "ForConditionalGeneration")
	return takesMedia || strings.HasSuffix(class, "ForCausalLM") || class == "GPT2LMHeadModel"
}

// snapshot returns the repository's folder and the commit, if this is a snapshot in Hugging Face's cache.
func (f *Folder) snapshot() (repository, commit string, isSnapshot bool) {
	parent := filepath.Dir(filepath.Clean(f.Dir))
	repository = filepath.Dir(parent)
	isSnapshot = filepath.Base(parent) == "snapshots" && strings.HasPrefix(filepath.Base(repository), "models--")
	return repository, filepath.Base(f.Dir), isSnapshot
}

// Name returns the folder's name, or for a snapshot its model's.
func (f *Folder) Name() string {
	repository, _, isSnapshot := f.snapshot()
	if !isSnapshot {
		return filepath.Base(f.Dir)
	}
	return strings.ReplaceAll(strings.TrimPrefix(filepath.Base(repository), "models--"), "--", "/")
}

// IsUnaccounted reports whether this is a snapshot without a file, and nothing in the cache says that the model
// has no such file. Python downloads only the files that it needs at the time.
func (f *Folder) IsUnaccounted(name string) bool {
	repository, commit, isSnapshot := f.snapshot()
	if !isSnapshot || f.Has(name) {
		return false
	}
	cache := Open(repository)
	if cache.Has(path.Join(".no_exist", commit, name)) {
		return false
	}
	if listed := Get[Members](cache.Settings(path.Join("trees", commit+".json")), "files", nil); listed != nil {
		return listed[name] != nil
	}
	receipt := cache.Settings(ReceiptPath(commit))
	return !receipt.Exists || strings.Contains(string(receipt.Raw("files")), `"`+name+`"`)
}

// ReceiptPath is where package hub lists the files that it fetched of a commit, within the repository's folder.
func ReceiptPath(commit string) string { return path.Join(".packmul", commit+".json") }

// OnlyAdapter returns the error for a folder that has an adapter and no model.
func (f *Folder) OnlyAdapter() error {
	base := Get(f.Settings(AdapterConfig), "base_model_name_or_path", "")
	return fmt.Errorf("it holds only an adapter, for the model %.100q; "+
		"copy %s and %s into a copy of that model's folder, and open that", base, AdapterConfig, AdapterWeights)
}
