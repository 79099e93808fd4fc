package jinja

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

var globals = map[string]*function{}

func init() {
	unsupported := func(r *run, a arguments) Value {
		r.refuse("the function %s", a.callee)
		return nil
	}
	for name, call := range map[string]func(*run, arguments) Value{
		"range": rangeFunction, "dict": dictFunction, "namespace": namespaceFunction,
		"raise_exception": raiseFunction, "strftime_now": nowFunction,
		"lipsum": unsupported, "cycler": unsupported, "joiner": unsupported,
	} {
		globals[name] = &function{name: name, call: call}
	}
}

func rangeFunction(r *run, a arguments) Value {
	const mostItems, largest = 100_000, 1 << 29 // the first is the sandbox's
	given := a.positionalOnly(r, 1, 3)
	if given[1] == nil {
		given[0], given[1] = Int(0), given[0]
	}
	start := r.integer(a.callee, given[0])
	stop := r.integer(a.callee, given[1])
	step := r.integer(a.callee, or(given[2], Int(1)))
	if step == 0 {
		r.fail("range cannot have a step of 0, with which it would run without end")
	}
	count := rangeLength(start, stop, step)
	if count > mostItems || max(start, -start, stop, -stop) > largest {
		r.fail("range is past the limit of %d items, or of numbers up to %d", mostItems, largest)
	}
	r.allocate(count, itemBytes/4)
	r.spend(count / 2)
	items := make([]Value, count)
	for i := range items {
		items[i] = Int(start + i*step)
	}
	return &List{items, rangeKind}
}

func dictFunction(r *run, a arguments) Value { return r.makeDict(a) }

func (r *run) makeDict(a arguments) *Dict {
	if len(a.positional) > 1 {
		r.fail("%s takes at most one argument without a name", a.callee)
	}
	dict := r.newDict()
	for _, source := range a.positional {
		switch s := source.(type) {
		case undefined:
			r.failOn(a.callee, source)
		case *Dict:
			source = NewList(r.pairs(s)...)
		}
		for _, pair := range r.items(source) {
			parts := r.items(pair)
			if len(parts) != 2 {
				r.fail("%s takes pairs, not groups of %d", a.callee, len(parts))
			}
			r.put(dict, parts[0], parts[1])
		}
	}
	for i, value := range a.named {
		r.put(dict, a.key(i), value)
	}
	return dict
}

func namespaceFunction(r *run, a arguments) Value {
	given, space := r.makeDict(a), &namespace{r.newDict()}
	for i, key := range given.keys {
		r.setAttribute(space, r.text(a.callee, key), given.values[i])
	}
	return space
}

func raiseFunction(r *run, a arguments) Value {
	r.fail("the template says: %.500s", r.str(a.bind(r, 1, "message")[0]).String)
	return nil
}

// timeLayouts has Go's layout for each of strftime's directives.
var timeLayouts = map[string]string{
	"Y": "2006", "y": "06", "m": "01", "-m": "1", "B": "January", "b": "Jan", "d": "02", "-d": "2", "e": "_2",
	"A": "Monday", "a": "Mon", "H": "15", "I": "03", "-I": "3", "M": "04", "S": "05", "p": "PM",
	"F": time.DateOnly, "T": time.TimeOnly, "%": "%",
}

func nowFunction(r *run, a arguments) Value {
	format := r.text(a.callee, a.bind(r, 1, "format")[0])
	r.spend(4 * len(format.String))
	now := time.Now()
	var formatted strings.Builder
	for rest := format.String; ; {
		before, after, hasDirective := strings.Cut(rest, "%")
		formatted.WriteString(before)
		if !hasDirective {
			break
		}
		length := 1
		if strings.HasPrefix(after, "-") {
			length = 2
		}
		directive := after[:min(length, len(after))]
		if timeLayouts[directive] == "" {
			r.refuse("strftime_now with %s", strconv.Quote("%"+directive))
		}
		fmt.Fprint(&formatted, now.Format(timeLayouts[directive]))
		rest = after[length:]
	}
	r.allocate(1, formatted.Len())
	if len(format.Caller) > 0 {
		return FromCaller(formatted.String())
	}
	return Own(formatted.String())
}
