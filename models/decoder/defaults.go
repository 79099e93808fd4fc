package decoder

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/packmul/packmul/internal/settings"
	"github.com/packmul/packmul/models/internal/transformer"
	"github.com/packmul/packmul/models/tokenizer"
)

// defaults is how a model's files say to generate.
type defaults struct {
	begin    int // the token that stands for an empty prompt, or −1
	ends     []int
	sampling Sampling
	refusal  error // of a request that gives no Sampling
}

// generation is generation_config.json, or the same settings in an older config.json.
type generation struct {
	Begin settings.List[int] `json:"bos_token_id"`
	Ends  settings.List[int] `json:"eos_token_id"`

	Samples     bool    `json:"do_sample"`
	Temperature float32 `json:"temperature"`
	TopK        int     `json:"top_k"`
	TopP        float32 `json:"top_p"`
	MinP        float32 `json:"min_p"`
	Penalty     float32 `json:"repetition_penalty"`
}

// unfollowed lists transformers' other ways to choose tokens, with the values that switch them off.
var unfollowed = map[string][]string{
	"bad_words_ids": nil, "begin_suppress_tokens": {"[]"}, "epsilon_cutoff": {"0", "0.0"}, "eta_cutoff": {"0", "0.0"}, "exponential_decay_length_penalty": nil,
	"forced_bos_token_id": nil, "forced_eos_token_id": nil, "guidance_scale": {"1", "1.0"}, "min_length": {"0"}, "min_new_tokens": {"0"},
	"no_repeat_ngram_size": {"0"}, "num_beams": {"1"}, "penalty_alpha": {"0", "0.0"}, "sequence_bias": nil, "stop_strings": {"[]"},
	"suppress_tokens": {"[]"}, "top_h": nil, "typical_p": {"1", "1.0"}, "watermarking_config": nil,
}

func (d *defaults) read(c *transformer.Checkpoint, words *tokenizer.Tokenizer) error {
	d.begin, d.ends = words.Begin(), words.Ends()
	if c.IsGGUF {
		return nil
	}
	var older generation
	if err := settings.Read(c.Path, "config.json", &older); err != nil {
		return err
	}
	name := "generation_config.json"
	if _, err := os.Stat(filepath.Join(c.Path, name)); err != nil {
		name = "config.json"
	}
	g := generation{Begin: older.Begin, Ends: older.Ends, Temperature: 1, TopK: 50}
	if err := settings.Read(c.Path, name, &g); err != nil {
		return err
	}
	d.ends = append(d.ends, g.Ends...)
	if len(g.Begin) > 0 && g.Begin[0] < words.Size() {
		d.begin = g.Begin[0]
	}
	d.sampling = Sampling{RepetitionPenalty: g.Penalty}
	if g.Samples {
		d.sampling = Sampling{Temperature: g.Temperature, TopK: g.TopK, TopP: g.TopP, MinP: g.MinP, RepetitionPenalty: g.Penalty}
	}
	var members map[string]json.RawMessage
	err := settings.Read(c.Path, name, &members)
	for _, key := range slices.Sorted(maps.Keys(unfollowed)) {
		value := cmp.Or(string(members[key]), "null")
		if value != "null" && !slices.Contains(unfollowed[key], value) {
			d.refusal = fmt.Errorf("the model's %s sets %s, which cannot be followed; give the request a Sampling of its own", name, key)
		}
	}
	return err
}
