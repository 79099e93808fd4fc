package transformer

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/packmul/packmul/internal/settings"
	"github.com/packmul/packmul/weights"
)

// families has a row for each model_type. docs/models.md says how to add one.
var families = map[string]func(*config) *Description{
	"bert":        bert,
	"roberta":     roberta,
	"xlm-roberta": roberta,
	"distilbert":  distilBERT,
	"mpnet":       mpnet,
	"modernbert":  modernBERT,
	"nomic_bert":  nomicBERT,
	"llama":       llama,
	"mistral":     mistral,
	"qwen2":       qwen2,
	"qwen3":       qwen3,
	"gemma3_text": gemma3,
	"phi3":        phi3,
	"gpt2":        gpt2,
}

// A Checkpoint is a model's open files, and their description.
type Checkpoint struct {
	*Description
	File *weights.File
	// Path is the folder with the model's settings, or else its GGUF file.
	Path   string
	IsGGUF bool
}

// Open reads a model's settings, but none of its weights. The caller closes File.
func Open(path string) (*Checkpoint, error) {
	file, err := weights.Open(path)
	if err != nil {
		return nil, err
	}
	c := &Checkpoint{File: file, Path: file.Paths()[0]}
	_, err = weights.Metadata[string](file, "general.architecture")
	c.IsGGUF = err == nil
	if c.IsGGUF {
		c.Description, err = describeGGUF(file)
	} else {
		c.Path = filepath.Dir(c.Path)
		c.Description, err = describeFolder(c.Path, file.Names())
	}
	if err == nil {
		err = c.checkSizes()
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return c, nil
}

func describeFolder(dir string, tensors []string) (*Description, error) {
	c := &config{tensors: tensors, read: map[string]bool{}}
	err := settings.Read(dir, "config.json", &c.members)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errors.New("this checkpoint names no architecture; use a Hugging Face folder with its config.json, or a GGUF of Llama or Qwen")
	}
	if err != nil {
		return nil, err
	}
	kind := get(c, "model_type", "")
	describe := families[kind]
	switch {
	case describe == nil:
		return nil, fmt.Errorf("the model's model_type is %.40q, and only these can be run: %s", kind, strings.Join(slices.Sorted(maps.Keys(families)), ", "))
	case c.isSet("quantization_config"):
		return nil, errors.New("the model is quantized (quantization_config); " + getUnquantized)
	}
	d := describe(c)
	d.Name = folderName(dir)
	c.readTask(d)
	require(c, "is_causal", d.Causal)
	c.refuseUnread()
	return d, c.err
}

const getUnquantized = "get the model that it was made from, in F32, F16 or BF16"

// folderName gives a snapshot in Hugging Face's cache its model's name.
func folderName(dir string) string {
	parent := filepath.Dir(dir)
	if filepath.Base(parent) != "snapshots" {
		return filepath.Base(dir)
	}
	return strings.ReplaceAll(strings.TrimPrefix(filepath.Base(filepath.Dir(parent)), "models--"), "--", "/")
}

// readTask finds out what the model's head is for.
func (c *config) readTask(d *Description) {
	class := strings.Join(get[[]string](c, "architectures", nil), " ")
	d.IsLanguageModel = strings.HasSuffix(class, "ForCausalLM")
	if !strings.HasSuffix(class, "ForSequenceClassification") && (class != "" || !c.hasTensor("classifier.")) {
		d.classifier = nil
		return
	}
	if d.classifier == nil {
		c.refuse("architectures", "this family's classifier cannot be run")
		return
	}
	byID := get[map[int]string](c, "id2label", nil)
	count := len(byID)
	if count == 0 {
		count = c.size("num_labels", 2)
	}
	for id := range count {
		label, isNamed := byID[id]
		if !isNamed {
			label = fmt.Sprint("LABEL_", id)
		}
		d.Labels = append(d.Labels, label)
	}
}
