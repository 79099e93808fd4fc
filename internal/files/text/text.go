// Package text keeps words from users' files from acting as anything but words.
package text

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Plain escapes what a terminal would not print as it is, line breaks included.
func Plain(s string) string {
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if unicode.IsGraphic(r) && (r != utf8.RuneError || size > 1) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteToASCII(s[:size]), `"`))
		}
		s = s[size:]
	}
	return b.String()
}

var markdownEscapes = strings.NewReplacer(
	`\`, `\\`, "|", `\|`, "<", `\<`, "[", `\[`, "`", "\\`", "*", `\*`, "&", `\&`, "~", `\~`, "__", `\_\_`)

// Markdown escapes s for a table cell.
func Markdown(s string) string { return markdownEscapes.Replace(Plain(s)) }

// Cell keeps a spreadsheet from reading s as a formula.
func Cell(s string) string {
	s = Plain(s)
	if trimmed := strings.TrimSpace(s); trimmed != "" && strings.ContainsAny(trimmed[:1], "=+-@") {
		return "'" + s
	}
	return s
}

// Nearest returns the candidate that the fewest edits turn into name, or "" if there is none.
func Nearest(name string, candidates []string) string {
	nearest, fewest := "", -1
	for _, candidate := range candidates {
		edits := distance(clip(name), clip(candidate))
		// A forgotten prefix, such as "model.", is one slip.
		if len(name) > 3 && (strings.HasSuffix(candidate, name) || strings.HasSuffix(name, candidate) && len(candidate) > 3) {
			edits = min(edits, 1)
		}
		if fewest < 0 || edits < fewest {
			nearest, fewest = candidate, edits
		}
	}
	return nearest
}

// clip bounds the work that a file of very long names can cause.
func clip(s string) string { return strings.ToLower(s[:min(len(s), 96)]) }

// distance is Levenshtein's.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}

// Flowing escapes the control characters that could drive a terminal, but keeps lines and tabs.
func Flowing(s string) string {
	var safe strings.Builder
	for _, r := range s {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			safe.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		} else {
			safe.WriteRune(r)
		}
	}
	return safe.String()
}
