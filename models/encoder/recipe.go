package encoder

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/packmul/packmul/internal/settings"
	"github.com/packmul/packmul/models/internal/transformer"
)

// A recipe is what a folder says to do before its transformer and after it.
type recipe struct {
	roles      [roles]roleSettings
	lowers     bool
	takesTypes bool // whether the second text of a pair is marked

	poolings    []transformer.Pooling // side by side
	skipsPrompt bool
	stages      []transformer.Stage
	dimensions  int
}

// A role is what a text is for.
type role int

const (
	plain role = iota
	query
	document
	roles
)

type roleSettings struct {
	prompt string
	limit  int // tokens
}

// moduleSettings is sentence_bert_config.json.
type moduleSettings struct {
	Limit         int  `json:"max_seq_length"`
	QueryLimit    int  `json:"query_length"`
	DocumentLimit int  `json:"document_length"`
	Lowers        bool `json:"do_lower_case"`

	Task       string                                `json:"transformer_task"`
	Modalities map[string]json.RawMessage            `json:"modality_config"`
	Tokenizer  map[string]json.RawMessage            `json:"processor_kwargs"`
	Older      map[string]json.RawMessage            `json:"tokenizer_args"`
	Processing map[string]map[string]json.RawMessage `json:"processing_kwargs"`
}

// tokenizerSettings is the part of tokenizer_config.json that says what the model is given.
type tokenizerSettings struct {
	Limit    float64         `json:"model_max_length"` // 1e30 where there is none
	Class    string          `json:"tokenizer_class"`
	Inputs   []string        `json:"model_input_names"`
	Template json.RawMessage `json:"chat_template"`
}

func (r *recipe) readSettings(c *transformer.Checkpoint, m *modules, opts Options) error {
	var words tokenizerSettings
	if err := settings.ReadOptional(c.Path, "tokenizer_config.json", &words); err != nil {
		return err
	}
	_, noTemplate := os.Stat(filepath.Join(c.Path, "chat_template.jinja"))
	if !m.isListed && (noTemplate == nil || len(words.Template) > len("null")) {
		return errors.New("the folder is a chat model's: it has a chat_template, and no modules.json to say how texts are embedded; use package decoder, or an embedding model")
	}
	r.takesTypes = !slices.Contains([]string{"PreTrainedTokenizerFast", "TokenizersBackend"}, words.Class)
	if words.Inputs != nil {
		r.takesTypes = slices.Contains(words.Inputs, "token_type_ids")
	}
	own, err := readModuleSettings(c.Path)
	if err != nil {
		return err
	}
	if own.Task == "sequence-classification" && len(c.Labels) == 0 {
		return errors.New("the model's transformer_task is sequence-classification, but its architectures name no classifier")
	}
	if c.IsRigid && opts.MaxTokens > c.Context {
		return fmt.Errorf("the model takes at most %d tokens, which is fewer than the %d that were asked for", c.Context, opts.MaxTokens)
	}
	usual := min(cmp.Or(int(min(words.Limit, math.MaxInt32)), c.Context), c.Context)
	usual = cmp.Or(number(own.Tokenizer["model_max_length"]), number(own.Older["model_max_length"]), own.Limit, usual)
	always := cmp.Or(opts.MaxTokens, number(own.Processing["common"]["max_length"]), number(own.Processing["text"]["max_length"]))
	for i, limit := range [roles]int{query: own.QueryLimit, document: own.DocumentLimit} {
		limit = cmp.Or(always, limit, usual)
		if limit < 1 {
			return fmt.Errorf("the model's limit of tokens (max_seq_length) is %d, which cannot be right", limit)
		}
		if c.IsRigid {
			limit = min(limit, c.Context)
		}
		r.roles[i].limit = limit
	}
	r.lowers = own.Lowers
	return r.readPrompts(m.root)
}

// number returns 0 for a setting that is missing, and −1 for one that is no number.
func number(value json.RawMessage) int {
	var n float64
	if value != nil && json.Unmarshal(value, &n) != nil {
		return -1
	}
	return int(min(n, math.MaxInt32))
}

func readModuleSettings(dir string) (own moduleSettings, err error) {
	const name = "sentence_bert_config.json"
	var members map[string]json.RawMessage
	if err := settings.ReadOptional(dir, name, &members); err != nil {
		return own, err
	}
	if err := settings.ReadOptional(dir, name, &own); err != nil {
		return own, err
	}
	var text struct {
		Output string `json:"method_output_name"`
	}
	_ = json.Unmarshal(own.Modalities["text"], &text) // older folders have none
	switch {
	case !slices.Contains([]string{"", "feature-extraction", "sequence-classification"}, own.Task):
		return own, fmt.Errorf("the model's transformer_task is %.40q, which cannot be run", own.Task)
	case !slices.Contains([]string{"", "last_hidden_state", "logits"}, text.Output):
		return own, fmt.Errorf("the model's method_output_name is %.40q, which cannot be run", text.Output)
	}
	refusals := []error{
		refuseOthers(name, members, "max_seq_length", "query_length", "document_length", "do_lower_case", "transformer_task",
			"modality_config", "module_output_name", "processor_kwargs", "tokenizer_args", "processing_kwargs", "unpad_inputs"),
		refuseOthers("modality_config", own.Modalities, "text"),
		refuseOthers("processor_kwargs", own.Tokenizer, "model_max_length", "padding_side"),
		refuseOthers("tokenizer_args", own.Older, "model_max_length", "padding_side"),
	}
	for _, kind := range []string{"common", "text"} {
		if slices.Contains([]string{"true", `"longest_first"`}, string(own.Processing[kind]["truncation"])) {
			delete(own.Processing[kind], "truncation")
		}
		refusals = append(refusals, refuseOthers("processing_kwargs", own.Processing[kind], "max_length", "padding"))
	}
	return own, cmp.Or(refusals...)
}

// refuseOthers refuses a setting that is not followed, unless it is empty.
func refuseOthers(owner string, members map[string]json.RawMessage, followed ...string) error {
	for _, key := range slices.Sorted(maps.Keys(members)) {
		value := strings.Join(strings.Fields(string(members[key])), " ")
		if !slices.Contains(followed, key) && value != "null" && value != "{}" {
			return fmt.Errorf("the model's %s has %.40q set to %.80s, which cannot be followed", owner, key, value)
		}
	}
	return nil
}

func (r *recipe) readPrompts(dir string) error {
	var model struct {
		Type       string            `json:"model_type"`
		Prompts    map[string]string `json:"prompts"`
		Default    string            `json:"default_prompt_name"`
		Dimensions int               `json:"truncate_dim"`
	}
	if err := settings.ReadOptional(dir, "config_sentence_transformers.json", &model); err != nil {
		return err
	}
	usual, hasUsual := model.Prompts[model.Default]
	switch {
	case !slices.Contains([]string{"", "SentenceTransformer", "CrossEncoder"}, model.Type):
		return fmt.Errorf("the model is a %.40q (model_type in config_sentence_transformers.json), which cannot be run", model.Type)
	case model.Default != "" && !hasUsual:
		return fmt.Errorf("the model's default_prompt_name is %.40q, which is none of its prompts", model.Default)
	case model.Dimensions < 0:
		return fmt.Errorf("the model's truncate_dim is %d, which cannot be right", model.Dimensions)
	}
	r.roles[plain].prompt, r.roles[query].prompt = usual, model.Prompts["query"]
	r.roles[document].prompt = cmp.Or(model.Prompts["document"], model.Prompts["passage"], model.Prompts["corpus"])
	r.dimensions = model.Dimensions
	return nil
}
