package tokenizer

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// isolate makes a word of each character that is picked, and of each run between them.
func isolate(words []string, text string, pick func(rune) bool) []string {
	for text != "" {
		end := strings.IndexFunc(text, pick)
		if end < 0 {
			end = len(text)
		} else if end == 0 {
			_, end = utf8.DecodeRuneInString(text)
		}
		words, text = append(words, text[:end]), text[end:]
	}
	return words
}

func splitForBERT(words []string, text string, _ bool) []string {
	for field := range strings.FieldsSeq(text) {
		words = isolate(words, field, func(r rune) bool {
			return unicode.IsPunct(r) && isKnownToBERT(r) || wasPunctuation(r) || r < utf8.RuneSelf && unicode.IsSymbol(r)
		})
	}
	return words
}

func splitDigits(words []string, text string, _ bool) []string {
	return isolate(words, text, unicode.IsNumber)
}

// metaspace writes spaces as a mark, which starts a text where the scheme says, and with cut each word.
func metaspace(mark, scheme string, cut bool) splitter {
	return func(words []string, text string, isFirst bool) []string {
		text = strings.ReplaceAll(text, " ", mark)
		if (scheme == "always" || scheme == "first" && isFirst) && !strings.HasPrefix(text, mark) {
			text = mark + text
		}
		for cut {
			next := strings.Index(text[1:], mark) + 1
			cut = next > 0
			if cut {
				words, text = append(words, text[:next]), text[next:]
			}
		}
		return append(words, text)
	}
}

// The patterns of GPT-2, Llama 3 and Qwen end in the same look-ahead, which Go's linear-time
// expressions lack: a run of spaces leaves its last one to the word that follows.
const (
	trailingSpaces = `|\s+(?!\S)|\s+`
	gpt2Pattern    = `'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+` + trailingSpaces
	llama3Pattern  = `(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+` + trailingSpaces
)

// patternSyntax is the parts of a pattern that mean the same in Go as in the reference's engine, once \s is spelt out.
var (
	patternSyntax = regexp.MustCompile(`^(\\[srnt]|\\p\{[LNMPS][a-z]?\}|\[\^?|\(\?i?:|\{\d(,\d)?\}|[-\w '/|?*+)\]])*$`)
	patternClass  = regexp.MustCompile(`\[[^\]]*\]|\\s|\\p\{N\}`)
)

// splitByPattern makes a word of each match, and of what lies between matches.
func splitByPattern(pattern string) (splitter, error) {
	const spaces = `\t-\r\x{85}\p{Z}`
	// The reference knows the digits of Unicode 16, and Go does not.
	const numbers = `\p{N}\x{10D40}-\x{10D49}\x{116D0}-\x{116E3}\x{11BF0}-\x{11BF9}\x{16130}-\x{16139}\x{16D70}-\x{16D79}\x{1CCF0}-\x{1CCF9}\x{1E5F1}-\x{1E5FA}`
	body, leavesSpace := strings.CutSuffix(pattern, trailingSpaces)
	translated := patternClass.ReplaceAllStringFunc(body, func(class string) string {
		return "[" + strings.NewReplacer(`\s`, spaces, `\p{N}`, numbers).Replace(strings.Trim(class, "[]")) + "]"
	})
	if leavesSpace {
		translated += "|([" + spaces + "]+)"
	}
	expression, err := regexp.Compile(translated)
	if err != nil || !patternSyntax.MatchString(body) || expression.MatchString("") {
		return nil, fmt.Errorf("its pattern %.200q is not supported", pattern)
	}
	return func(words []string, text string, _ bool) []string {
		for text != "" {
			match := expression.FindStringSubmatchIndex(text)
			if match == nil {
				return append(words, text)
			}
			first, end := match[0], match[1]
			if _, last := utf8.DecodeLastRuneInString(text[:end]); leavesSpace && match[2] >= 0 && end < len(text) && end-last > first {
				end -= last
			}
			if first > 0 {
				words = append(words, text[:first])
			}
			words, text = append(words, text[first:end]), text[end:]
		}
		return words
	}, nil
}

// Byte-level vocabularies write each byte as a visible character: itself, or else the next free one from U+0100.
var byteCharacters = func() (characters [256]rune) {
	free := rune(len(characters))
	for b := range characters {
		characters[b] = rune(b)
		if b <= ' ' || !unicode.IsPrint(rune(b)) {
			characters[b], free = free, free+1
		}
	}
	return characters
}()

func spellBytes(words []string, text string, _ bool) []string {
	spelt := make([]byte, 0, 2*len(text))
	for _, b := range []byte(text) {
		spelt = utf8.AppendRune(spelt, byteCharacters[b])
	}
	return append(words, string(spelt))
}

// byteLevelText undoes spellBytes.
func byteLevelText(piece string) string {
	text := make([]byte, 0, len(piece))
	for _, r := range piece {
		b := int(r)
		if b >= len(byteCharacters) {
			b = slices.Index(byteCharacters[:], r)
			if b < 0 {
				return piece
			}
		}
		text = append(text, byte(b))
	}
	return string(text)
}
