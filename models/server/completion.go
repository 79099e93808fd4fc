package server

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/packmul/packmul/models/decoder"
	"github.com/packmul/packmul/models/tokenizer"
)

// completionChoices writes those of /v1/completions. It holds what has not been sent.
type completionChoices struct {
	text       strings.Builder
	logProbs   logProbs
	characters int // so far
}

func (*completionChoices) object(bool) string { return "text_completion" }

// echo puts the prompt before the answer.
func (c *completionChoices) echo(x *exchange, g generation) error {
	m, ctx := x.model.decoder, x.request.Context()
	g.Scope = x.scope
	scored := decoder.Result{}
	var err error
	if g.wantsLogProbs {
		scored, err = m.ScorePrompt(ctx, g.Request)
	} else {
		scored.PromptIDs, err = m.PromptIDs(ctx, g.Request, m.Info().Context+1)
	}
	if err != nil {
		return err
	}
	ids, prompt := append(scored.PromptIDs, scored.IDs...), g.Prompt
	if len(g.PromptIDs) > 0 {
		prompt, err = m.Tokenizer().Decode(ids)
	}
	if err != nil || len(ids) > m.Info().Context {
		return badRequest("prompt", "the prompt has a token that the model lacks, or does not fit its context")
	}
	x.usage.Prompt, x.usage.Total = len(ids), len(ids)
	if g.wantsLogProbs {
		c.addPrompt(scored, prompt, m.Tokenizer())
	}
	c.text.WriteString(prompt)
	c.characters = utf8.RuneCountInString(prompt)
	return nil
}

// addPrompt gives no log-probability to the first token, since nothing comes before that.
func (c *completionChoices) addPrompt(scored decoder.Result, prompt string, words *tokenizer.Tokenizer) {
	stream := words.NewStream()
	for i, id := range append(scored.PromptIDs[:1:1], scored.IDs...) {
		var logProb *float32
		var top []decoder.Candidate
		if i > 0 {
			logProb = &scored.LogProbs[i-1]
		}
		if i > 0 && scored.TopLogProbs != nil {
			top = scored.TopLogProbs[i-1]
		}
		c.addToken(id, logProb, top, words)
		// The prompt has no text for a token that the tokenizer has added, nor for a space that it has.
		text, _ := stream.Add(id)
		if !strings.HasPrefix(prompt, text) {
			text = strings.TrimPrefix(text, " ")
		}
		if rest, isThere := strings.CutPrefix(prompt, text); isThere {
			prompt = rest
			c.characters += utf8.RuneCountInString(text)
		}
	}
}

// spellingOf writes a part of a character as OpenAI does, so that it differs from every other part.
func spellingOf(id int, words *tokenizer.Tokenizer) string {
	text := words.Bytes(id)
	if utf8.Valid(text) {
		return string(text)
	}
	spelling := "bytes:"
	for _, b := range text {
		spelling += fmt.Sprintf(`\x%02x`, b)
	}
	return spelling
}

func (c *completionChoices) addToken(id int, logProb *float32, others []decoder.Candidate, words *tokenizer.Tokenizer) {
	var top map[string]float32
	if logProb != nil {
		top = map[string]float32{spellingOf(id, words): *logProb}
	}
	for _, other := range others {
		key := spellingOf(other.ID, words)
		if _, isTaken := top[key]; isTaken && other.ID != id { // two tokens may print the same
			key = fmt.Sprint("token_id:", other.ID)
		}
		top[key] = other.LogProb
	}
	c.logProbs.Tokens = append(c.logProbs.Tokens, spellingOf(id, words))
	c.logProbs.OfTokens = append(c.logProbs.OfTokens, logProb)
	c.logProbs.Top = append(c.logProbs.Top, top)
	c.logProbs.TextOffsets = append(c.logProbs.TextOffsets, c.characters)
}

func (c *completionChoices) choiceOf(tokens []decoder.Token, f *choiceForm) choice {
	words := f.model.decoder.Tokenizer()
	for _, token := range tokens {
		if f.wantsLogProbs && !isSilentEnd(token, words) {
			c.addToken(token.ID, new(token.LogProb), token.TopLogProbs(), words)
		}
		c.text.WriteString(token.Text)
		c.characters += utf8.RuneCountInString(token.Text)
	}
	own := choice{Text: new(c.text.String())}
	if f.wantsLogProbs {
		own.LogProbs = new(c.logProbs)
	}
	c.text.Reset()
	c.logProbs = logProbs{}
	return own
}
