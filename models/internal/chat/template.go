// Package chat turns messages into a prompt's tokens, and an answer's tokens into text.
package chat

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/packmul/packmul/models/internal/budget"
	"github.com/packmul/packmul/models/internal/folder"
	"github.com/packmul/packmul/models/internal/jinja"
	"github.com/packmul/packmul/models/internal/tokenize"
	"github.com/packmul/packmul/weights"
)

// A Template turns conversations into prompts. It is safe for concurrent use.
type Template struct {
	words    *tokenize.Tokenizer
	compiled func() (*compiled, error)
	forTools func() (*compiled, error) // nil unless the model has a second template for them
}

type compiled struct {
	*jinja.Template
	// vocabulary has the template's source, and what it writes for a sample conversation.
	vocabulary string
	variables  map[string]jinja.Value
	support    func() toolSupport
}

// FromFolder reads a model's template now, and parses it when it is first used.
// So a model with a bad one can still continue texts.
func FromFolder(f *folder.Folder, words *tokenize.Tokenizer) *Template {
	source, err := readSource(f)
	t := newTemplate(source, err, words)
	if source, err := readNamed(f, "tool_use", folder.ToolsTemplate); source != "" || err != nil {
		t.forTools = newTemplate(source, err, words).compiled
	}
	return t
}

// FromGGUF is FromFolder for a GGUF file.
func FromGGUF(file *weights.File, words *tokenize.Tokenizer) *Template {
	keys := &folder.Keys{File: file}
	source := folder.Key(keys, "tokenizer.chat_template", "")
	t := newTemplate(source, keys.Err, words)
	if source := folder.Key(keys, "tokenizer.chat_template.tool_use", ""); source != "" {
		t.forTools = newTemplate(source, keys.Err, words).compiled
	}
	return t
}

// IsIn reports whether a folder has a chat template.
func IsIn(f *folder.Folder) bool {
	source, err := readSource(f)
	return source != "" || err != nil
}

func readSource(f *folder.Folder) (string, error) {
	return readNamed(f, defaultName, folder.DefaultTemplate, folder.ChatTemplate)
}

const defaultName = "default"

// readNamed reads the first of some files, or else the template of a name in the tokenizer's settings.
func readNamed(f *folder.Folder, name string, files ...string) (string, error) {
	for _, file := range files {
		if f.Has(file) {
			return f.Text(file)
		}
	}
	config := f.Settings(folder.TokenizerConfig)
	var named []struct{ Name, Template string }
	if json.Unmarshal(config.Raw("chat_template"), &named) != nil && name == defaultName {
		return folder.Get(config, "chat_template", ""), config.Err()
	}
	for _, one := range named {
		if one.Name == name {
			return one.Template, nil
		}
	}
	return "", nil
}

var errNoTemplate = errors.New("the model has no chat template, so it cannot take Messages; " +
	"give it a Prompt, or use a model that was tuned for chat")

func newTemplate(source string, readErr error, words *tokenize.Tokenizer) *Template {
	return &Template{words: words, compiled: sync.OnceValues(func() (*compiled, error) {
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
	c.support = sync.OnceValue(c.probe)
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
		work := budget.New(context.Background())
		text, _ := c.render(work, Conversation{Messages: sample}, wholeSupport) // it may refuse a role
		c.vocabulary += text.String
	}
	if strings.Contains(source, "<|/tool|>") { // packmul writes these for it
		c.vocabulary += openPhiCall + closePhiCall + "<|" + phiResultRole + "|>"
	}
	return c, nil
}

// A Prompt is a conversation's tokens.
type Prompt struct {
	IDs []int
	// Settled counts the tokens up to the end of the last message. The others are the same in every such prompt.
	Settled int
	Layout  Layout // of its answer
}

// Prompt returns at most so many of a conversation's tokens. None of the caller's text becomes a control token.
func (t *Template) Prompt(
	ctx context.Context, conversation Conversation, limit int, work *budget.Budget,
) (p Prompt, err error) {
	c, support, err := t.choose(conversation)
	if err != nil {
		return p, err
	}
	text, err := c.render(work, conversation, support)
	if err != nil {
		return p, err
	}
	p.Layout = Layout{tools: conversation.Tools, spell: t.words.Spelling, KeepsSpace: conversation.Continues}
	if len(conversation.Tools) > 0 {
		p.Layout.form = support.form
	}
	if conversation.Continues {
		p.Layout.Begun, err = cutAtContinuation(&text, conversation)
	} else {
		openTurn(&text)
		p.Layout.findReasoning(c.vocabulary, afterCaller(text))
	}
	if err != nil {
		return p, err
	}
	p.IDs, p.Settled, err = t.encode(ctx, c, text, limit)
	return p, err
}

func (t *Template) encode(ctx context.Context, c *compiled, text jinja.Text, limit int) ([]int, int, error) {
	chat := tokenize.Chat{Text: text.String, Writes: func(token string) bool { return c.writes(&text, token) }}
	for _, span := range text.Caller {
		chat.Caller = append(chat.Caller, tokenize.Span(span))
	}
	return t.words.EncodeChat(ctx, chat, limit)
}

func (t *Template) choose(conversation Conversation) (c *compiled, s toolSupport, err error) {
	chosen := t.compiled
	if len(conversation.Tools) > 0 && t.forTools != nil {
		chosen = t.forTools
	}
	c, err = chosen()
	err = cmp.Or(conversation.check(), err)
	if err != nil || !conversation.usesTools() {
		return c, wholeSupport, err
	}
	s = c.support()
	if s.form == noCalls && len(conversation.Tools) > 0 {
		return nil, s, errUnknownForm
	}
	return c, s, nil
}

// afterCaller returns what the template has written since the last of the caller's text.
func afterCaller(text jinja.Text) string {
	if len(text.Caller) == 0 {
		return text.String
	}
	return text.String[text.Caller[len(text.Caller)-1].End:]
}

// continuationMark follows a message that is to be continued. Its last space shows whether the template trims.
const continuationMark = "⟪continuation⟫ "

// cutAtContinuation ends a text where its last message does, and returns that message as it then stands.
func cutAtContinuation(text *jinja.Text, conversation Conversation) (string, error) {
	content := conversation.Messages[len(conversation.Messages)-1].Content
	end := strings.LastIndex(text.String, strings.TrimSpace(continuationMark))
	if end < 0 {
		return "", errors.New("the model's chat template does not write the last message, so that cannot be continued")
	}
	if !strings.HasPrefix(text.String[end:], continuationMark) {
		end = len(strings.TrimRightFunc(text.String[:end], unicode.IsSpace))
		content = strings.TrimRightFunc(content, unicode.IsSpace)
	}
	text.String = text.String[:end]
	text.Caller = slices.DeleteFunc(text.Caller, func(s jinja.Span) bool { return s.Start >= end })
	if last := len(text.Caller) - 1; last >= 0 {
		text.Caller[last].End = min(text.Caller[last].End, end)
	}
	return content, nil
}

func (c *compiled) writes(text *jinja.Text, token string) bool {
	for piece, isCallers := range text.Pieces() {
		if !isCallers && strings.Contains(piece, token) {
			return true
		}
	}
	return strings.Contains(c.vocabulary, token)
}

func (c *compiled) render(work *budget.Budget, conversation Conversation, support toolSupport) (jinja.Text, error) {
	variables, err := c.variablesFor(conversation, support, &converter{work: work})
	if err != nil {
		return jinja.Text{}, err
	}
	defer work.Lend(conversation.allowance())()
	text, err := c.Render(work, variables)
	if err != nil {
		return text, conversation.blame(fmt.Errorf("the model's chat template failed: %w", err))
	}
	return text, nil
}

type variables = map[string]jinja.Value

func (c *compiled) variablesFor(conversation Conversation, support toolSupport, convert *converter) (variables, error) {
	variables := maps.Clone(c.variables)
	for name, value := range conversation.Variables {
		variables[name] = convert.json(fmt.Sprintf("the variable %.40q", name), value)
	}
	var turns, tools []jinja.Value
	for _, tool := range conversation.Tools {
		tools = append(tools, convert.tool(tool))
	}
	if convert.err != nil {
		return nil, convert.err
	}
	messages := conversation.turns(support)
	if last := &messages[len(messages)-1]; conversation.Continues {
		last.text = join(last.text, jinja.Own(continuationMark))
		variables["add_generation_prompt"] = jinja.Bool(false)
	}
	toolNames := map[string]string{}
	for _, message := range messages {
		turns = append(turns, convert.message(message, toolNames))
	}
	variables["messages"] = jinja.NewList(turns...)
	if len(tools) > 0 {
		variables["tools"] = jinja.NewList(tools...)
	}
	return variables, convert.err
}
