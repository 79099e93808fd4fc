package chat

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/packmul/packmul/models/internal/budget"
	"github.com/packmul/packmul/models/internal/folder"
	"github.com/packmul/packmul/models/internal/tokenize"
)

// A Judge puts texts into the template of a language model that scores them. It is safe for concurrent use.
type Judge struct {
	template    *Template
	variables   map[string]json.RawMessage
	instruction string
}

var errDropsPair = errors.New(`the model's chat template leaves out a message whose role is "query" or "document", ` +
	"so it cannot rerank; use a folder that sentence-transformers has saved as a CrossEncoder")

// NewJudge returns one that gives the template some variables, and an instruction unless that is empty.
func NewJudge(t *Template, variables map[string]json.RawMessage, instruction string) (*Judge, error) {
	j := &Judge{template: t, instruction: instruction}
	j.variables = map[string]json.RawMessage{"add_generation_prompt": json.RawMessage("false")}
	maps.Copy(j.variables, variables)
	c, err := t.compiled()
	if err != nil {
		return nil, err
	}
	sample := j.conversation("probe_query", "probe_document")
	text, err := c.render(budget.New(context.Background()), sample, wholeSupport)
	showsBoth := strings.Contains(text.String, "probe_query") && strings.Contains(text.String, "probe_document")
	if err == nil && !showsBoth {
		err = errDropsPair
	}
	return j, err
}

// NamesPairs reports whether a folder's template was written for a query and a document.
func NamesPairs(f *folder.Folder) bool {
	source, _ := readSource(f) // one that cannot be read names nothing
	names := func(role string) bool {
		return strings.Contains(source, `"`+role+`"`) || strings.Contains(source, "'"+role+"'")
	}
	return names("query") && names("document")
}

func (j *Judge) conversation(texts ...string) Conversation {
	c := Conversation{Variables: j.variables}
	if j.instruction != "" {
		c.Messages = append(c.Messages, Message{Role: "system", Content: j.instruction})
	}
	roles := []string{"query", "document"}
	if len(texts) == 1 {
		roles = []string{"user"}
	}
	for i, text := range texts {
		c.Messages = append(c.Messages, Message{Role: roles[i], Content: text})
	}
	return c
}

func (j *Judge) encode(ctx context.Context, limit int, texts ...string) ([]int, error) {
	c, _ := j.template.compiled() // NewJudge has seen it succeed
	text, err := c.render(budget.New(ctx), j.conversation(texts...), wholeSupport)
	if err != nil {
		return nil, err
	}
	ids, _, err := j.template.encode(ctx, c, text, limit)
	return ids, err
}

// Tokens returns at most so many tokens for one text, or for a query and a document. Where it must cut,
// it keeps the template's own ending, since the model answers after that.
func (j *Judge) Tokens(ctx context.Context, limit int, texts ...string) (ids []int, isCut bool, err error) {
	ids, err = j.encode(ctx, limit+1, texts...)
	if err != nil || len(ids) <= limit {
		return ids, false, err
	}
	ending, err := j.ending(ctx, len(texts))
	ending = ending[max(0, len(ending)-limit):]
	return append(ids[:limit-len(ending)], ending...), true, err
}

// ending returns the last tokens that are the same whatever the texts are.
func (j *Judge) ending(ctx context.Context, texts int) ([]int, error) {
	const longest = 1 << 16
	one, oneErr := j.encode(ctx, longest, slices.Repeat([]string{"a"}, texts)...)
	other, otherErr := j.encode(ctx, longest, slices.Repeat([]string{"1 2"}, texts)...)
	same := 0
	for same < min(len(one), len(other)) && one[len(one)-1-same] == other[len(other)-1-same] {
		same++
	}
	return one[len(one)-same:], errors.Join(oneErr, otherErr)
}

// Shorten drops the part of a text that lies far past so many tokens, and so can never be read.
func (j *Judge) Shorten(text string, limit int) string {
	enough := &tokenize.Options{Bare: true, MaxTokens: 2*limit + 512}
	for length := 16 * enough.MaxTokens; length < len(text); length *= 4 {
		start := strings.ToValidUTF8(text[:length], "")
		// A template may trim it. An error comes again when it is read.
		encoded, _ := j.template.words.EncodeOne(context.Background(), strings.TrimSpace(start), enough)
		if encoded.IsCut {
			return start
		}
	}
	return text
}

// Cut returns the text of a text's first so many tokens, or with 0 all of it.
func (j *Judge) Cut(ctx context.Context, text string, tokens int) string {
	if tokens <= 0 || tokens >= len(text) {
		return text
	}
	text = j.Shorten(text, tokens)
	located, _ := j.template.words.Locate(ctx, text, nil) // an error comes again when it is read
	if len(located.Spans) <= tokens {
		return text
	}
	return text[:located.Spans[tokens].Start]
}
