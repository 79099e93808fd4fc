package tokenizer

import (
	"strings"
	"unicode"
)

// An addedToken stays whole wherever its text stands.
type addedToken struct {
	ID         int    `json:"id"`
	Content    string `json:"content"`
	SingleWord bool   `json:"single_word"`
	StripLeft  bool   `json:"lstrip"`
	StripRight bool   `json:"rstrip"`
	Normalized bool   `json:"normalized"`
	Special    bool   `json:"special"`
}

// addedTokens is a tree of their texts, byte by byte.
type addedTokens struct {
	token *addedToken
	next  map[byte]*addedTokens
}

func (a *addedTokens) add(text string, token addedToken) {
	for _, b := range []byte(text) {
		if a.next == nil {
			a.next = map[byte]*addedTokens{}
		}
		if a.next[b] == nil {
			a.next[b] = new(addedTokens)
		}
		a = a.next[b]
	}
	a.token = &token
}

// longest returns the longest token that text starts with, or nil.
func (a *addedTokens) longest(text string) (token *addedToken, length int) {
	for i := 0; i < len(text) && a.next[text[i]] != nil; i++ {
		a = a.next[text[i]]
		if a.token != nil {
			token, length = a.token, i+1
		}
	}
	return token, length
}

// split visits the added tokens of a text, and what is left between them.
func (a *addedTokens) split(text string, added func(id int), between func(string)) {
	for at := 0; at < len(text) && a.next != nil; {
		token, length := a.longest(text[at:])
		if token == nil {
			at++
			continue
		}
		before := text[:at]
		text, at = text[at+length:], 0
		if token.StripLeft {
			before = strings.TrimRightFunc(before, unicode.IsSpace)
		}
		if token.StripRight {
			text = strings.TrimLeftFunc(text, unicode.IsSpace)
		}
		if before != "" {
			between(before)
		}
		added(token.ID)
	}
	if text != "" {
		between(text)
	}
}
