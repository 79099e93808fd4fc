package encoder

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/packmul/packmul/models/internal/chat"
	"github.com/packmul/packmul/models/internal/checkpoint"
	"github.com/packmul/packmul/models/internal/family"
	"github.com/packmul/packmul/models/internal/folder"
	"github.com/packmul/packmul/models/internal/transformer"
)

// A pipeline is what a folder says to do before its transformer and after it.
type pipeline struct {
	roles      [roles]roleSettings
	lowers     bool
	takesTypes bool // whether the second text of a pair is marked

	judging

	poolings    []family.Pooling // side by side
	skipsPrompt bool
	padding     int // a token that pooling by the last one passes over, or family.NoToken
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

var (
	errChatModel = errors.New("the folder is a chat model's: it has a chat_template, and no modules.json to say how " +
		"texts are embedded or reranked; use package decoder, or a model of sentence-transformers")
	errModulesUnknown = errors.New("the cache holds this model without its modules.json, " +
		"and does not say that it has none; fetch it once with the network")
)

func (p *pipeline) readSettings(c *checkpoint.Checkpoint, m *modules, opts Options) error {
	switch {
	case c.GGUF != nil:
		return errors.New("a GGUF file cannot be run as an encoder; use the model's Hugging Face folder")
	case !m.isListed && chat.IsIn(c.Folder) && len(c.Labels)+len(c.TokenLabels) == 0 && !chat.NamesPairs(c.Folder):
		return errChatModel
	case isLanguageModel(c) && m.root.IsUnaccounted(folder.ModuleList): // hub.Fetch lets those pass, for decoders
		return errModulesUnknown
	case c.HasFixedContext && opts.MaxTokens > c.Context:
		return fmt.Errorf("the model takes at most %d tokens, which is fewer than the %d that were asked for",
			c.Context, opts.MaxTokens)
	}
	words, module := c.Folder.Settings(folder.TokenizerConfig), moduleSettings(c.Folder)
	p.takesTypes = takesTypes(words)
	p.lowers = folder.Get(module, "do_lower_case", false)
	p.readLimits(c, words, module, opts.MaxTokens)
	p.readJudging(c, m, module)
	p.checkTask(c, module)
	module.RefuseTheRest()
	return cmp.Or(words.Err(), module.Err(), p.readPrompts(m.root, opts))
}

func isLanguageModel(c *checkpoint.Checkpoint) bool {
	return folder.IsLanguageModel(c.Folder.Settings(folder.Config))
}

// moduleSettings returns those of the Transformer module, from the first file that has any.
func moduleSettings(f *folder.Folder) (s *folder.Settings) {
	for _, name := range folder.ModuleConfigs {
		s = f.Settings(name)
		if len(s.Keys()) > 0 || s.Err() != nil {
			break
		}
	}
	return s
}

func takesTypes(words *folder.Settings) bool {
	if inputs := folder.Get[[]string](words, "model_input_names", nil); inputs != nil {
		return slices.Contains(inputs, "token_type_ids")
	}
	class := folder.Get(words, "tokenizer_class", "")
	return class != "PreTrainedTokenizerFast" && class != "TokenizersBackend"
}

// tokenLimit returns 0 for a limit that is missing. Folders write 1e30 for none.
func tokenLimit(s *folder.Settings, key string) int {
	limit := int(min(folder.Get(s, key, 0.0), math.MaxInt32))
	if limit < 0 {
		s.Refuse(key, "that cannot be right")
	}
	return limit
}

func (p *pipeline) readLimits(c *checkpoint.Checkpoint, words, module *folder.Settings, asked int) {
	ofTokenizer := func(key string) int {
		s := module.Nested(key)
		defer s.RefuseTheRest()
		s.Allow("padding_side", "trust_remote_code")
		return tokenLimit(s, "model_max_length")
	}
	ofCalls := func(key string) int {
		s := module.Nested("processing_kwargs").Nested(key)
		defer s.RefuseTheRest()
		s.RefuseUnread(folder.Neutral{"truncation": {"true", `"longest_first"`}}, "that cannot be followed")
		s.Allow("truncation", "padding")
		return tokenLimit(s, "max_length")
	}
	usual := min(cmp.Or(tokenLimit(words, "model_max_length"), c.Context), c.Context)
	usual = cmp.Or(ofTokenizer("tokenizer_args"), ofTokenizer("processor_kwargs"),
		tokenLimit(module, "max_seq_length"), usual)
	always := cmp.Or(asked, ofCalls("common"), ofCalls("text"))
	byRole := [roles]int{query: tokenLimit(module, "query_length"), document: tokenLimit(module, "document_length")}
	for i, own := range byRole {
		p.roles[i].limit = cmp.Or(always, own, usual)
		if c.HasFixedContext {
			p.roles[i].limit = min(p.roles[i].limit, c.Context)
		}
	}
}

// checkTask refuses a module that takes anything but text, or gives anything but what the model does.
func (p *pipeline) checkTask(c *checkpoint.Checkpoint, module *folder.Settings) {
	task := folder.Require(module, "transformer_task",
		"feature-extraction", "sequence-classification", "text-generation")
	if task == "text-generation" && !p.byTokens {
		module.Refuse("transformer_task", "its modules.json has no LogitScore")
	}
	if task == "sequence-classification" && len(c.Labels) == 0 {
		module.Refuse("transformer_task", "its architectures name no classifier")
	}
	modalities := module.Nested("modality_config")
	folder.Require(modalities.Nested("text"), "method_output_name", "last_hidden_state", "logits")
	if p.hasMessages {
		modalities.Allow("message")
	}
	modalities.RefuseTheRest()
	module.Allow("module_output_name", "unpad_inputs")
}

func (p *pipeline) readPrompts(root *folder.Folder, opts Options) error {
	s := root.Settings(folder.SentenceConfig)
	folder.Require(s, "model_type", "SentenceTransformer", "CrossEncoder")
	prompts, name := folder.Get[map[string]string](s, "prompts", nil), folder.Get(s, "default_prompt_name", "")
	if _, isThere := prompts[name]; name != "" && !isThere {
		s.Refuse("default_prompt_name", "that is none of its prompts")
	}
	p.roles[plain].prompt = prompts[name]
	p.roles[query].prompt = cmp.Or(opts.QueryPrompt, prompts["query"])
	p.roles[document].prompt = cmp.Or(opts.DocumentPrompt, prompts["document"], prompts["passage"], prompts["corpus"])
	p.dimensions = folder.Get(s, "truncate_dim", 0)
	if p.dimensions < 0 {
		s.Refuse("truncate_dim", "that cannot be right")
	}
	return s.Err()
}
