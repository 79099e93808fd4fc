package linear

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/packmul/packmul/internal/backend"
	"github.com/packmul/packmul/internal/engine/isa"
	"github.com/packmul/packmul/onednn"
)

const backendVariable = "PACKMUL_BACKEND"

// choose picks the backend, packs the weights for it, and records why.
func (l *Layer) choose(asked Backend, spec backend.Spec, newFallback func(backend.Spec) (backend.Layer, error)) (err error) {
	asked, reason, err := resolve(asked)
	if err != nil {
		return err
	}
	if asked != Fallback {
		var about string
		l.impl, about, err = onednn.New(spec, asked == Auto)
		var declined backend.Declined
		switch {
		case err == nil:
			l.backend, l.reason = OneDNN, reason+about
			return nil
		case !errors.As(err, &declined):
			return err
		case asked == OneDNN:
			return fmt.Errorf("%w: %s%w", ErrUnsupported, reason, err)
		}
		reason = err.Error() + "; "
	}
	l.backend, l.reason = Fallback, reason+describe(spec.ISA)
	l.impl, err = newFallback(spec)
	return err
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
