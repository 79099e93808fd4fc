package server

import (
	"cmp"
	"strings"

	"github.com/packmul/packmul/models/tokenizer"
)

// maxTokenized bounds the tokens that /tokenize gives, and so its memory.
const maxTokenized = 1 << 18

type tokenized struct {
	Count   int      `json:"count"`
	Context int      `json:"max_model_len"`
	Tokens  []int    `json:"tokens"`
	Texts   []string `json:"token_strs,omitzero"`
}

// serveTokenize takes vLLM's fields, and llama.cpp's content.
func serveTokenize(x *exchange, body *fields) error {
	wantsTexts := get(body, "return_token_strs", false)
	ids, err := x.tokensOf(body)
	switch {
	case err != nil:
		return err
	case len(ids) > maxTokenized:
		return badRequest("", "the text is past the limit of %d tokens", maxTokenized)
	}
	x.usage.Prompt = len(ids)
	reply := tokenized{Count: len(ids), Context: x.model.describe().Context, Tokens: append([]int{}, ids...)}
	if wantsTexts {
		reply.Texts = make([]string, len(ids))
		for i, id := range ids {
			reply.Texts[i] = strings.ToValidUTF8(string(x.model.tokenizer().Bytes(id)), "\ufffd")
		}
	}
	return x.reply(reply)
}

func (x *exchange) tokensOf(body *fields) ([]int, error) {
	if body.has("messages") && x.model.decoder != nil {
		var g generation
		g.readConversation(body)
		if err := body.finish(harmless...); err != nil {
			return nil, err
		}
		return x.model.decoder.PromptIDs(x.request.Context(), g.Request, maxTokenized+1)
	}
	isLlamaCPPs := body.has("content")
	addsOwn := get(body, "add_special_tokens", get(body, "add_special", !isLlamaCPPs))
	if !isLlamaCPPs {
		body.need("prompt")
	}
	text := cmp.Or(body.text("prompt"), body.text("content"))
	if err := body.finish(harmless...); err != nil {
		return nil, err
	}
	return x.model.tokenizer().Encode(text, &tokenizer.Options{Bare: !addsOwn, MaxTokens: maxTokenized + 1})
}
