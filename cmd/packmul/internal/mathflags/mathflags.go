// Package mathflags has the flags that choose an arithmetic, and turns them into each package's options.
package mathflags

import (
	"errors"
	"flag"

	"github.com/packmul/packmul/internal/engine/arithmetic"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/models/decoder"
	"github.com/packmul/packmul/models/encoder"
)

// Flags are such a choice. The zero value is float32.
type Flags struct{ bf16, int16 bool }

const bf16Flag, int16Flag = "bf16-math", "int16-math"

// Define adds the flags to a command.
func (f *Flags) Define(flags *flag.FlagSet) {
	flags.BoolVar(&f.bf16, bf16Flag, false,
		"allow rounding weights and inputs to bfloat16, where the CPU has instructions for it")
	flags.BoolVar(&f.int16, int16Flag, false,
		"allow rounding weights and inputs to scaled 16-bit integers, where that is faster")
}

// Check refuses a command line that has asked for both.
func Check(flags *flag.FlagSet) error {
	isOn := func(name string) bool {
		return flags.Lookup(name) != nil && flags.Lookup(name).Value.String() == "true"
	}
	if isOn(bf16Flag) && isOn(int16Flag) {
		return errors.New("-" + bf16Flag + " and -" + int16Flag + " do not go together")
	}
	return nil
}

// AreGiven reports whether a command line has either flag, on or off.
func AreGiven(flags *flag.FlagSet) (are bool) {
	flags.Visit(func(f *flag.Flag) { are = are || f.Name == bf16Flag || f.Name == int16Flag })
	return are
}

// All has the flags for each arithmetic.
var All = [arithmetic.Count]Flags{arithmetic.BFloat16: {bf16: true}, arithmetic.Int16: {int16: true}}

// Arithmetic returns the one that the flags allow.
func (f Flags) Arithmetic() arithmetic.Arithmetic {
	switch {
	case f.bf16:
		return arithmetic.BFloat16
	case f.int16:
		return arithmetic.Int16
	}
	return arithmetic.Float32
}

// Layers adds the choice to some options.
func (f Flags) Layers(opts linear.Options) linear.Options {
	opts.BF16Math, opts.Int16Math = f.bf16, f.int16
	return opts
}

// Encoder is Layers for an encoder.
func (f Flags) Encoder(opts encoder.Options) encoder.Options {
	opts.BF16Math, opts.Int16Math = f.bf16, f.int16
	return opts
}

// Decoder is Layers for a decoder.
func (f Flags) Decoder(opts decoder.Options) decoder.Options {
	opts.BF16Math, opts.Int16Math = f.bf16, f.int16
	return opts
}

// OfDecoder returns the choice that some options hold.
func OfDecoder(opts decoder.Options) Flags { return Flags{opts.BF16Math, opts.Int16Math} }
