package decoder

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/ardanlabs/jinja"
)

// A boundedTemplate is a Jinja template that cannot run or grow without end.
//
// The library has no limits, so the source is rewritten to call a meter. Each turn of a loop
// and each call of a macro pays it, and so does each value that is printed, stored or filtered.
type boundedTemplate struct {
	compiled *jinja.Template
	turnCost int // the most text of its own that one turn can print
}

const (
	maxTemplateBytes = 64 << 10         // which also bounds the parser's stack
	maxNesting       = 100              // of values
	maxMacroCalls    = 20_000           // which also bounds the stack
	maxRenderTime    = 20 * time.Second // for work that makes nothing, such as searching
	meterName        = "packmul_meter"
	copyName         = "packmul_copy"
	macroName        = "packmul_macro"
)

const quoted = `"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'`

var (
	tagPattern    = regexp.MustCompile(`(?s)\{#.*?#\}|(\{[{%][-+]?)((?:` + quoted + `|.)*?)([-+]?[%}]\})`)
	quotedPattern = regexp.MustCompile(`(?s)` + quoted)
	setPattern    = regexp.MustCompile(`(?s)^\s*set\s+([^=]+)=(.*)$`)
	storePattern  = regexp.MustCompile(`\.\s*(append|extend|insert|update|setdefault)\s*\(`)
	macroPattern  = regexp.MustCompile(`(?s)^\s*macro\s+\w+\s*\((.*)\)`)
	namePattern   = regexp.MustCompile(`(?:^|,)\s*([A-Za-z_]\w*)`)
	// These turn a number into so many bytes, so it must be a small one that is written out.
	padPattern      = regexp.MustCompile(`\b(indent|center|ljust|rjust|zfill)\s*[(=]|\btojson\s*\(\s*\w*\s*[^\w\s=]`)
	smallPadPattern = regexp.MustCompile(`\b(indent|center|ljust|rjust|zfill|tojson)\s*[(=]\s*(\d\d?|[Nn]one)?\s*[,)]`)
	filterPattern   = regexp.MustCompile(`\|\s*(\w+)`)
	replacePattern  = regexp.MustCompile(`\.\s*replace\s*\(`)
	loopPattern     = regexp.MustCompile(`^\s*(for|call)\b`)
)

func compileBounded(source string) (t *boundedTemplate, err error) {
	defer catch(&err)
	if len(source) > maxTemplateBytes {
		return nil, fmt.Errorf("it is past the limit of %d bytes", maxTemplateBytes)
	}
	// Jinja reads every line ending as a newline, and drops the last.
	source = strings.TrimSuffix(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(source), "\n")
	metered := tagPattern.ReplaceAllStringFunc(source, func(tag string) string {
		parts := tagPattern.FindStringSubmatch(tag)
		code := withoutStrings(parts[2])
		pads := padPattern.MatchString(smallPadPattern.ReplaceAllString(code, "checked=)"))
		if pads || strings.Contains(code, "*") || strings.Contains(code, "packmul_") || strings.TrimSpace(code) == "raw" {
			err = fmt.Errorf("it has %.60q, which cannot be kept within limits: no *, raw or computed width can", tag)
		}
		if parts[1] == "" {
			return tag
		}
		return meterTag(parts[1], parts[2], parts[3])
	})
	if err != nil {
		return nil, err
	}
	compiled, err := jinja.Compile(metered)
	return &boundedTemplate{compiled, 32 + len(tagPattern.ReplaceAllString(source, ""))}, err
}

func catch(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("%v", cause)
	}
}

// withoutStrings turns the strings of some code into underscores, and keeps every place in it.
func withoutStrings(code string) string {
	return quotedPattern.ReplaceAllStringFunc(code, func(s string) string { return strings.Repeat("_", len(s)) })
}

func meterTag(opening, code, closing string) string {
	code = meterFilters(replaceByFilter(copyStored(code)))
	bare := withoutStrings(code)
	then := func(call string) string { return opening + code + "%}{% set packmul_unused = " + call + " " + closing }
	set, macro := setPattern.FindStringSubmatch(code), macroPattern.FindStringSubmatch(bare)
	switch {
	case opening[1] == '{':
		return opening + " " + meterName + "(" + code + ") " + closing
	case set != nil && strings.Contains(set[1], "."):
		return opening + " set " + set[1] + "= " + copyName + "(" + set[2] + ") " + closing
	case set != nil:
		return opening + " set " + set[1] + "= " + meterName + "(" + set[2] + ") " + closing
	case loopPattern.MatchString(bare):
		return then(meterName + "()")
	case macro != nil:
		var names []string
		for _, name := range namePattern.FindAllStringSubmatch(macro[1], -1) {
			names = append(names, name[1])
		}
		return then(macroName + "(" + strings.Join(names, ", ") + ")")
	}
	return opening + code + closing
}

// meterFilters pays for the input of each filter that may make more of it.
func meterFilters(code string) string {
	for _, place := range slices.Backward(filterPattern.FindAllStringSubmatchIndex(withoutStrings(code), -1)) {
		name := code[place[2]:place[3]]
		switch name {
		case "length", "count", "first", "last", "default", "map", "select", "selectattr", "reject", "rejectattr":
			continue
		case "replace", "join":
			name = "packmul_" + name
		}
		code = code[:place[0]] + "|" + meterName + "|" + name + code[place[3]:]
	}
	return code
}

// replaceByFilter turns a.replace(b, c) into (a|replace(b, c)), for a method cannot be metered.
func replaceByFilter(code string) string {
	for {
		bare := withoutStrings(code)
		place := replacePattern.FindStringIndex(bare)
		if place == nil {
			return code
		}
		start := operandStart(bare[:place[0]])
		_, end := lastArgument(bare, place[1])
		code = code[:start] + "(" + code[start:place[0]] + "|replace(" + code[place[1]:end] + ")" + code[end:]
	}
}

// operandStart returns where the names, calls and subscripts begin that end some code.
func operandStart(bare string) int {
	start, depth := len(strings.TrimSpace("."+bare))-1, 0
	for ; start > 0; start-- {
		c := rune(bare[start-1])
		switch {
		case strings.ContainsRune(")]}", c):
			depth++
		case depth > 0 && strings.ContainsRune("([{", c):
			depth--
		case depth == 0 && c != '.' && c != '_' && !unicode.IsLetter(c) && !unicode.IsDigit(c):
			return start
		}
	}
	return start
}

// lastArgument returns where the last one lies, of a call whose arguments begin at a place.
func lastArgument(bare string, first int) (start, end int) {
	start = first
	depth := 0
	for end = first; end < len(bare) && (depth > 0 || bare[end] != ')'); end++ {
		switch {
		case strings.IndexByte("([{", bare[end]) >= 0:
			depth++
		case strings.IndexByte(")]}", bare[end]) >= 0:
			depth--
		case bare[end] == ',' && depth == 0:
			start = end + 1
		}
	}
	return start, end
}

// copyStored makes the methods that store a value store a copy, so that no value can come to hold itself.
func copyStored(code string) string {
	bare := withoutStrings(code)
	place := storePattern.FindStringIndex(bare)
	if place == nil {
		return code
	}
	start, end := lastArgument(bare, place[1])
	return code[:start] + copyName + "(" + copyStored(code[start:end]) + ")" + copyStored(code[end:])
}

// render may change variables, which hold so many bytes of text.
func (t *boundedTemplate) render(ctx context.Context, variables map[string]jinja.Value, bytes int) (text string, err error) {
	defer catch(&err)
	m := &meter{ctx: ctx, left: 32<<20 + 32*bytes, deadline: time.Now().Add(maxRenderTime)}
	for _, name := range []string{meterName, copyName, macroName} {
		variables[name] = m.function(name, t.turnCost)
	}
	for _, name := range []string{"replace", "join"} {
		variables["packmul_"+name] = m.multiplying(name)
	}
	variables["range"] = jinja.NewCallable("range", m.countRange)
	text, err = t.compiled.RenderValues(variables)
	if err != nil && m.pay(0) != nil { // the library's message would have a line for each call
		err = m.pay(0)
	}
	return text, err
}
