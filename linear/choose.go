package linear

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/packmul/packmul/internal/backend"
	"github.com/packmul/packmul/internal/engine/arithmetic"
	"github.com/packmul/packmul/internal/engine/isa"
	"github.com/packmul/packmul/internal/engine/kernel"
	"github.com/packmul/packmul/onednn"
)

const backendVariable = "PACKMUL_BACKEND"

// choose picks the backend, packs the weights for it, and records why.
func (l *Layer) choose(asked Backend, spec backend.Spec, from origin) (err error) {
	asked, reason, err := resolve(asked)
	if err != nil {
		return err
	}
	if why := whyNoInt16(&spec, asked, from); why != "" {
		spec.StayInFloat32(why)
	}
	if asked != Fallback {
		var about string
		l.impl, about, err = newOneDNN(spec, asked == Auto)
		var declined backend.Declined
		switch {
		case err == nil:
			l.backend, l.reason = OneDNN, reason+about+spec.Note
			return nil
		case !errors.As(err, &declined):
			return err
		case asked == OneDNN:
			return fmt.Errorf("%w: %s%w", ErrUnsupported, reason, err)
		}
		reason = err.Error() + "; "
	}
	l.backend, l.reason = Fallback, reason+describe(spec.ISA)
	l.impl, err = from.newFallback(spec)
	return err
}

// whyNoInt16 returns why a layer that may multiply integers will not, or "". Stored integers keep their results even
// where they are slow.
func whyNoInt16(spec *backend.Spec, asked Backend, from origin) string {
	switch {
	case spec.Arithmetic != arithmetic.Int16:
	case from.isInt16 && asked == OneDNN:
		return "oneDNN cannot multiply the integers of its file"
	case from.isInt16:
	case !kernel.Int16Gains(spec.ISA):
		return "integers would be no faster with this CPU and " + spec.ISA.Base().String()
	case spec.Weight.Rows == 0 || spec.Weight.Cols == 0:
		return "it has no weights"
	}
	return ""
}

func newOneDNN(spec backend.Spec, isAuto bool) (layer backend.Layer, about string, err error) {
	if spec.Arithmetic == arithmetic.Int16 {
		return nil, "", backend.Declined("oneDNN has no " + spec.Arithmetic.Option())
	}
	return onednn.New(spec, isAuto)
}

// resolve applies PACKMUL_BACKEND. Unless the result is Auto, the reason says who asked for it.
func resolve(asked Backend) (resolved Backend, reason string, err error) {
	if asked > OneDNN {
		return 0, "", fmt.Errorf("%w: unknown %v", ErrUnsupported, asked)
	}
	if asked != Auto {
		return asked, "Options.Backend asks for " + asked.String() + ": ", nil
	}
	value := os.Getenv(backendVariable)
	name := strings.ToLower(strings.TrimSpace(value))
	if name == "" || name == Auto.String() {
		return Auto, "", nil
	}
	i := slices.Index(backendNames[:], name)
	if i < 0 {
		return 0, "", fmt.Errorf("%w: %s=%q is not one of %s",
			ErrUnsupported, backendVariable, value, strings.Join(backendNames[:], ", "))
	}
	return Backend(i), backendVariable + " asks for " + name + ": ", nil
}

func describe(level isa.Level) string {
	switch {
	case level != isa.Native() && level != isa.Default():
		return "the fallback is capped at " + level.String() + " by " + isa.Variable
	case !isa.Assembly:
		return "the fallback runs on gonum, as this build has no assembly (-tags purego, or neither amd64 nor arm64)"
	case level == isa.Portable:
		return "the fallback runs on gonum, as this CPU lacks AVX2, FMA or F16C"
	}
	return "the fallback runs its own assembly kernels, the best that this CPU and these options allow"
}
