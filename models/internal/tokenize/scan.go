package tokenize

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// A scanner reads the large parts of a tokenizer.json, which encoding/json takes several times as long over. It
// keeps the first error.
type scanner struct {
	text string
	at   int
	err  error
}

func (s *scanner) fail(wanted string) {
	if s.err == nil {
		s.err = fmt.Errorf("%s was expected at byte %d", wanted, s.at)
		if s.at >= len(s.text) {
			s.err = errors.New("it ends too early; download it again")
		}
	}
	s.at = len(s.text)
}

// peek returns the next byte that is no space, or 0 at the end.
func (s *scanner) peek() byte {
	for ; s.at < len(s.text); s.at++ {
		if c := s.text[s.at]; c != ' ' && c != '\n' && c != '\t' && c != '\r' {
			return c
		}
	}
	return 0
}

func (s *scanner) accept(c byte) bool {
	if s.peek() != c {
		return false
	}
	s.at++
	return true
}

func (s *scanner) expect(c byte) {
	if !s.accept(c) {
		s.fail(strconv.QuoteRune(rune(c)))
	}
}

// each reads a list between two brackets.
func (s *scanner) each(opening, closing byte, read func()) {
	s.expect(opening)
	if s.accept(closing) {
		return
	}
	for read(); s.accept(','); {
		read()
	}
	s.expect(closing)
}

func (s *scanner) eachMember(read func(key string)) {
	s.each('{', '}', func() {
		key := s.string()
		s.expect(':')
		read(key)
	})
}

// string returns part of the text, unless the string has escapes.
func (s *scanner) string() string {
	s.expect('"')
	first, escapes := s.at, false
	for ; s.at < len(s.text) && s.text[s.at] != '"'; s.at++ {
		if s.text[s.at] == '\\' {
			escapes = true
			s.at++
		}
	}
	if s.at >= len(s.text) {
		s.fail("the end of a string")
		return ""
	}
	s.at++
	value := s.text[first : s.at-1]
	if escapes {
		return s.unescape(s.text[first-1 : s.at])
	}
	return value
}

func (s *scanner) unescape(quoted string) (value string) {
	if json.Unmarshal([]byte(quoted), &value) != nil {
		s.fail("a valid escape")
	}
	return value
}

func (s *scanner) number() float64 {
	s.peek()
	first := s.at
	for s.at < len(s.text) && (s.text[s.at]-'0' <= 9 || strings.IndexByte("+-.eE", s.text[s.at]) >= 0) {
		s.at++
	}
	value, err := strconv.ParseFloat(s.text[first:s.at], 64)
	if err != nil {
		s.fail("a number")
	}
	return value
}

// raw returns any value, by way of encoding/json.
func (s *scanner) raw() (value json.RawMessage) {
	decoder := json.NewDecoder(strings.NewReader(s.text[s.at:]))
	if decoder.Decode(&value) != nil {
		s.fail("a whole value")
		return json.RawMessage("null")
	}
	s.at += int(decoder.InputOffset())
	return value
}
