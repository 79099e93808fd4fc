package decoder

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/ardanlabs/jinja"

	"github.com/packmul/packmul/internal/settings"
	"github.com/packmul/packmul/models/internal/transformer"
	"github.com/packmul/packmul/models/tokenizer"
	"github.com/packmul/packmul/weights"
)

// maxChatBytes bounds all the messages of a request.
const maxChatBytes = 16 << 20

// A template turns messages into a prompt.
type template struct {
	*boundedTemplate
	variables map[string]jinja.Value
	// starts has every start of a special token's text, and says whether that is all of it.
	starts map[string]bool
}

// templateOf reads a model's template now, and compiles it when it is first used. A model with a bad one can still continue texts.
func templateOf(c *transformer.Checkpoint, words *tokenizer.Tokenizer) func() (*template, error) {
	source, variables, err := readTemplate(c, words)
	return sync.OnceValues(func() (*template, error) {
		if err != nil {
			return nil, err
		}
		if source == "" {
			return nil, errors.New("the model has no chat template, so it cannot take Messages; give it a Prompt, or use a model that was tuned for chat")
		}
		compiled, err := compileBounded(source)
		if err != nil {
			return nil, fmt.Errorf("the model's chat template cannot be read: %w", err)
		}
		return &template{compiled, variables, specialStarts(words)}, nil
	})
}

func readTemplate(c *transformer.Checkpoint, words *tokenizer.Tokenizer) (source string, variables map[string]jinja.Value, err error) {
	variables = map[string]jinja.Value{"add_generation_prompt": jinja.NewBool(true), "tools": jinja.None(), "documents": jinja.None()}
	if words.Begin() >= 0 {
		variables["bos_token"] = jinja.NewString(words.Token(words.Begin()))
	}
	if len(words.Ends()) > 0 {
		variables["eos_token"] = jinja.NewString(words.Token(words.Ends()[0]))
	}
	if c.IsGGUF {
		source, _ = weights.Metadata[string](c.File, "tokenizer.chat_template") // it may have none
		return source, variables, nil
	}
	var members map[string]json.RawMessage
	if err := settings.ReadOptional(c.Path, "tokenizer_config.json", &members); err != nil {
		return "", nil, err
	}
	for name, value := range members {
		var token struct{ Content string }
		isToken := strings.HasSuffix(name, "_token") && (json.Unmarshal(value, &token.Content) == nil || json.Unmarshal(value, &token) == nil)
		if isToken && token.Content != "" {
			variables[name] = jinja.NewString(token.Content)
		}
	}
	source, err = settings.ReadText(filepath.Join(c.Path, "chat_template.jinja"))
	if !errors.Is(err, fs.ErrNotExist) {
		return source, variables, err
	}
	var named []struct{ Name, Template string }
	if json.Unmarshal(members["chat_template"], &source) != nil && json.Unmarshal(members["chat_template"], &named) == nil {
		for _, one := range named {
			if one.Name == "default" {
				source = one.Template
			}
		}
	}
	return source, variables, nil
}

func specialStarts(words *tokenizer.Tokenizer) map[string]bool {
	starts := map[string]bool{}
	for id := range words.Size() {
		if !words.IsSpecial(id) {
			continue
		}
		text := words.Token(id)
		for end := 1; end <= len(text); end++ {
			starts[text[:end]] = starts[text[:end]] || end == len(text)
		}
	}
	return starts
}

// A template may put a role inside a control token.
var plainRole = regexp.MustCompile(`^[\w-]{1,64}$`)

func (m *Model) chatPrompt(ctx context.Context, messages []Message, limit int) ([]int, error) {
	t, err := m.template()
	if err != nil {
		return nil, err
	}
	bytes := 0
	for i, message := range messages {
		if !plainRole.MatchString(message.Role) {
			return nil, fmt.Errorf(`the role of message %d is %.40q, and it must be a word such as "system", "user" or "assistant"`, i, message.Role)
		}
		bytes += len(message.Role) + len(message.Content)
	}
	if bytes > maxChatBytes || len(messages) > limit {
		return nil, fmt.Errorf("%w: its messages are past the limit of %d bytes, or do not fit the context of %d tokens", ErrTooLong, maxChatBytes, limit-1)
	}
	escape, err := unusedRune(messages)
	if err != nil {
		return nil, err
	}
	list := make([]jinja.Value, len(messages))
	for i, message := range messages {
		list[i] = jinja.NewDict()
		list[i].AsDict().Set("role", jinja.NewString(message.Role))
		list[i].AsDict().Set("content", jinja.NewString(t.defuse(message.Content, escape)))
	}
	variables := maps.Clone(t.variables)
	variables["messages"] = jinja.NewList(list)
	text, err := t.render(ctx, variables, bytes)
	if err != nil {
		return nil, fmt.Errorf("the model's chat template failed: %w", err)
	}
	return m.tokenizer.Encode(text, &tokenizer.Options{Bare: true, Escape: escape, MaxTokens: limit})
}

// unusedRune returns one of the code points that Unicode keeps for programs' own use.
func unusedRune(messages []Message) (rune, error) {
	const first, count = 0xFDD0, 32
	var isUsed [count]bool
	for _, message := range messages {
		for _, r := range message.Content {
			if r >= first && r < first+count {
				isUsed[r-first] = true
			}
		}
	}
	for i, used := range isUsed {
		if !used {
			return first + rune(i), nil
		}
	}
	return 0, errors.New("the messages have every noncharacter from U+FDD0 to U+FDEF; remove one")
}

// defuse puts an escape inside each special token of a message, and inside any start of one that ends it.
func (t *template) defuse(content string, escape rune) string {
	var defused strings.Builder
	end := len(strings.TrimRightFunc(content, unicode.IsSpace)) // templates trim
	copied := 0
	for at := range content {
		for length := 1; at+length <= len(content); length++ {
			isWhole, isStart := t.starts[content[at:at+length]]
			if !isStart {
				break
			}
			if isWhole || at+length == end {
				_, size := utf8.DecodeRuneInString(content[at:])
				defused.WriteString(content[copied:at+size] + string(escape))
				copied = at + size
				break
			}
		}
	}
	return defused.String() + content[copied:]
}
