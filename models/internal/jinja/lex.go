package jinja

import (
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

type tokenKind uint8

const (
	endOfSource   tokenKind = iota
	dataToken               // text outside any tag
	openOutput              // {{
	openStatement           // {%
	closeTag
	nameToken
	stringToken
	integerToken
	floatToken
	operatorToken
)

type token struct {
	kind tokenKind
	text string
	line int
}

type lexer struct {
	source string
	at     int
	line   int
	tokens []token
}

var (
	tagStart = regexp.MustCompile(`\{[{%#][-+]?`)
	rawStart = regexp.MustCompile(`^\s*raw\s*-?%\}`)
	rawEnd   = regexp.MustCompile(`(\{%[-+]?)\s*endraw\s*([-+]?%\})`)

	floatLiteral   = regexp.MustCompile(`(?i)^(\d+_)*\d+((\.(\d+_)*\d+)?e[+\-]?(\d+_)*\d+|\.(\d+_)*\d+)`)
	integerLiteral = regexp.MustCompile(`(?i)^(0b(_?[01])+|0o(_?[0-7])+|0x(_?[\da-f])+|[1-9](_?\d)*|0(_?0)*)`)
)

// isSpace is Python's str.isspace.
func isSpace(r rune) bool { return unicode.IsSpace(r) || r >= 0x1c && r <= 0x1f }

func lex(source string) []token {
	l := &lexer{source: source, line: 1}
	for {
		found := tagStart.FindStringIndex(l.rest())
		if found == nil {
			l.take(dataToken, len(l.rest()))
			return append(l.tokens, token{kind: endOfSource, line: l.line})
		}
		opening := l.rest()[found[0]:found[1]]
		l.takeData(found[0], opening)
		l.skip(len(opening))
		switch {
		case opening[1] == '#':
			l.skipComment()
		case opening[1] == '{':
			l.lexTag(openOutput, "-}}", "}}")
		case rawStart.MatchString(l.rest()):
			l.lexRaw()
		default:
			l.lexTag(openStatement, "+%}", "-%}", "%}")
		}
	}
}

func (l *lexer) rest() string { return l.source[l.at:] }

func (l *lexer) skip(bytes int) {
	l.line += strings.Count(l.rest()[:bytes], "\n")
	l.at += bytes
}

func (l *lexer) skipSpace() { l.skip(len(l.rest()) - len(strings.TrimLeftFunc(l.rest(), isSpace))) }

func (l *lexer) emit(kind tokenKind, text string) {
	l.tokens = append(l.tokens, token{kind, text, l.line})
}

func (l *lexer) take(kind tokenKind, bytes int) {
	l.emit(kind, l.rest()[:bytes])
	l.skip(bytes)
}

// takeData takes the text before a tag, less the white space that the tag's opening removes.
func (l *lexer) takeData(bytes int, opening string) {
	data := l.rest()[:bytes]
	lineStart := strings.LastIndex(data, "\n") + 1
	startsLine := lineStart > 0 || l.at == 0 || l.source[l.at-1] == '\n'
	switch {
	case strings.HasSuffix(opening, "-"):
		data = strings.TrimRightFunc(data, isSpace)
	case strings.HasSuffix(opening, "+") || opening == "{{":
	case startsLine && strings.TrimLeftFunc(data[lineStart:], isSpace) == "":
		data = data[:lineStart]
	}
	l.emit(dataToken, data)
	l.skip(bytes)
}

// skipClosing passes the end of a tag, and the white space that it removes.
func (l *lexer) skipClosing(closing string) {
	l.skip(len(closing))
	switch {
	case closing[0] == '-':
		l.skipSpace()
	case closing[0] != '+' && closing != "}}" && strings.HasPrefix(l.rest(), "\n"):
		l.skip(1)
	}
}

func (l *lexer) skipComment() {
	comment, _, isClosed := strings.Cut(l.rest(), "#}")
	if !isClosed {
		fail(l.line, "a comment has no #}")
	}
	length := len(comment)
	if strings.HasSuffix(comment, "-") || strings.HasSuffix(comment, "+") {
		length--
	}
	closing := l.rest()[length : len(comment)+2]
	l.skip(length)
	l.skipClosing(closing)
}

func (l *lexer) lexRaw() {
	opening := rawStart.FindString(l.rest())
	l.skip(len(opening))
	if strings.HasSuffix(opening, "-%}") {
		l.skipSpace()
	}
	rest := l.rest()
	found := rawEnd.FindStringSubmatchIndex(rest)
	if found == nil {
		fail(l.line, "raw has no endraw")
	}
	l.takeData(found[0], rest[found[2]:found[3]])
	l.skip(found[4] - found[0])
	l.skipClosing(rest[found[4]:found[5]])
}

func (l *lexer) lexTag(kind tokenKind, closings ...string) {
	l.emit(kind, "")
	for brackets := 0; ; {
		l.skipSpace()
		for _, closing := range closings {
			if brackets <= 0 && strings.HasPrefix(l.rest(), closing) {
				l.emit(closeTag, closing)
				l.skipClosing(closing)
				return
			}
		}
		if l.rest() == "" {
			fail(l.line, "a tag has no %s", closings[len(closings)-1])
		}
		switch l.source[l.at] {
		case '(', '[', '{':
			brackets++
		case ')', ']', '}':
			brackets--
		}
		l.lexToken()
	}
}

func isNameCharacter(r rune) bool { return r == '_' || unicode.IsLetter(r) || r >= '0' && r <= '9' }

func (l *lexer) lexToken() {
	rest := l.rest()
	first, _ := utf8.DecodeRuneInString(rest)
	switch {
	case first >= '0' && first <= '9':
		l.lexNumber()
	case first == '\'' || first == '"':
		l.lexString()
	case isNameCharacter(first):
		l.take(nameToken, len(rest)-len(strings.TrimLeftFunc(rest, isNameCharacter)))
	case len(rest) > 1 && strings.Contains(" // ** == != >= <= ", " "+rest[:2]+" "):
		l.take(operatorToken, 2)
	case strings.ContainsRune("+-/*%~[](){}><=.:|,;", first):
		l.take(operatorToken, 1)
	default:
		fail(l.line, "the character %q has no place in a tag", first)
	}
}

func (l *lexer) lexNumber() {
	const longest = 400
	start := l.rest()[:min(len(l.rest()), longest)]
	length, kind := len(floatLiteral.FindString(start)), floatToken
	if length == 0 || l.source[l.at-1] == '.' { // a.0.1 is two indices
		length, kind = len(integerLiteral.FindString(start)), integerToken
	}
	l.take(kind, length)
}

func (l *lexer) lexString() {
	rest := l.rest()
	var value strings.Builder
	for at := 1; at < len(rest); {
		switch {
		case rest[at] == rest[0]:
			l.emit(stringToken, value.String())
			l.skip(at + 1)
			return
		case rest[at] == '\\' && at+1 < len(rest):
			at += 1 + l.unescape(&value, rest[at+1:])
		default:
			value.WriteByte(rest[at])
			at++
		}
	}
	fail(l.line, "a string has no closing quote")
}

var (
	simpleEscapes = map[byte]string{
		'\n': "", '\\': `\`, '\'': "'", '"': `"`, 'a': "\a", 'b': "\b",
		'f': "\f", 'n': "\n", 'r': "\r", 't': "\t", 'v': "\v",
	}
	hexadecimalDigits = map[byte]int{'x': 2, 'u': 4, 'U': 8}
)

// unescape writes the character that follows a backslash, and returns the bytes that it took.
func (l *lexer) unescape(value *strings.Builder, after string) int {
	if simple, isSimple := simpleEscapes[after[0]]; isSimple {
		value.WriteString(simple)
		return 1
	}
	first, end, base := 0, 0, 8
	for end < min(3, len(after)) && after[end] >= '0' && after[end] <= '7' {
		end++
	}
	if digits := hexadecimalDigits[after[0]]; digits > 0 {
		first, end, base = 1, min(1+digits, len(after)), 16
	}
	if end == 0 && after[0] != 'N' && after[0] < utf8.RuneSelf {
		value.WriteByte('\\')
		return 0
	}
	code, err := strconv.ParseUint(after[first:end], base, 31)
	if err != nil || !utf8.ValidRune(rune(code)) {
		fail(l.line, `the escape \%.9s is not supported`, after)
	}
	value.WriteRune(rune(code))
	return end
}
