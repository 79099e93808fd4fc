// Package strategy decides how some rows go through a layer. It is a pure function, and touches no memory.
package strategy

import (
	"github.com/packmul/packmul/internal/engine/kernel"
	"github.com/packmul/packmul/internal/engine/tuning"
)

// A Place is where a layer's weights lie when a call starts.
type Place uint8

// The places, from the nearest.
const (
	Scratch     Place = iota // each task has just packed them
	SecondLevel              // the L2 caches
	Spilling                 // partly those, and partly the L3 cache
	ThirdLevel
	Memory
)

// PlaceOf returns the place of packed weights. Compact ones count as large, or they would not be compact.
func PlaceOf(cpu *tuning.CPU, bytes int, isCompact, isCold bool) Place {
	switch {
	case isCold || bytes > tuning.ThirdLevelBytes:
		return Memory
	case isCompact || bytes > tuning.CachedBytes:
		return ThirdLevel
	case bytes > cpu.SecondLevelBytes:
		return Spilling
	}
	return SecondLevel
}

// A Case is all that a strategy depends on.
type Case struct {
	Kernel               *kernel.Gemm
	CPU                  *tuning.CPU
	Rows, Outputs, Depth int
	Place                Place
	IsLinear             bool // whether weights that the kernel would have in several streams lie in one
	IsThin               bool // whether reading x costs more than reading the weights
	StagesX              bool // whether each task copies its part of x, once for each span
	Spreads              bool // whether weights in Scratch are packed from [in, out]
}

// A Prefetch says which weights each tile fetches ahead.
type Prefetch uint8

// The ways to prefetch.
const (
	Own       Prefetch = iota // each its own
	NextGroup                 // each a share of the next group
	Nothing
)

// A Strategy is the tiles, their sharing, the prefetch and the loops for some rows.
type Strategy struct {
	Variant  kernel.Variant
	Staggers bool // whether tiles take rows in turn, so that each row of x leads on to one that the hardware prefetches
	CopiesX  bool // whether rows of x that would share their cache sets are copied apart

	Prefetch Prefetch
	Ahead    int // bytes, for a tile that prefetches its own

	Span       int  // panels that go through all of k before the next ones
	Stretch    int  // values of k in one kernel call
	Group      int  // panels that one tile passes over before the next tile
	Alternates bool // whether every other call goes backwards, to start with what is still in the L2 cache

	TaskWork int // the least that is worth one more task
}

// Choose sets s. Returning it would cost a tiny call 5%.
func (s *Strategy) Choose(c *Case) {
	g := c.Kernel
	*s = Strategy{Ahead: c.ownAhead(), TaskWork: tuning.TaskWork}
	s.Span = tuning.SumsBytes / (4 * min(c.Rows, tuning.BlockRows) * g.Width)
	if c.Rows <= g.Rows {
		s.chooseLoneTile(c)
	} else {
		s.chooseTiles(c)
	}
	if g.HasIntegers() {
		s.TaskWork *= tuning.Int16TaskFactor
	}
}

func (s *Strategy) chooseLoneTile(c *Case) {
	g := c.Kernel
	tile := &g.Tiles[c.Rows]
	pairs, wantsFewStreams := tile.Streaming.Panels > 1, c.CPU.FewStreams && c.Place > SecondLevel
	switch {
	case g.PanelUnit() > 1:
		s.Variant = kernel.Wide
	case c.IsLinear && c.isCached():
		s.Variant = kernel.Streaming
	case c.IsLinear:
		s.Variant = kernel.Linear
	case c.trustsCache() && !g.Widens(): // a wide tile would lose 8%
	case !c.isCached() && wantsFewStreams:
	case !c.isCached() && tile.Streaming.Routine != nil, pairs && (tile.Wide.Routine == nil || wantsFewStreams):
		s.Variant = kernel.Streaming
	case tile.Wide.Routine != nil:
		s.Variant = kernel.Wide
	}
	if s.Variant == kernel.Streaming && pairs {
		s.Ahead = c.CPU.PairAhead
	} else if g.IsCompact() && c.Rows >= tuning.LowRows {
		s.Ahead = max(s.Ahead, tuning.TallCompactAhead)
	}
	if c.isCached() {
		s.TaskWork = tuning.LoneTaskWork
	}
	s.Stretch, s.Group, s.Alternates = tuning.StreamDepth, s.Span, c.Place == Spilling
	if c.Place == Scratch {
		s.takeGroups(c, tuning.GroupBytes)
	}
}

func (s *Strategy) chooseTiles(c *Case) {
	g, cpu := c.Kernel, c.CPU
	s.Variant, s.Staggers = c.variantOfTiles(), c.IsThin && g.RowUnit == 1
	s.CopiesX = s.Variant == kernel.HalfPanels || c.Rows > tuning.CopyRows && c.Outputs >= tuning.CopyOutputs
	isFew := c.Rows <= tuning.FewRows && c.Place != Scratch
	goesInOrder := cpu.InOrder && isFew && g.Widens() && !c.isCached()
	switch {
	case c.Place == Scratch:
		s.Prefetch = Nothing
	case c.trustsCache():
		s.Prefetch = Own
	default:
		s.Prefetch = NextGroup
	}

	// Several tiles on weights that need widening never wait on memory.
	waitsOnMemory := c.Rows <= g.MemoryRows && s.Prefetch == NextGroup && s.Variant != kernel.Wide && !g.Widens()
	switch {
	case s.Variant == kernel.HalfPanels && !c.StagesX:
		s.Stretch, s.Group, s.Span = c.stretchUpTo(tuning.HalvesDepth), 1, 1
	case goesInOrder && !c.StagesX && s.Variant == kernel.Decoding: // which gains 2 to 3%
		s.Stretch, s.Group, s.Span = c.stretchUpTo(tuning.StreamDepth), 1, 1
	case goesInOrder && !c.StagesX:
		s.Stretch, s.Group, s.Span = c.stretchUpTo(tuning.StretchDepth), 1, 1
	case waitsOnMemory && !c.StagesX:
		s.takeShortStretches(c)
	case isFew:
		s.takeGroups(c, cpu.FewRowsGroupBytes)
	default:
		s.takeGroups(c, tuning.GroupBytes)
	}
	if c.isCached() && c.Place != Scratch && g.MemoryRows < c.Rows && c.Rows <= tuning.CachedTaskRows {
		s.TaskWork = cpu.CachedTaskWork
	}
}

func (c *Case) variantOfTiles() kernel.Variant {
	g := c.Kernel
	hasTiles := func(count int) bool { return c.Rows > (count-1)*g.Rows }
	widensFreely := c.CPU.WidensFreely && g.Widens()
	switch {
	case c.Rows < len(g.Tiles):
		return kernel.HalfPanels
	case g.PanelUnit() > 1:
		return kernel.Wide
	case widensFreely && g.Tiles[g.Rows].Decoding != nil:
		return kernel.Decoding
	case !widensFreely && g.WidenTiles > 0 && hasTiles(g.WidenTiles):
		return kernel.Widening
	case g.Tiles[g.Rows].Sparse != nil && hasTiles(g.Streams):
		return kernel.Sparse
	case c.Rows == g.WideRows && c.isCached() && c.Place != Scratch:
		return kernel.Wide
	}
	return kernel.Plain
}

// takeShortStretches keeps the weights in the L1 cache, and the streams moving.
func (s *Strategy) takeShortStretches(c *Case) {
	bytes := c.CPU.TwoTilesBytes
	if c.Rows > 2*c.Kernel.Rows {
		bytes = c.CPU.ThreeTilesBytes
	}
	s.Stretch = c.stretchUpTo(bytes / c.depthBytes())
	s.Group = max(1, bytes/(c.depthBytes()*s.Stretch))
	s.Span = s.Group
}

// takeGroups keeps so many bytes of weights in the L2 cache.
func (s *Strategy) takeGroups(c *Case, bytes int) {
	depth := tuning.StretchDepth
	switch {
	case c.Spreads:
		depth = tuning.SpreadDepth
	case c.Kernel.PanelUnit() > 1:
		depth = tuning.TallDepth
	case c.Kernel.HasIntegers(): // whose x has half the bytes
		depth *= 2
	}
	if s.Variant == kernel.Widening {
		bytes /= 2
	}
	s.Stretch = c.stretchUpTo(depth)
	s.Group = max(1, bytes/(c.depthBytes()*s.Stretch))
	if unit := c.Kernel.PanelUnit(); unit > 1 {
		s.Group = max(unit, s.Group-s.Group%unit)
		s.Span -= s.Span % unit
	}
}

// stretchUpTo cuts k into stretches of about equal length, so that each can prefetch the next.
func (c *Case) stretchUpTo(most int) int {
	unit := c.Kernel.DepthUnit()
	units, mostUnits := max(1, (c.Depth+unit-1)/unit), max(1, most/unit)
	stretches := (units + mostUnits - 1) / mostUnits
	return (units + stretches - 1) / stretches * unit
}

// depthBytes returns the size of a plain panel's weights for one k.
func (c *Case) depthBytes() int { return c.Kernel.Width * c.Kernel.Type.Size() }

func (c *Case) isCached() bool { return c.Place < ThirdLevel }

func (c *Case) trustsCache() bool {
	isTrusted := c.CPU.TrustedWidth > 0 && c.Kernel.Width >= c.CPU.TrustedWidth
	return isTrusted && c.isCached() && c.Rows <= c.Kernel.MemoryRows
}

// ownAhead returns how many bytes ahead a tile on one panel prefetches its own weights.
func (c *Case) ownAhead() int {
	switch {
	case c.IsLinear && c.isCached():
		return tuning.StreamAhead
	case c.IsLinear:
		return c.CPU.LinearAhead
	case c.Kernel.Order == kernel.SplitIntegers: // whose tiles reach through a whole block before they prefetch
		return c.Kernel.Offset(c.Kernel.DepthUnit()) + c.CPU.PlainAhead
	case c.Kernel.IsCompact():
		return c.CPU.CompactAhead
	case c.Place == Memory && c.Kernel.Type.Size() == 2:
		return c.CPU.NarrowAhead
	}
	return c.CPU.PlainAhead
}
