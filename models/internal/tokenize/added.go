package tokenize

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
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

// UnmarshalJSON also reads a token that is only its text, which is then special.
func (a *addedToken) UnmarshalJSON(text []byte) error {
	type fields addedToken
	if text[0] == '"' {
		*a = addedToken{Special: true}
		return json.Unmarshal(text, &a.Content)
	}
	var given struct {
		fields
		Normalized *bool `json:"normalized"`
	}
	err := json.Unmarshal(text, &given)
	*a = addedToken(given.fields)
	a.Normalized = or(given.Normalized, !a.Special)
	return err
}

// addedTokens finds some of them in a text.
type addedTokens struct {
	tokens     []addedToken
	texts      *trie
	stripsLeft bool // whether any does
}

// indexAdded comes after the normalizers and the added tokens are all there.
func (t *Tokenizer) indexAdded() {
	keys := map[*addedTokens][]trieKey{}
	for _, id := range slices.Sorted(maps.Keys(t.added)) {
		token, set := t.added[id], &t.raw
		if token.Normalized {
			set, token.Content = &t.normalized, t.normalize(token.Content)
		}
		keys[set] = append(keys[set], trieKey{token.Content, int32(len(set.tokens))})
		set.tokens = append(set.tokens, token)
		set.stripsLeft = set.stripsLeft || token.StripLeft
	}
	t.raw.texts, t.normalized.texts = newTrie(keys[&t.raw]), newTrie(keys[&t.normalized])
}

// A veto reports whether an added token must stay text, where it stands so many bytes before the end of a text.
type veto func(token *addedToken, left int) bool

// cut finds a text's first added token, and returns it with what comes before and after. token is nil if there is none.
func (a *addedTokens) cut(text string, staysText veto) (before string, token *addedToken, after string) {
	var room [4]match
	matches := room[:0]
	for at := 0; at < len(text) && len(a.tokens) > 0; at++ {
		if a.texts.roots[text[at]] == 0 {
			continue
		}
		matches, _ = a.texts.prefixes(matches[:0], text[at:])
		if len(matches) == 0 {
			continue
		}
		longest := matches[len(matches)-1]
		before, token, after = text[:at], &a.tokens[longest.value], text[at+int(longest.length):]
		if token.SingleWord && touchesWord(before, after) || staysText(token, len(text)-at) {
			at += int(longest.length) - 1
			continue
		}
		if token.StripLeft {
			before = strings.TrimRightFunc(before, unicode.IsSpace)
		}
		if token.StripRight {
			after = strings.TrimLeftFunc(after, unicode.IsSpace)
		}
		return before, token, after
	}
	return text, nil, ""
}

func touchesWord(before, after string) bool {
	last, _ := utf8.DecodeLastRuneInString(before)
	next, _ := utf8.DecodeRuneInString(after)
	return isWordCharacter(last) || isWordCharacter(next)
}

func isWordCharacter(r rune) bool {
	return unicode.In(r, unicode.L, unicode.M, unicode.Nd, unicode.Nl,
		unicode.Pc, unicode.Other_Alphabetic, unicode.Join_Control)
}
