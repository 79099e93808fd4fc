package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/cases"
	"golang.org/x/text/language"

	"github.com/packmul/packmul/examples/internal/folder"
	"github.com/packmul/packmul/linear"
)

// config is what a sentence-transformers folder says of its model. Its exported fields are config.json's.
type config struct {
	Type       string    `json:"model_type"`
	Blocks     int       `json:"num_hidden_layers"`
	Width      int       `json:"hidden_size"`
	Hidden     int       `json:"intermediate_size"`
	Heads      int       `json:"num_attention_heads"`
	Positions  int       `json:"max_position_embeddings"`
	Epsilon    float32   `json:"layer_norm_eps"`
	Activation string    `json:"hidden_act"`
	Placement  string    `json:"position_embedding_type"`
	IsDecoder  bool      `json:"is_decoder"`
	Quantized  *struct{} `json:"quantization_config"`

	dir                    string
	longest                int // tokens of a text
	prompt                 string
	lowers                 bool
	takesFirst, normalizes bool // the first token is taken in place of the mean
}

var activations = map[string]linear.Activation{
	"gelu": linear.GELU, "gelu_new": linear.GELUTanh, "gelu_pytorch_tanh": linear.GELUTanh, "relu": linear.ReLU, "silu": linear.SiLU,
}

func readConfig(dir string) (*config, error) {
	c := &config{dir: dir, Positions: 512, Epsilon: 1e-12, Activation: "gelu", Placement: "absolute"}
	switch err := folder.ReadJSON(dir, "config.json", c); {
	case err != nil:
		return nil, err
	case c.Type != "bert":
		return nil, fmt.Errorf("the model's model_type is %.40q, and only bert can be run", c.Type)
	case activations[c.Activation] == linear.None:
		return nil, fmt.Errorf("the model's hidden_act is %.40q, which cannot be run", c.Activation)
	case c.Placement != "absolute":
		return nil, fmt.Errorf("the model's position_embedding_type is %.40q, and only absolute can be run", c.Placement)
	case c.IsDecoder || c.Quantized != nil:
		return nil, errors.New("the model has is_decoder or a quantization_config, and cannot be run")
	case min(c.Blocks, c.Width, c.Hidden, c.Heads, c.Positions) < 1 || c.Width%c.Heads != 0:
		return nil, errors.New("the sizes in the model's config.json cannot be right")
	}
	return c, cmp.Or(c.readLimits(), c.readModules())
}

func (c *config) readLimits() error {
	var limits struct {
		Longest   int     `json:"max_seq_length"`
		Lowers    bool    `json:"do_lower_case"`
		Tokenizer float64 `json:"model_max_length"` // 1e30 where there is no limit
	}
	var prompts struct {
		Texts   map[string]string `json:"prompts"`
		Default string            `json:"default_prompt_name"`
	}
	err := folder.ReadOptionalJSON(c.dir, "tokenizer_config.json", &limits)
	limits.Lowers = false // the tokenizer's own setting is in tokenizer.json too
	err = cmp.Or(err, folder.ReadOptionalJSON(c.dir, "sentence_bert_config.json", &limits),
		folder.ReadOptionalJSON(c.dir, "config_sentence_transformers.json", &prompts))
	c.longest = min(cmp.Or(limits.Longest, int(min(limits.Tokenizer, math.MaxInt32)), c.Positions), c.Positions)
	c.lowers, c.prompt = limits.Lowers, prompts.Texts[prompts.Default]
	return err
}

// readModules follows modules.json. Without one, sentence-transformers takes the mean.
func (c *config) readModules() error {
	var modules []struct{ Type, Path string }
	if err := folder.ReadOptionalJSON(c.dir, "modules.json", &modules); err != nil {
		return err
	}
	for i, module := range modules {
		switch kind := module.Type[strings.LastIndexByte(module.Type, '.')+1:]; {
		case i == 0 && kind == "Transformer":
		case i == 1 && kind == "Pooling" && filepath.IsLocal(module.Path):
			if err := c.readPooling(filepath.Join(c.dir, module.Path)); err != nil {
				return err
			}
		case i == 2 && kind == "Normalize":
			c.normalizes = true
		default:
			return fmt.Errorf("the model's module %.80q cannot be run; only Transformer, Pooling and Normalize can, in that order", module.Type)
		}
	}
	return nil
}

func (c *config) readPooling(dir string) error {
	var fields map[string]json.RawMessage
	if err := folder.ReadJSON(dir, "config.json", &fields); err != nil {
		return err
	}
	var modes []string
	for name, value := range fields {
		if mode, isMode := strings.CutPrefix(name, "pooling_mode_"); isMode && string(value) == "true" {
			modes = append(modes, mode)
		} else if name == "pooling_mode" {
			modes = append(modes, strings.Trim(string(value), "[]\" \t\r\n"))
		}
	}
	switch mode := strings.Join(slices.Sorted(slices.Values(modes)), " and "); {
	case c.prompt != "" && string(fields["include_prompt"]) == "false":
		return errors.New("the model's pooling leaves out its prompt (include_prompt), which cannot be run")
	case mode == "cls_token" || mode == "cls":
		c.takesFirst = true
	case mode != "mean_tokens" && mode != "mean":
		return fmt.Errorf("the model's pooling is %.80q, and only the mean or the first token can be run", mode)
	}
	return nil
}

// prepare does to a text what sentence-transformers does before tokenizing it.
func (c *config) prepare(text string) string {
	text = strings.TrimSpace(c.prompt + text)
	if c.lowers {
		return cases.Lower(language.Und).String(text)
	}
	return text
}
