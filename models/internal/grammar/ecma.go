package grammar

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf16"
)

// These are the insides of ECMA-262's classes. Each ends on a range, so that a hyphen after it stays one.
const (
	ecmaSpaces = `\t-\r \xa0\x{1680}\x{2028}\x{2029}\x{202f}\x{205f}\x{3000}\x{feff}\x{2000}-\x{200a}`
	ecmaOthers = `\x00-\x08\x0e-\x1f!-\x9f\xa1-\x{167f}\x{1681}-\x{1fff}\x{200b}-\x{2027}\x{202a}-\x{202e}` +
		`\x{2030}-\x{205e}\x{2060}-\x{2fff}\x{3001}-\x{fefe}\x{ff00}-\x{10ffff}`
	ecmaLineEnds = `\n\r\x{2028}\x{2029}`
)

// Go has no lookahead, so one is parsed as a group with one of these names.
const aheadGroup, notAheadGroup = "_ahead_", "_not_ahead_"

var (
	// escapeSequence matches one at the start of a text.
	escapeSequence = regexp.MustCompile(`^(?s)\\(?:u[dD][89abAB][[:xdigit:]]{2}\\u[dD][c-fC-F][[:xdigit:]]{2}|` +
		`u[[:xdigit:]]{4}|u\{[[:xdigit:]]{1,6}\}|[pP]\{\w{1,20}=|c[[:alpha:]]|Q.*?(?:\\E|$)|.?)`)
	namedClass = regexp.MustCompile(`^\[:\^?[a-z]{1,10}:\]`)
	dotAllFlag = regexp.MustCompile(`\(\?[imU]*s`)
)

// fromECMA rewrites a pattern in Go's syntax, with ECMA-262's meanings. What only Go has is left as it is.
func fromECMA(pattern string) string {
	var out strings.Builder
	keepsDots, isInClass := dotAllFlag.MatchString(pattern), false
	for pattern != "" {
		size, written := 1, ""
		switch {
		case pattern[0] == '\\':
			size = len(escapeSequence.FindString(pattern))
			written = escapeInGo(pattern[:size], isInClass)
		case isInClass:
			size = max(1, len(namedClass.FindString(pattern)))
			isInClass = pattern[0] != ']'
		case pattern[0] == '[':
			size, written = classStart(pattern)
			isInClass = written == ""
		case pattern[0] == '.' && !keepsDots:
			written = "[^" + ecmaLineEnds + "]"
		case strings.HasPrefix(pattern, "(?="):
			size, written = len("(?="), "(?P<"+aheadGroup+">"
		case strings.HasPrefix(pattern, "(?!"):
			size, written = len("(?!"), "(?P<"+notAheadGroup+">"
		}
		if written == "" {
			written = pattern[:size]
		}
		out.WriteString(written)
		pattern = pattern[size:]
	}
	return out.String()
}

// classStart returns the length of a class's start, and a whole class in its place if it is [] or [^].
// Where another ] follows, the first is a member, as in Go and Python.
func classStart(pattern string) (size int, whole string) {
	size, whole = 1, `[^\x00-\x{10ffff}]`
	if strings.HasPrefix(pattern, "[^") {
		size, whole = 2, `[\x00-\x{10ffff}]`
	}
	rest, closesAtOnce := strings.CutPrefix(pattern[size:], "]")
	if !closesAtOnce {
		return size, ""
	}
	if next := strings.IndexAny(rest, "[]"); next >= 0 && rest[next] == ']' {
		return size + 1, ""
	}
	return size + 1, whole
}

// escapeInGo returns "" for an escape that Go reads alike.
func escapeInGo(escape string, isInClass bool) string {
	class := func(inside string) string {
		if isInClass {
			return inside
		}
		return "[" + inside + "]"
	}
	unit := func(digits string) rune {
		value, _ := strconv.ParseInt(strings.Trim(digits, "{}"), 16, 32) // they are hexadecimal
		return rune(value)
	}
	switch {
	case escape == `\s`:
		return class(ecmaSpaces)
	case escape == `\S`:
		return class(ecmaOthers)
	case escape == `\b` && isInClass:
		return `\x08`
	case escape == `\Z`: // Python's
		return `\z`
	case len(escape) <= 2 || escape[1] == 'Q':
		return ""
	case escape[1] == 'c':
		return fmt.Sprintf(`\x{%x}`, escape[2]%32)
	case escape[1] == 'p' || escape[1] == 'P': // Go knows a script or a category by its name alone
		return escape[:len(`\p{`)]
	case escape[1] != 'u':
		return ""
	case len(escape) == len(`\uXXXX\uXXXX`):
		return fmt.Sprintf(`\x{%x}`, utf16.DecodeRune(unit(escape[2:6]), unit(escape[8:])))
	}
	return fmt.Sprintf(`\x{%x}`, unit(escape[2:]))
}
