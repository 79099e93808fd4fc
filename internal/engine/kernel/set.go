package kernel

import (
	"cmp"

	"github.com/packmul/packmul/internal/engine/arithmetic"
	"github.com/packmul/packmul/internal/engine/isa"
	"github.com/packmul/packmul/internal/engine/tuning"
	"github.com/packmul/packmul/internal/memory/view"
)

// A Set is the kernels of one arithmetic on one instruction set.
type Set struct {
	Arithmetic arithmetic.Arithmetic
	Level      isa.Level
	// Chains is whether each output is one chain of FMAs, so that all of the tiles give the same bits.
	Chains bool
	// From CompactThreads on, memory gives each thread less than it can decode, so compact weights gain.
	CompactThreads int

	name       string        // if it is not its level's
	needs      []isa.Feature // beside the level
	isWinograd bool

	gemms       []Gemm // widest first, among those of other arithmetics
	strided     *stridedTiles
	transposing *transposingTiles
}

// byLevel has the set that each arithmetic takes under each level. Where it has none of its own, that is float32's.
var byLevel = func() (table [arithmetic.Count][isa.Count]*Set) {
	for _, s := range sets {
		table[s.Arithmetic][s.Level] = s
	}
	for a := range table {
		for level, own := range table[a] {
			base := isa.Level(level).Base()
			table[a][level] = cmp.Or(own, table[a][base], table[arithmetic.Float32][base])
		}
	}
	return table
}()

// Sets lists those of this build, whether or not this CPU can run them.
func Sets() []*Set { return sets }

// Float32 returns the exact kernels under a level.
func Float32(level isa.Level) *Set { return byLevel[arithmetic.Float32][level] }

// For returns the kernels for an arithmetic under a level, or else float32's.
// If the system does not let the best ones run, it returns the next, and why.
func For(a arithmetic.Arithmetic, level isa.Level) (s *Set, refusal error) {
	if a == arithmetic.Int16 {
		return int16For(level.Base()), nil
	}
	granted, refusal := byLevel[a][level].Level.Request()
	return byLevel[a][granted], refusal
}

// int16For returns the last set that suits this CPU. There is always one, though it may be slower than float32.
func int16For(level isa.Level) (best *Set) {
	for _, s := range sets {
		isAllowed := s.Level == level || s.Level == isa.Portable || s.Level == isa.AVX2 && level == isa.AVX512
		if s.Arithmetic == arithmetic.Int16 && isAllowed && s.HasItsFeatures() &&
			(!s.isWinograd || tuning.Host.AddsFreely) {
			best = s
		}
	}
	return best
}

// HasItsFeatures reports whether this CPU has what s needs beside its level.
func (s *Set) HasItsFeatures() bool { return isa.Has(s.needs...) }

// Int16Gains reports whether Int16 is faster than float32 under a level.
func Int16Gains(level isa.Level) bool {
	return level != isa.Portable && int16For(level.Base()).Level == level.Base() && isa.MultipliesWordsQuickly()
}

// Name tells the set from all others.
func (s *Set) Name() string { return cmp.Or(s.name, s.Level.String()) }

// Gemms lists the kernels.
func (s *Set) Gemms(yield func(*Gemm) bool) {
	for i := range s.gemms {
		if s.gemms[i].Arithmetic == s.Arithmetic && !yield(&s.gemms[i]) {
			return
		}
	}
}

// Choose returns the kernel whose panel holds so many outputs with the least to spare, or else the widest.
// It is nil only if compact cannot be had.
func (s *Set) Choose(weights view.DType, outputs int, compact bool) (best *Gemm) {
	weights = s.Arithmetic.Weights(weights)
	for g := range s.Gemms {
		if g.Type == weights && g.IsCompact() == compact &&
			(best == nil || outputs <= g.Width && g.Width < best.Width) {
			best = g
		}
	}
	return best
}
