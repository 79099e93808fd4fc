package generate

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/packmul/packmul/models/internal/checkpoint"
	"github.com/packmul/packmul/models/internal/folder"
	"github.com/packmul/packmul/models/internal/sample"
	"github.com/packmul/packmul/models/internal/tokenize"
)

// Defaults are how a model's files say to generate.
type Defaults struct {
	Begin    int // the token that stands for an empty prompt, or −1
	Ends     []int
	Sampling sample.Settings
	Rules    sample.Rules
	Stops    []string
	// Refusal is the error of a request that gives no sampling, if the model's own cannot be followed.
	// RefusalOfAll is that of any request.
	Refusal, RefusalOfAll error
}

// usualTopK is transformers'.
const usualTopK = 50

// otherWaysToChoose are those of transformers, with the values that switch them off. A request's Sampling replaces
// them.
var otherWaysToChoose = folder.Neutral{
	"dola_layers":     nil,
	"epsilon_cutoff":  {"0", "0.0"},
	"eta_cutoff":      {"0", "0.0"},
	"num_beam_groups": {"1"},
	"num_beams":       {"1"},
	"penalty_alpha":   {"0", "0.0"},
	"top_h":           nil,
	"typical_p":       {"1", "1.0"},
}

// otherRules would hold under any way to choose.
var otherRules = folder.Neutral{
	"constraints":                      nil,
	"encoder_no_repeat_ngram_size":     {"0"},
	"encoder_repetition_penalty":       {"1", "1.0"},
	"exponential_decay_length_penalty": nil,
	"force_words_ids":                  nil,
	"forced_bos_token_id":              nil,
	"forced_eos_token_id":              nil,
	"guidance_scale":                   {"1", "1.0"},
	"token_healing":                    {"false"},
	"watermarking_config":              nil,
}

// ReadDefaults reads generation_config.json, the same settings in an older config.json, or a GGUF's keys.
func ReadDefaults(c *checkpoint.Checkpoint, words *tokenize.Tokenizer) (Defaults, error) {
	d := Defaults{Begin: words.Begin(), Ends: words.Ends()}
	var err error
	if c.GGUF != nil {
		err = d.readKeys(&folder.Keys{File: c.GGUF})
	} else {
		err = d.readFolder(c.Folder, words.Size())
	}
	if d.Refusal != nil {
		d.Refusal = fmt.Errorf("%w; give the request a Sampling of its own", d.Refusal)
	}
	return d, err
}

func (d *Defaults) readFolder(f *folder.Folder, vocabulary int) error {
	config, own := f.Settings(folder.Config), f.Settings(folder.GenerationConfig)
	if !own.Exists {
		own = config
	}
	tokens := func(key string) []int {
		ofText := folder.Get[folder.List[int]](config.Nested("text_config"), key, nil)
		return folder.Get(own, key, folder.Get(config, key, ofText))
	}
	d.Ends = append(d.Ends, tokens("eos_token_id")...)
	if begin := tokens("bos_token_id"); len(begin) > 0 && begin[0] < vocabulary {
		d.Begin = begin[0]
	}
	d.Sampling.RepetitionPenalty = folder.Get[float32](own, "repetition_penalty", 0)
	if folder.Get(own, "do_sample", false) {
		d.Sampling.Temperature = folder.Get[float32](own, "temperature", 1)
		d.Sampling.TopK = folder.Get(own, "top_k", usualTopK)
		d.Sampling.TopP = folder.Get[float32](own, "top_p", 0)
		d.Sampling.MinP = folder.Get[float32](own, "min_p", 0)
	}
	d.Stops = folder.Get[folder.List[string]](own, "stop_strings", nil)
	rulesErr := d.readRules(own)
	if err := cmp.Or(config.Err(), own.Err(), rulesErr); err != nil {
		return err
	}
	own.RefuseUnread(otherRules, "that cannot be followed; remove it from the file")
	d.RefusalOfAll = own.Err()
	own.RefuseUnread(otherWaysToChoose, "that cannot be followed")
	d.Refusal = own.Err()
	return nil
}

// biasedRun is an entry of sequence_bias: a list of tokens, and then a number.
type biasedRun sample.BiasedRun

func (b *biasedRun) UnmarshalJSON(text []byte) error {
	var parts [2]json.RawMessage
	return cmp.Or(json.Unmarshal(text, &parts), json.Unmarshal(parts[0], &b.Tokens), json.Unmarshal(parts[1], &b.Bias))
}

func (d *Defaults) readRules(own *folder.Settings) error {
	r := sample.Rules{
		Banned:        folder.Get[[]int](own, "suppress_tokens", nil),
		BannedFirst:   folder.Get[[]int](own, "begin_suppress_tokens", nil),
		Ends:          d.Ends,
		MinLength:     folder.Get(own, "min_length", 0),
		MinNewTokens:  folder.Get(own, "min_new_tokens", 0),
		NoRepeatedRun: folder.Get(own, "no_repeat_ngram_size", 0),
	}
	if r.MinNewTokens > 0 { // which comes first in transformers
		r.MinLength = 0
	}
	for _, run := range folder.Get[[]biasedRun](own, "sequence_bias", nil) {
		r.Biased = append(r.Biased, sample.BiasedRun(run))
	}
	for _, word := range folder.Get[[][]int](own, "bad_words_ids", nil) {
		if len(word) != 1 || !slices.Contains(d.Ends, word[0]) { // transformers lets a text end
			r.Biased = append(r.Biased, sample.BiasedRun{Tokens: word, Bias: float32(math.Inf(-1))})
		}
	}
	d.Rules = r
	isNegative := func(token int) bool { return token < 0 }
	isBad := func(run sample.BiasedRun) bool {
		return len(run.Tokens) == 0 || slices.ContainsFunc(run.Tokens, isNegative)
	}
	if slices.ContainsFunc(slices.Concat(r.Banned, r.BannedFirst), isNegative) || slices.ContainsFunc(r.Biased, isBad) {
		return errors.New("the model's suppress_tokens, begin_suppress_tokens, bad_words_ids or sequence_bias " +
			"has a negative token or an empty list")
	}
	return nil
}

// readKeys takes a GGUF that has any setting for sampling as one that samples, since the format has no do_sample.
func (d *Defaults) readKeys(keys *folder.Keys) error {
	const missing = -1e9
	samples := false
	number := func(name string, byDefault float64) float64 {
		return folder.Key(keys, "general.sampling."+name, byDefault)
	}
	setting := func(name string, byDefault float64) float32 {
		samples = samples || number(name, missing) != missing
		return float32(max(number(name, byDefault), 0))
	}
	s := sample.Settings{
		Temperature: setting("temp", 1),
		TopK:        int(setting("top_k", usualTopK)),
		TopP:        setting("top_p", 0),
		MinP:        setting("min_p", 0),
	}
	if samples {
		d.Sampling = s
	}
	penalty, lastTokens := number("penalty_repeat", 1), number("penalty_last_n", -1)
	if lastTokens != 0 {
		d.Sampling.RepetitionPenalty = float32(penalty)
	}
	for name, isSet := range map[string]bool{
		"penalty_last_n":  lastTokens > 0 && penalty != 1,
		"xtc_probability": number("xtc_probability", 0) != 0,
		"mirostat":        number("mirostat", 0) != 0,
		"sequence":        folder.Key(keys, "general.sampling.sequence", "") != "",
	} {
		if isSet {
			d.Refusal = fmt.Errorf("the model sets general.sampling.%s, which cannot be followed", name)
		}
	}
	return keys.Err
}
