package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/packmul/packmul/cmd/packmul/internal/bench"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/tensor"
)

// A list is a flag of comma-separated values. Giving it again adds to it.
type list[T any] struct {
	values []T
	text   string
	given  bool
	single bool // whether the command takes just one value, commas and all
	parse  func(string) (T, error)
}

// listFlag defines a list, whose default is spelled as on the command line.
func listFlag[T any](flags *flag.FlagSet, name, preset, usage string, parse func(string) (T, error)) *list[T] {
	l := &list[T]{parse: parse}
	if preset != "" {
		if err := l.Set(preset); err != nil {
			panic(err)
		}
	}
	l.given = false
	flags.Var(l, name, usage)
	return l
}

// oneFlag defines a flag of one value.
func oneFlag[T any](flags *flag.FlagSet, name, preset, usage string, parse func(string) (T, error)) *list[T] {
	l := listFlag(flags, name, preset, usage, parse)
	l.single = true
	return l
}

func (l *list[T]) String() string { return l.text }

func (l *list[T]) Set(s string) error {
	fields := strings.Split(s, ",")
	if l.single {
		fields = []string{s}
	}
	if l.single || !l.given {
		l.values = nil
	}
	for _, field := range fields {
		value, err := l.parse(strings.TrimSpace(field))
		if err != nil {
			return err
		}
		l.values = append(l.values, value)
	}
	l.text, l.given = s, true
	return nil
}

// first returns the first value, or the zero value if there is none.
func (l *list[T]) first() (value T) {
	if len(l.values) > 0 {
		value = l.values[0]
	}
	return value
}

// A switchList is a list of booleans that may also stand alone, as Go's boolean flags do.
type switchList struct{ *list[bool] }

func (switchList) IsBoolFlag() bool { return true }

func (s switchList) String() string { return "" }

var switchValue = regexp.MustCompile(`^[01](,[01])*$`)

// joinSwitchValues lets a switch be written as llama.cpp writes it, "-cpu-strict 1", beside Go's ways.
func joinSwitchValues(flags *flag.FlagSet, args []string) (joined []string) {
	for i := 0; i < len(args); i++ {
		arg := args[i]
		if f := flags.Lookup(strings.TrimLeft(arg, "-")); f != nil && arg[0] == '-' && i+1 < len(args) {
			if _, isSwitch := f.Value.(switchList); isSwitch && switchValue.MatchString(args[i+1]) {
				i++
				arg += "=" + args[i]
			}
		}
		joined = append(joined, arg)
	}
	return joined
}

func between(least, most int) func(string) (int, error) {
	return func(s string) (int, error) {
		n, err := strconv.Atoi(s)
		if err != nil || n < least || n > most {
			return 0, fmt.Errorf("%q is not a whole number from %d to %d", s, least, most)
		}
		return n, nil
	}
}

// named parses the names of values, ignoring case, hyphens and underscores.
func named[T fmt.Stringer](values ...T) func(string) (T, error) {
	simple := func(s string) string { return strings.NewReplacer("-", "", "_", "").Replace(strings.ToLower(s)) }
	return func(s string) (none T, err error) {
		var names []string
		for _, value := range values {
			if simple(value.String()) == simple(s) {
				return value, nil
			}
			names = append(names, value.String())
		}
		return none, fmt.Errorf("%q is not one of %s", s, strings.Join(names, ", "))
	}
}

var (
	parseBackend    = named(linear.Auto, linear.Fallback, linear.OneDNN)
	parseActivation = named(linear.None, linear.ReLU, linear.GELU, linear.GELUTanh, linear.SiLU,
		linear.Sigmoid, linear.Tanh, linear.LeakyReLU)
)

func parseType(s string) (tensor.DType, error) {
	if dtype, ok := map[string]tensor.DType{"f32": tensor.Float32, "bf16": tensor.BFloat16, "f16": tensor.Float16}[strings.ToLower(s)]; ok {
		return dtype, nil
	}
	return named(tensor.Float32, tensor.BFloat16, tensor.Float16)(s)
}

// maxElements bounds each generated matrix: 8 GiB of float32.
const maxElements = 1 << 31

func parseShape(s string) (bench.Layer, error) {
	out, in, _ := strings.Cut(timesSigns.Replace(s), "x")
	n, errN := between(1, 1<<30)(out)
	k, errK := between(1, 1<<30)(in)
	if errors.Join(errN, errK) != nil {
		return bench.Layer{}, fmt.Errorf("%q is not outputs by inputs, such as 14336x4096", s)
	}
	if float64(n)*float64(k) > maxElements {
		return bench.Layer{}, fmt.Errorf("%s is past the limit of 2³¹ weights", s)
	}
	return bench.Layer{N: n, K: k}, nil
}

func parseProduct(s string) (bench.Layer, error) {
	rows, rest, _ := strings.Cut(timesSigns.Replace(s), "x")
	m, errM := between(1, 1<<24)(rows)
	b, errB := parseShape(rest)
	if errors.Join(errM, errB) != nil {
		return bench.Layer{}, fmt.Errorf("%q is not MxKxN, such as 512x64x512, with up to 2³¹ values in each matrix", s)
	}
	return bench.Layer{M: m, K: b.N, N: b.K}, nil
}

var timesSigns = strings.NewReplacer("×", "x", "X", "x", " ", "")

// checkRows refuses a batch whose x or y would be past the limit.
func checkRows(rows int, layers []bench.Layer) error {
	for _, layer := range layers {
		if rows := cmp.Or(layer.M, rows); float64(rows)*float64(max(layer.N, layer.K)) > maxElements {
			return usagef("%d rows of a %d×%d layer are past the limit of 2³¹ values in x or y", rows, layer.N, layer.K)
		}
	}
	return nil
}
