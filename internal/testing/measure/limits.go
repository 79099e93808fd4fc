package measure

import (
	"sync/atomic"
	"time"

	"github.com/packmul/packmul/internal/engine/isa"
	"github.com/packmul/packmul/internal/engine/probe"
	"github.com/packmul/packmul/internal/memory/mem"
	"github.com/packmul/packmul/pool"
)

// Limits measures what the hardware can do: FMAs alone, and reads alone.
type Limits struct {
	probes *probe.Probes
	memory []byte
}

// NewLimits returns nil where there is no assembly to measure with.
func NewLimits() (*Limits, error) {
	level, err := isa.Selected()
	if err != nil || probe.For(level) == nil {
		return nil, err
	}
	memory, err := mem.Map(UncachedBytes())
	for i := 0; i < len(memory); i += 4096 {
		memory[i] = 1 // untouched pages are all one page of zeros
	}
	return &Limits{probe.For(level), memory}, err
}

// Close frees the memory that is read.
func (l *Limits) Close() {
	if l != nil {
		mem.Unmap(l.memory)
	}
}

// Measure returns the pool's float32 GFLOPS and its GB/s from memory, over about 30 ms.
func (l *Limits) Measure(p *pool.Pool) (gflops, gbps float64, err error) {
	const piece = 4 << 20
	bursts, flops := 100*p.Options().Threads, l.probes.Multiply()
	start := time.Now()
	if err := p.For(bursts, func(_, _ int) { l.probes.Multiply() }); err != nil {
		return 0, 0, err
	}
	gflops = float64(bursts) * float64(flops) / float64(time.Since(start))

	pieces := len(l.memory) / piece
	for _, reader := range l.probes.Readers {
		var bytes atomic.Int64
		read := func(i, _ int) { bytes.Add(int64(reader.Read(l.memory[i*piece:][:piece]))) }
		start = time.Now()
		if err := p.For(pieces, read); err != nil {
			return 0, 0, err
		}
		gbps = max(gbps, float64(bytes.Load())/float64(time.Since(start)))
	}
	return gflops, gbps, nil
}
