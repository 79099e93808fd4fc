// Package chat turns messages into a prompt's tokens, and an answer's tokens into text.
package chat

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/packmul/packmul/models/internal/folder"
	"github.com/packmul/packmul/models/internal/jinja"
	"github.com/packmul/packmul/models/internal/tokenize"
	"github.com/packmul/packmul/weights"
)

// A Template turns conversations into prompts. It is safe for concurrent use.
type Template struct {
	words    *tokenize.Tokenizer
	compiled func() (*compiled, error)
}

type compiled struct {
	*jinja.Template
	// vocabulary has the template's source, and what it writes for a sample conversation.
	vocabulary string
	variables  map[string]jinja.Value
}

// FromFolder reads a model's template now, and parses it when it is first used.
// So a model with a bad one can still continue texts.
func FromFolder(f *folder.Folder, words *tokenize.Tokenizer) *Template {
	source, err := readSource(f)
	return newTemplate(source, err, words)
}

// FromGGUF is FromFolder for a GGUF file.
func FromGGUF(file *weights.File, words *tokenize.Tokenizer) *Template {
	keys := &folder.Keys{File: file}
	source := folder.Key(keys, "tokenizer.chat_template", "")
	return newTemplate(source, keys.Err, words)
}

// IsIn reports whether a folder has a chat template.
func IsIn(f *folder.Folder) bool {
	source, err := readSource(f)
	return source != "" || err != nil
}

func readSource(f *folder.Folder) (string, error) {
	for _, name := range []string{folder.DefaultTemplate, folder.ChatTemplate} {
		if f.Has(name) {
			return f.Text(name)
		}
	}
	config := f.Settings(folder.TokenizerConfig)
	var named []struct{ Name, Template string }
	if json.Unmarshal(config.Raw("chat_template"), &named) != nil {
		return folder.Get(config, "chat_template", ""), config.Err()
	}
	for _, one := range named {
		if one.Name == "default" {
			return one.Template, nil
		}
	}
	return "", nil
}

var errNoTemplate = errors.New("the model has no chat template, so it cannot take Messages; " +
	"give it a Prompt, or use a model that was tuned for chat")

func newTemplate(source string, readErr error, words *tokenize.Tokenizer) *Template {
	return &Template{words, sync.OnceValues(func() (*compiled, error) {
		switch {
		case readErr != nil:
			return nil, readErr
		case source == "":
			return nil, errNoTemplate
		}
		return compile(source, words)
	})}
}

func compile(source string, words *tokenize.Tokenizer) (*compiled, error) {
	parsed, err := jinja.Parse(source)
	if err != nil {
		return nil, fmt.Errorf("the model's chat template cannot be read: %w", err)
	}
	c := &compiled{Template: parsed, vocabulary: source}
	c.variables = map[string]jinja.Value{
		"add_generation_prompt": jinja.Bool(true), "tools": jinja.None{}, "documents": jinja.None{},
	}
	for name, text := range words.NamedTokens() {
		c.variables[name] = jinja.Own(text)
	}
	// A template may put a control token together from a role, and only for a role that the chat has.
	for _, roles := range [][]string{{"system", "user", "assistant", "user"}, {"user", "assistant", "tool"}} {
		var sample []Message
		for _, role := range roles {
			sample = append(sample, Message{Role: role, Content: "a"})
		}
		text, _ := c.render(context.Background(), Conversation{Messages: sample}) // it may refuse a role
		c.vocabulary += text.String
	}
	return c, nil
}

// A Message is one turn of a conversation.
type Message struct{ Role, Content string }

// A Conversation is what a caller gives a template.
type Conversation struct{ Messages []Message }

// A Prompt is a conversation's tokens.
type Prompt struct {
	IDs []int
	// Settled counts the tokens up to the end of the last message. The others are the same in every such prompt.
	Settled int
}

// Prompt returns at most so many of a conversation's tokens. None of the caller's text becomes a control token.
func (t *Template) Prompt(ctx context.Context, conversation Conversation, limit int) (p Prompt, err error) {
	c, err := t.compiled()
	if err != nil {
		return p, err
	}
	text, err := c.render(ctx, conversation)
	if err != nil {
		return p, err
	}
	chat := tokenize.Chat{Text: text.String, Writes: func(token string) bool { return c.writes(&text, token) }}
	for _, span := range text.Caller {
		chat.Caller = append(chat.Caller, tokenize.Span(span))
	}
	p.IDs, p.Settled, err = t.words.EncodeChat(ctx, chat, limit)
	return p, err
}

func (c *compiled) writes(text *jinja.Text, token string) bool {
	for piece, isCallers := range text.Pieces() {
		if !isCallers && strings.Contains(piece, token) {
			return true
		}
	}
	return strings.Contains(c.vocabulary, token)
}

func (c *compiled) render(ctx context.Context, conversation Conversation) (jinja.Text, error) {
	var messages []jinja.Value
	for _, message := range conversation.Messages {
		messages = append(messages, message.value())
	}
	variables := maps.Clone(c.variables)
	variables["messages"] = jinja.NewList(messages...)
	text, err := c.Render(ctx, variables)
	if err != nil {
		return text, fmt.Errorf("the model's chat template failed: %w", err)
	}
	return text, nil
}

// usualRoles count as the template's own words, so it may make them part of a control token.
var usualRoles = []string{
	"system", "developer", "user", "assistant", "model", "tool", "function", "ipython", "observation",
}

func (m Message) value() jinja.Value {
	role := jinja.FromCaller(m.Role)
	if slices.Contains(usualRoles, m.Role) {
		role = jinja.Own(m.Role)
	}
	dict := jinja.NewDict()
	dict.Set(jinja.Own("role"), role)
	dict.Set(jinja.Own("content"), jinja.FromCaller(m.Content))
	return dict
}
