package tokenize

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/packmul/packmul/models/internal/folder"
)

// namedTokens are the usual ones, in the order in which transformers numbers any that are new.
var namedTokens = []string{"bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"}

// A tokenList is the added tokens of a folder, from all the files that may name one.
type tokenList struct {
	*description
	places map[string]int // in Added
	nextID int
}

// put adds a token, or changes the one with its text. An ID of −1 is none yet.
func (l *tokenList) put(token addedToken) {
	place, isThere := l.places[token.Content]
	switch {
	case isThere:
		token.ID = l.Added[place].ID
		l.Added[place] = token
		return
	case l.vocabulary.id(token.Content) >= 0:
		token.ID = int(l.vocabulary.id(token.Content))
	case token.ID < 0:
		token.ID = l.nextID
	}
	l.places[token.Content] = len(l.Added)
	l.Added = append(l.Added, token)
	l.nextID = max(l.nextID, token.ID+1)
}

// require returns the id of a special token, which it adds if it is new.
func (l *tokenList) require(token addedToken, isNamed bool) int {
	if _, isThere := l.places[token.Content]; !isThere {
		token.ID, token.Special = -1, true
		l.put(token)
	}
	there := &l.Added[l.places[token.Content]]
	there.Special = there.Special || isNamed
	return there.ID
}

// gatherTokens gives d the added tokens that transformers would give it.
func (c *config) gatherTokens(f *folder.Folder, d *description, cl class) error {
	listed, err := c.listedTokens(f, d, cl)
	if err != nil {
		return err
	}
	d.Added = nil
	l := &tokenList{description: d, places: map[string]int{}, nextID: len(d.vocabulary.pieces)}
	for _, token := range listed {
		l.put(token)
	}
	for _, name := range slices.Concat(namedTokens, c.Keys()) {
		token := addedToken{Content: cl.tokens[name]}
		if written := c.Raw(name); written != nil {
			token = addedToken{}
			_ = json.Unmarshal(written, &token) // a switch, such as add_bos_token, leaves it empty
		}
		if strings.HasSuffix(name, "_token") && token.Content != "" {
			c.named[name] = l.require(token, true)
		}
	}
	for _, token := range c.extraTokens() {
		l.require(token, false)
	}
	return nil
}

// listedTokens returns those that come with an id. A later one replaces an earlier one of the same text.
func (c *config) listedTokens(f *folder.Folder, d *description, cl class) (listed []addedToken, err error) {
	if c.Added == nil {
		var older map[string]int
		if f.Has(folder.AddedTokens) {
			err = folder.Read(f, folder.AddedTokens, &older)
		}
		for _, content := range slices.Sorted(maps.Keys(older)) {
			isSpecial := slices.ContainsFunc(c.specialTexts(), func(token addedToken) bool {
				return token.Content == content
			})
			listed = append(listed, addedToken{
				ID:         older[content],
				Content:    content,
				Special:    isSpecial,
				Normalized: !isSpecial,
			})
		}
		return append(listed, d.Added...), err
	}
	if cl.rebuild == nil {
		listed = d.Added
	}
	for _, id := range slices.Sorted(maps.Keys(c.Added)) {
		token := c.Added[id]
		token.ID = id
		listed = append(listed, token)
	}
	return listed, nil
}

func (c *config) specialTexts() []addedToken {
	tokens := c.extraTokens()
	for _, name := range namedTokens {
		var token addedToken
		if json.Unmarshal(c.Raw(name), &token) == nil {
			tokens = append(tokens, token)
		}
	}
	return tokens
}

// extraTokens reads a list, or an object of named tokens, under its new name or its old one.
func (c *config) extraTokens() (tokens []addedToken) {
	for _, key := range []string{"extra_special_tokens", "additional_special_tokens"} {
		var list []addedToken
		var byName map[string]addedToken
		if json.Unmarshal(c.Raw(key), &list) != nil && json.Unmarshal(c.Raw(key), &byName) == nil {
			for _, name := range slices.Sorted(maps.Keys(byName)) {
				list = append(list, byName[name])
			}
		}
		tokens = append(tokens, list...)
	}
	return slices.DeleteFunc(tokens, func(token addedToken) bool { return token.Content == "" })
}
