package tokenize

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/packmul/packmul/models/internal/folder"
)

// A class is one of transformers' tokenizers. Most take only the vocabulary from tokenizer.json, and build the rest
// from their settings.
type class struct {
	tokens  map[string]string // the named tokens that it has unless the folder says otherwise
	rebuild func(*description, *config)
}

const genericClass = "TokenizersBackend"

var (
	bertTokens = map[string]string{
		"unk_token": "[UNK]", "sep_token": "[SEP]", "pad_token": "[PAD]", "cls_token": "[CLS]", "mask_token": "[MASK]",
	}
	robertaTokens = map[string]string{
		"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>",
		"sep_token": "</s>", "pad_token": "<pad>", "cls_token": "<s>", "mask_token": "<mask>",
	}
)

const endOfText = "<|endoftext|>"

var classes = map[string]class{
	genericClass: {}, "PreTrainedTokenizer": {}, "PythonBackend": {},

	"BertTokenizer": {bertTokens, asBERT}, "DistilBertTokenizer": {bertTokens, asBERT},
	"ElectraTokenizer":    {bertTokens, asBERT},
	"MPNetTokenizer":      {with(robertaTokens, "unk_token", "[UNK]"), asMPNet},
	"RobertaTokenizer":    {robertaTokens, asRoBERTa},
	"XLMRobertaTokenizer": {robertaTokens, asXLMR},
	"GPT2Tokenizer": {map[string]string{"bos_token": endOfText, "eos_token": endOfText, "unk_token": endOfText},
		asGPT2},
	"Qwen2Tokenizer": {map[string]string{"eos_token": endOfText, "unk_token": endOfText, "pad_token": endOfText},
		asQwen2},
	"Qwen3_5Tokenizer": {map[string]string{"eos_token": endOfText, "unk_token": endOfText, "pad_token": endOfText},
		asQwen35},
	"DebertaV2Tokenizer": {with(with(bertTokens, "bos_token", "[CLS]"), "eos_token", "[SEP]"), asDeBERTa},
	"LlamaTokenizer":     {map[string]string{"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}, asLlama},
	"GemmaTokenizer": {map[string]string{"bos_token": "<bos>",
		"eos_token": "<eos>", "unk_token": "<unk>", "pad_token": "<pad>", "mask_token": "<mask>"}, asGemma},
}

func with(tokens map[string]string, name, text string) map[string]string {
	tokens = maps.Clone(tokens)
	tokens[name] = text
	return tokens
}

// usualClasses has the class of each model_type.
var usualClasses = map[string]string{
	"bert": "BertTokenizer", "distilbert": "BertTokenizer", "electra": "BertTokenizer",
	"nomic_bert": "BertTokenizer", "mpnet": "MPNetTokenizer",
	"roberta": "RobertaTokenizer", "bart": "RobertaTokenizer",
	"xlm-roberta": "XLMRobertaTokenizer", "gpt2": "GPT2Tokenizer",
	"qwen2": "Qwen2Tokenizer", "qwen3": "Qwen2Tokenizer",
	"qwen3_moe": "Qwen2Tokenizer", "gte": "XLMRobertaTokenizer", "deberta-v2": "DebertaV2Tokenizer",
	"qwen3_5": "Qwen3_5Tokenizer", "qwen3_5_text": "Qwen3_5Tokenizer",
	"qwen3_5_moe": "Qwen3_5Tokenizer", "qwen3_5_moe_text": "Qwen3_5Tokenizer",
	"gemma": "GemmaTokenizer", "gemma2": "GemmaTokenizer", "gemma3": "GemmaTokenizer", "gemma3_text": "GemmaTokenizer",
	"mistral": genericClass, "modernbert": genericClass, "phi3": genericClass,
}

var distrusted = []string{"qwen2", "qwen3_5", "qwen3_5_moe", "qwen3_5_moe_text"}

// chooseClass follows AutoTokenizer, which distrusts the class that some kinds of model name.
func chooseClass(named, modelType string, d *description) (class, error) {
	name, usual := strings.TrimSuffix(named, "Fast"), usualClasses[modelType]
	switch {
	case name == "" || usual == genericClass || slices.Contains(distrusted, modelType):
		name = cmp.Or(usual, genericClass)
	case name == "LlamaTokenizer" && d.PreTokenizer.find("ByteLevel") != nil:
		name = genericClass
	}
	cl, ok := classes[name]
	if !ok {
		return cl, fmt.Errorf("the model's tokenizer_class is %.60q, which is not supported; "+
			"to use its tokenizer.json as it stands, open that file", named)
	}
	return cl, nil
}

func sequence(stages ...stage) *stage { return &stage{Type: "Sequence", Processors: stages} }

// ends returns a post-processor that puts two named tokens around a text.
func (c *config) ends(kind, first, last string) *stage {
	number := func(name string) [2]json.RawMessage { return [2]json.RawMessage{1: []byte(strconv.Itoa(c.id(name)))} }
	return &stage{Type: kind, First: number(first), Last: number(last)}
}

func (c *config) text(d *description, name string) string {
	place := slices.IndexFunc(d.Added, func(token addedToken) bool { return token.ID == c.id(name) })
	if place < 0 {
		return ""
	}
	return d.Added[place].Content
}

func asBERT(d *description, c *config) {
	d.model = modelSettings{Type: "WordPiece", Unknown: c.text(d, "unk_token"), Continuation: "##", LongestWord: 100}
	d.Normalizer = &stage{
		Type:         "BertNormalizer",
		Clean:        true,
		Ideographs:   or(c.Ideographs, true),
		StripAccents: c.StripAccents,
		Lowercase:    or(c.Lowers, true),
	}
	d.PreTokenizer, d.Decoder = &stage{Type: "BertPreTokenizer"}, &stage{Type: "WordPiece", Prefix: "##", Cleanup: true}
	d.PostProcessor = c.ends("BertProcessing", "cls_token", "sep_token")
}

func asMPNet(d *description, c *config) {
	asBERT(d, c)
	d.PostProcessor.Type = "RobertaProcessing"
	d.PostProcessor.AddSpace = new(false)
}

func asGPT2(d *description, c *config) {
	d.model, d.Normalizer = modelSettings{Type: "BPE"}, nil
	d.PreTokenizer = &stage{Type: "ByteLevel", AddSpace: new(or(c.AddSpace, false))}
	d.Decoder = &stage{Type: "ByteLevel"}
}

func asRoBERTa(d *description, c *config) {
	asGPT2(d, c)
	d.PostProcessor = c.ends("RobertaProcessing", "cls_token", "sep_token")
	d.PostProcessor.AddSpace = d.PreTokenizer.AddSpace
	d.PostProcessor.Trims = c.Trims
}

func asQwen2(d *description, c *config) {
	asGPT2(d, c)
	d.PreTokenizer.UsePattern = new(false)
	d.Normalizer, d.PreTokenizer = &stage{Type: "NFC"}, sequence(*splitStage(qwen2Pattern), *d.PreTokenizer)
}

func asQwen35(d *description, c *config) {
	asQwen2(d, c)
	d.PreTokenizer.Processors[0] = *splitStage(qwen35Pattern)
}

func asDeBERTa(d *description, c *config) {
	folder.Require(c.Settings, "split_by_punct", false)
	var steps []stage
	if or(c.Lowers, false) {
		steps = append(steps, stage{Type: "Lowercase"})
	}
	strip, spaces := stage{Type: "Strip", StripRight: true}, stage{Type: "Replace", Content: " "}
	if table := d.Normalizer.find("Precompiled"); table != nil {
		spaces.Pattern.Regex = ` {2,}`
		steps = append(steps, *table, strip, spaces)
	} else {
		spaces.Pattern.Regex = `\s{2,}|[\n\r\t]`
		steps = append(steps, spaces, stage{Type: "NFC"}, strip)
	}
	marks := &stage{Type: "Metaspace", Mark: spaceMark, Scheme: "always"}
	if !or(c.AddSpace, true) {
		marks.Scheme = "first"
	}
	d.model = modelSettings{Type: "Unigram", UnknownID: new(max(c.id("unk_token"), 0))}
	d.Normalizer = sequence(steps...)
	d.PreTokenizer = marks
	d.Decoder = marks
	d.PostProcessor = c.ends("BertProcessing", "cls_token", "sep_token")
}

func asXLMR(d *description, c *config) {
	marks := stage{Type: "Metaspace", Mark: spaceMark, AddSpace: c.AddSpace}
	d.model, d.Normalizer = modelSettings{Type: "Unigram", UnknownID: new(3)}, d.Normalizer.find("Precompiled")
	d.PreTokenizer, d.Decoder = sequence(stage{Type: "WhitespaceSplit"}, marks), &marks
	d.PostProcessor = c.ends("RobertaProcessing", "bos_token", "eos_token")
	d.PostProcessor.Trims = new(false)
}

func replaceStage(old, replacement string) stage {
	s := stage{Type: "Replace", Content: replacement}
	s.Pattern.String = old
	return s
}

func sentencePieceDecoder() *stage {
	return sequence(replaceStage(spaceMark, " "), stage{Type: "ByteFallback"}, stage{Type: "Fuse"})
}

func asLlama(d *description, c *config) {
	d.model = modelSettings{Type: "BPE", FuseUnknown: true, ByteFallback: true}
	d.Normalizer = nil
	d.Decoder = sentencePieceDecoder()
	d.PreTokenizer = &stage{
		Type:     "Metaspace",
		Mark:     spaceMark,
		AddSpace: c.AddSpace,
		Scheme:   "first",
		Split:    new(false),
	}
	if c.Legacy {
		d.PreTokenizer.Scheme = "always"
	}
	if or(c.AddSpace, true) {
		d.Decoder = sequence(*d.Decoder, stage{Type: "Strip", Content: " ", Start: 1})
	}
}

// asGemma needs no pre-tokenizer: the reference's splits at spaces, of which its normalizer leaves none.
func asGemma(d *description, c *config) {
	d.model = modelSettings{Type: "BPE", Unknown: c.text(d, "unk_token"), FuseUnknown: true, ByteFallback: true}
	d.Normalizer, d.PreTokenizer, d.Decoder = new(replaceStage(" ", spaceMark)), nil, sentencePieceDecoder()
}
