package decoder

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/ardanlabs/jinja"
)

// A boundedTemplate is a Jinja template that cannot run or grow without end.
//
// The library has no limits, so the source is rewritten to call a meter. Each turn of a loop
// and each call of a macro pays it, and so does each value that is printed or stored.
type boundedTemplate struct {
	compiled *jinja.Template
	turnCost int // the most text of its own that one turn can print
}

const (
	maxTemplateBytes = 64 << 10 // which also bounds the parser's stack
	maxNesting       = 100      // of values
	maxMacroCalls    = 20_000   // which also bounds the stack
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

// withoutStrings blanks the strings of some code, and keeps every place in it.
func withoutStrings(code string) string {
	return quotedPattern.ReplaceAllStringFunc(code, func(s string) string { return strings.Repeat(" ", len(s)) })
}

func meterTag(opening, code, closing string) string {
	code = copyStored(code)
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

// copyStored makes the methods that store a value store a copy, so that no value can come to hold itself.
func copyStored(code string) string {
	bare := withoutStrings(code)
	place := storePattern.FindStringIndex(bare)
	if place == nil {
		return code
	}
	start, argument, depth := place[1], place[1], 0
	for at := start; at < len(bare); at++ {
		switch {
		case strings.IndexByte("([{", bare[at]) >= 0:
			depth++
		case bare[at] == ',' && depth == 0:
			argument = at + 1
		case bare[at] == ')' && depth == 0:
			return code[:argument] + copyName + "(" + copyStored(code[argument:at]) + ")" + copyStored(code[at:])
		case strings.IndexByte(")]}", bare[at]) >= 0:
			depth--
		}
	}
	return code
}

var errEndless = errors.New("it runs or grows without end")

// A meter is what one rendering has left to spend. A byte costs 1.
type meter struct {
	ctx              context.Context
	left, macroCalls int
}

func (m *meter) pay(cost int) error {
	m.left -= cost
	if m.left < 0 || m.macroCalls > maxMacroCalls {
		return errEndless
	}
	return m.ctx.Err()
}

// weigh pays for a value and all that it holds. If it copies, what it returns shares no list or dict with the value.
func (m *meter) weigh(v jinja.Value, depth int, copies bool) (jinja.Value, error) {
	const valueCost = 32
	if depth > maxNesting {
		return v, errEndless
	}
	err, result := m.pay(valueCost), v
	switch {
	case err != nil:
	case v.IsString():
		err = m.pay(len(v.AsString()))
	case v.IsList():
		items := make([]jinja.Value, v.AsList().Len())
		for i := 0; i < len(items) && err == nil; i++ {
			items[i], err = m.weigh(v.AsList().Get(i), depth+1, copies)
		}
		result = jinja.NewList(items)
	case v.IsDict():
		result = jinja.NewDict()
		for _, key := range v.AsDict().Keys {
			item, err := m.weigh(v.AsDict().Data[key], depth+1, copies)
			if err != nil {
				return v, err
			}
			result.AsDict().Set(key, item)
		}
	}
	if copies {
		return result, err
	}
	return v, err
}

// function returns what a template calls. It gives back its argument, or a tuple as a list.
func (m *meter) function(name string, cost int) jinja.Value {
	return jinja.NewCallable(name, func(args []jinja.Value, _ map[string]jinja.Value) (jinja.Value, error) {
		value := jinja.NewList(args)
		if len(args) == 1 {
			value = args[0]
		}
		if name == macroName {
			m.macroCalls++
		}
		if name == macroName || len(args) == 0 {
			m.left -= cost
		}
		return m.weigh(value, 0, name == copyName)
	})
}

func (m *meter) countRange(args []jinja.Value, _ map[string]jinja.Value) (jinja.Value, error) {
	bounds := []int64{0, 0, 1}
	if len(args) == 1 {
		args = []jinja.Value{jinja.NewInt(0), args[0]}
	}
	for i, arg := range args {
		bounds[i] = arg.AsInt()
	}
	var items []jinja.Value
	for n := bounds[0]; bounds[2] >= 0 && n < bounds[1] || bounds[2] < 0 && n > bounds[1]; n += bounds[2] {
		if err := m.pay(64); err != nil {
			return jinja.None(), err
		}
		items = append(items, jinja.NewInt(n))
	}
	return jinja.NewList(items), nil
}

// render may change variables, which hold so many bytes of text.
func (t *boundedTemplate) render(ctx context.Context, variables map[string]jinja.Value, bytes int) (text string, err error) {
	defer catch(&err)
	m := &meter{ctx: ctx, left: 32<<20 + 32*bytes}
	for _, name := range []string{meterName, copyName, macroName} {
		variables[name] = m.function(name, t.turnCost)
	}
	variables["range"] = jinja.NewCallable("range", m.countRange)
	text, err = t.compiled.RenderValues(variables)
	if err != nil && m.pay(0) != nil { // the library's message would have a line for each call
		err = m.pay(0)
	}
	return text, err
}
