// Package mathflags has the flags that choose an arithmetic, and turns them into each package's options.
package mathflags

import (
	"flag"

	"github.com/packmul/packmul/internal/engine/arithmetic"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/models/decoder"
	"github.com/packmul/packmul/models/encoder"
)

// Flags are such a choice. The zero value is float32.
type Flags struct{ bf16 bool }

// Define adds the flags to a command.
func (f *Flags) Define(flags *flag.FlagSet) {
	flags.BoolVar(&f.bf16, "bf16-math", false,
		"allow rounding weights and inputs to bfloat16, where the CPU has instructions for it")
}

// All has the flags for each arithmetic.
var All = [arithmetic.Count]Flags{arithmetic.BFloat16: {bf16: true}}

// Arithmetic returns the one that the flags allow.
func (f Flags) Arithmetic() arithmetic.Arithmetic {
	if f.bf16 {
		return arithmetic.BFloat16
	}
	return arithmetic.Float32
}

// Layers adds the choice to some options.
func (f Flags) Layers(opts linear.Options) linear.Options {
	opts.BF16Math = f.bf16
	return opts
}

// Encoder is Layers for an encoder.
func (f Flags) Encoder(opts encoder.Options) encoder.Options {
	opts.BF16Math = f.bf16
	return opts
}

// Decoder is Layers for a decoder.
func (f Flags) Decoder(opts decoder.Options) decoder.Options {
	opts.BF16Math = f.bf16
	return opts
}

// OfDecoder returns the choice that some options hold.
func OfDecoder(opts decoder.Options) Flags { return Flags{bf16: opts.BF16Math} }
