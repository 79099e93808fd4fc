package decoder

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/ardanlabs/jinja"
)

const valueCost = 32

var errEndless = errors.New("it runs or grows without end")

// A meter is what one rendering has left to spend. A byte costs 1.
type meter struct {
	ctx              context.Context
	left, macroCalls int
	deadline         time.Time
}

func (m *meter) pay(cost int) error {
	m.left -= cost
	if m.left < 0 || m.macroCalls > maxMacroCalls || time.Now().After(m.deadline) {
		return errEndless
	}
	return m.ctx.Err()
}

// weigh pays for a value and all that it holds. If it copies, what it returns shares no list or dict with the value.
func (m *meter) weigh(v jinja.Value, depth int, copies bool) (jinja.Value, error) {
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

// multiplying returns the filter replace or join. Their results can be the product of their
// arguments' sizes, so it pays for one before the library makes it.
func (m *meter) multiplying(name string) jinja.Value {
	return jinja.NewCallable(name, func(args []jinja.Value, kwargs map[string]jinja.Value) (jinja.Value, error) {
		variables, before := map[string]jinja.Value{"input": args[0]}, m.left
		var list []string
		pass := func(keyword string, value jinja.Value) {
			variable := fmt.Sprint("argument", len(list))
			variables[variable], list = value, append(list, keyword+variable)
			_, _ = m.weigh(value, 0, false) // the payment below fails too
		}
		for _, value := range args[1:] {
			pass("", value)
		}
		for keyword, value := range kwargs {
			pass(keyword+"=", value)
		}
		if err := m.pay(placesIn(args) * max(0, before-m.left-valueCost*len(list))); err != nil {
			return jinja.None(), err
		}
		call, err := jinja.Compile("{{ input | " + name + "(" + strings.Join(list, ", ") + ") }}")
		if err != nil {
			return jinja.None(), err
		}
		text, err := call.RenderValues(variables)
		return jinja.NewString(text), err
	})
}

// placesIn returns the most times that replace or join can put their other arguments into the first.
func placesIn(args []jinja.Value) int {
	if len(args) > 1 && args[0].IsString() && args[1].IsString() {
		return strings.Count(args[0].AsString(), args[1].AsString())
	}
	if len(args) < 3 && args[0].IsList() {
		return args[0].AsList().Len()
	}
	return len(args[0].String())
}
