// Package tuning is the table of every number that was chosen for speed, each with its reason. None of them changes a
// result. The driver reads them as it runs, and the generator as it writes the tiles.
package tuning

// A CPU is the numbers that differ between CPUs.
type CPU struct {
	Name string
	Models

	// A lone tile prefetches so many bytes ahead in each stream, which is about one memory latency: on one plain panel,
	// on one of 16-bit weights from memory, on one compact panel, and on two panels.
	PlainAhead, NarrowAhead, CompactAhead, PairAhead int
	// Unless LinearAhead is 0, compact weights on AVX-512 and the 4-bit copy lie in one stream, and are prefetched so
	// far ahead. Plain weights stay in eight, since one loses them over 10% at 16 rows.
	LinearAhead int
	// Up to a kernel's MemoryRows, a stretch has so many bytes of weights: for two tiles, and for three.
	TwoTilesBytes, ThreeTilesBytes int
	// FewRowsGroupBytes replaces GroupBytes for up to FewRows, whose next group is needed so soon that all of it waits
	// in the L2 cache.
	FewRowsGroupBytes int
	// SecondLevelBytes is what two cores' L2 caches hold. A larger layer comes from the L3 cache at best.
	SecondLevelBytes int
	// CachedTaskWork replaces TaskWork on a cached layer, above a kernel's MemoryRows and up to CachedTaskRows. With
	// more, a panel seldom moves to another core's L2 cache, but a slow core counts for more.
	CachedTaskWork int
	// On panels of TrustedWidth and more, unless that is 0, a few tiles on a cached layer take long stretches and
	// prefetch no next group. That gains about 10%, and loses up to 20% if the layer should have been called Cold.
	TrustedWidth int

	// FewStreams is whether a lone tile reads one panel from memory and two from the L3 cache, and not two and four.
	FewStreams bool
	// InOrder is whether up to FewRows take 16-bit weights a panel at a time through all of k.
	InOrder bool
	// WidensFreely is whether widening has pipes of its own. Tiles then share no float32 copy, which gains up to 15%.
	WidensFreely bool
	// AddsFreely is whether two pipes add integers beside the two that multiply them, so that Winograd's product gains.
	AddsFreely bool
}

// CPUs has a row for each kind. The first that fits is used.
var CPUs = [...]CPU{
	// Zen 3 has an L2 cache of 512 KiB, and keeps few misses in flight. Against the last row, a few rows from memory
	// gain 12 to 18%, or 25% and more if they are compact.
	{
		Name: "Zen 3", Models: Models{Vendor: "AMD", MostL2: 512 << 10, MostVectorBits: 256},
		PlainAhead: 256, NarrowAhead: 256, CompactAhead: 384, PairAhead: 256,
		TwoTilesBytes: ShortStretchBytes, ThreeTilesBytes: ShortStretchBytes,
		FewRowsGroupBytes: GroupBytes / 2, SecondLevelBytes: 1 << 20, CachedTaskWork: TaskWork,
		FewStreams: true, InOrder: true, WidensFreely: true,
	},
	// Zen 5 widens beside its FMAs. 13 to 64 rows of 16-bit weights gain 3 to 15%, a lone tile 3 to 10% from memory
	// and up to 25% from the L3 cache, and its larger tasks up to 10%. One stream gains a token about 20%.
	{
		Name: "Zen 5", Models: Models{Vendor: "AMD", FirstFamily: 0x1a},
		PlainAhead: 256, NarrowAhead: StreamAhead, CompactAhead: 256, PairAhead: 256,
		TwoTilesBytes: ShortStretchBytes, ThreeTilesBytes: ShortStretchBytes,
		FewRowsGroupBytes: GroupBytes, SecondLevelBytes: CachedBytes, CachedTaskWork: 8 * TaskWork,
		LinearAhead: 6 << 10, TrustedWidth: 32, WidensFreely: true, AddsFreely: true,
	},
	// Zen 4 reads as well from its L2 cache as from its L1, so short stretches only add calls. 7 to 18 rows on a cached
	// layer gain 12 to 16%, and a lone tile from memory 10 to 25%.
	{
		Name: "Zen 4", Models: Models{Vendor: "AMD", FirstFamily: 0x19},
		PlainAhead: 384, NarrowAhead: 384, CompactAhead: StreamAhead, PairAhead: 256,
		TwoTilesBytes: GroupBytes / 2, ThreeTilesBytes: GroupBytes,
		FewRowsGroupBytes: GroupBytes, SecondLevelBytes: CachedBytes, CachedTaskWork: TaskWork,
		AddsFreely: true,
	},
	// This was tuned on Ice Lake and Skylake.
	{
		Name:       "other",
		PlainAhead: StreamAhead, NarrowAhead: StreamAhead, CompactAhead: StreamAhead, PairAhead: StreamAhead / 2,
		TwoTilesBytes: ShortStretchBytes, ThreeTilesBytes: ShortStretchBytes,
		FewRowsGroupBytes: GroupBytes, SecondLevelBytes: CachedBytes, CachedTaskWork: TaskWork,
	},
}

// Loops and caches.
const (
	// StretchDepth is the most k of one kernel call. Six rows of it fill most of a
	// 32 KiB L1 cache; half as much pays 3% more for loading and storing sums.
	StretchDepth = 1024
	// StreamDepth replaces it when there is a single tile, which reuses nothing.
	// A call then reads 1 MiB from memory at most, or 2 MiB from cache, in about 100 µs.
	StreamDepth = 4096

	// GroupBytes of weights stay in the L2 cache beside the next group, which is
	// being prefetched, and x. A larger group reads x from L3 less often.
	GroupBytes = 128 << 10
	// Up to a kernel's MemoryRows, a stretch usually has only ShortStretchBytes of weights. Those stay in the
	// L1 cache and the streams never pause, which gains 10 to 25%, and costs up to 8% on a cached layer.
	ShortStretchBytes = 16 << 10

	// CachedBytes is the largest layer that may stay in the L2 caches between calls.
	CachedBytes = 4 << 20
	// ThirdLevelBytes is the same for the L3 cache.
	ThirdLevelBytes = 16 << 20
	// StreamAhead is how many bytes ahead a single tile usually prefetches in each stream: about one memory latency.
	StreamAhead = 1024
	// Calls on LearningBytes or more take long enough to show whether such a distance should be halved or doubled.
	LearningBytes = 512 << 10
	// NibbleAhead is the same for the 4-bit copy's four. On Zen 3, twice or half as far loses 3 to 10%.
	NibbleAhead = 640
	// A lone compact tile of LowRows or more loses 3% on Zen 5 with less than TallCompactAhead.
	TallCompactAhead = 384

	// Up to FewRows, a block passes over its weights so quickly that the order of its reads matters.
	FewRows = 36
	// HalvesDepth is the stretch of two tiles on half a panel each. Twelve rows of it fill most of a 32 KiB L1 cache.
	HalvesDepth = StretchDepth / 2
	// BlockRows is the most rows that share one pass over the weights. By then
	// that pass takes under 1 GB/s for each core, and x's stretch is 1 MiB.
	BlockRows = 264
	// SumsBytes bounds a span's sums, and with them scratch memory.
	SumsBytes = 512 << 10
	// GateBytes bounds each half of a gated product that a task holds at a time.
	GateBytes = 256 << 10

	// Rows of x that are a multiple of CollidingBytes apart share their cache sets. Copying them apart
	// gains 2 to 3% on Zen 3 and costs Ice Lake 1%, with over CopyRows rows and CopyOutputs outputs.
	// Tiles on half a panel always need the copy, since they have more rows than the L1 cache has ways.
	CollidingBytes = 4096
	CopyRows       = 32
	CopyOutputs    = 2048
)

// Tasks.
const (
	// Work is counted in multiply-adds. Reading the weights costs as much as WeightRows more rows.
	WeightRows = 4
	// Finishing an output costs as much as OutputDepth more values of k.
	OutputDepth = 8
	// ThreadWork, about 1.5 µs, is the least that pays for handing it to another thread.
	ThreadWork = 160_000
	// TaskWork, about 10 µs, is the least for further tasks, which even out slow cores.
	TaskWork = 700_000
	// A lone tile on a cached layer spends longer on starting its streams, and gains 2 to 7% from LoneTaskWork.
	LoneTaskWork = 2 * TaskWork
	// Integers multiply faster, so their tasks take Int16TaskFactor times the work.
	Int16TaskFactor = 4
	// CachedTaskRows bounds the calls that take a CPU's CachedTaskWork.
	CachedTaskRows = 96
	// TasksPerThread is enough that the wait for the last task is under 2% of a call.
	TasksPerThread = 32

	// SplitRows is the fewest rows worth another pass over the weights, just to make more tasks.
	SplitRows = 24
	// Widening them again takes WideningSplitRows, unless the threads would be short of tasks.
	WideningSplitRows = 96
	// Columns are cut in units of a group, up to UnitPanels, so that a tile's x serves
	// several panels. That gives way if it leaves under WholeUnitTasks for each thread.
	UnitPanels     = 4
	WholeUnitTasks = 4
	// Cutting rows reads the weights again, so it stops at RowCutTasks for each thread.
	RowCutTasks = 8
	// Up to SplitRows, tasks are cut more finely until the threads are EvenEnough in use, but not below LowRows.
	EvenEnough = 0.88
	LowRows    = 4

	// A cached layer of integers is cut by rows alone if each thread gets Int16SplitRows, or one tile if the layer fits
	// its L2 cache. With fewer, each thread rounds all of x if it has OwnInputOutputs, or twice that on a larger layer.
	// That gains up to 35% where the cores share no cache, and OwnInputBytes bounds it.
	Int16SplitRows  = 32
	OwnInputOutputs = 160
	OwnInputBytes   = 2 << 20

	// A cached layer of up to ThinOutputs has so few panels that they share out unevenly.
	// It is cut by rows alone, if each thread gets ThinRows, which gains up to 25%.
	ThinOutputs = 128
	ThinRows    = 4
	// A larger layer takes narrower panels if there are ThreadsPerPanel for each of the widest. Those can halve
	// the speed of a batch, so they wait until one row has that much more to gain.
	ThreadsPerPanel = 4
)

// Packing, and products whose weights are not packed.
const (
	// SharedBytes bounds what a call packs for all its tasks. More goes in batches.
	SharedBytes = 16 << 20
	// A task that converts or packs takes at least CopyTaskValues, about 10 µs. One that converts
	// takes ConvertTaskRows, which fill a cache line of a transposed x.
	CopyTaskValues  = 1 << 15
	ConvertTaskRows = 16
	// One that rounds x takes RoundTaskValues, about 1 µs.
	RoundTaskValues = 1 << 13
	// PackTaskBytes, about 300 µs, keeps threads far enough apart that they seldom fault on the same huge page.
	PackTaskBytes = 2 << 20

	// A routine that goes once along a row of weights prefetches so many bytes ahead.
	RunAhead = 4 << 10

	// PackBlockBytes of each row are packed before the next strip, so that the
	// panel's lines are still in cache when that strip completes them.
	PackBlockBytes = 512
	// Weights that are stored [in, out] are packed in runs of SpreadOutputs, and prefetched SpreadAheadRows
	// ahead. A task that packs its own takes SpreadDepth of k at a time, to make its runs as long.
	SpreadOutputs   = 256
	SpreadAheadRows = 4
	SpreadDepth     = 128

	// A stream's padding is at most one part in so many.
	PlainSlack   = 32
	CompactSlack = 256
	// If more than one value in TailShare has the highest magnitude of a sample, the tail goes on into the next.
	TailShare = 24

	// Unpacked weights of up to SmallBytes stay in cache however they lie. Larger ones are read InPlaceDepth
	// rows at a time, along spans of InPlaceSpan outputs whose sums stay in the L1 cache.
	SmallBytes   = 64 << 10
	InPlaceDepth = 8
	InPlaceSpan  = 2048
	// Up to StreamedRows rows take less time to multiply than such weights take to pack. A task then takes
	// runs of StreamedOutputs or more, so that the hardware can prefetch them.
	StreamedRows    = 12
	StreamedOutputs = 1024
)

// None of these has been timed. From TallRows and TallOutputs on, tall tiles save more instructions than packing x
// takes. With a stretch of TallDepth, a panel and eight rows of x stay in a Neoverse's L1 cache between two passes.
const (
	TallRows    = 16
	TallOutputs = 192
	TallDepth   = 512
)

// NEONCompactThreads is from a model, and not a measurement. NEON decodes 10 to 21 GB/s. By Arm's figures a lone core
// of a Graviton reads 21 to 37, but a whole socket only 170 to 470.
const NEONCompactThreads = 32

// CompactLimits say which layers are worth storing in 12 bits a weight.
type CompactLimits struct {
	NeedsFastDecoding bool // which keeps ahead of memory
	CachedBytes       int  // up to which a layer gains nothing
	// These are the most for each weight, and for each turn.
	BytesPerWeight, EscapesPerWeight, EscapedTurns float64
}

// Compact lets escapes take an eighth of a bit for each weight. A turn that has any takes about as long as reading it
// plain would, so up to half of the turns may.
var Compact = CompactLimits{
	NeedsFastDecoding: true, CachedBytes: CachedBytes,
	BytesPerWeight: 1.75, EscapesPerWeight: 1.0 / 256, EscapedTurns: 0.5,
}

// The generator builds these into the tiles, so run make generate after changing one.
const (
	// TileRows of four registers, or of two, leave just enough for the operands.
	TileRows = 6
	// Arm's own best tiles have TallTileRows by twelve outputs, of which four fill TallTilePanels.
	TallTileRows   = 8
	TallTilePanels = 3
	// X86Streams is how many streams the weights are dealt among. The hardware
	// prefetches each on its own: on Ice Lake, eight read 1.4 times as fast as one.
	X86Streams = 8

	// Up to so many rows of compact weights take half an AVX-512 panel at a time. On Zen 5 that beats shared decoding
	// by 4 to 7% with FMAs, and by up to 20% with VDPBF16PS. On AVX2 each FMA would need a load of its own.
	HalfRows    = 10
	HalfDotRows = 12

	// Memory is the limit up to so many rows: nine for each eight lanes, and four on NEON.
	AVX2MemoryRows   = 9
	AVX512MemoryRows = 18
	NEONMemoryRows   = 4
	// AVX2WideRows end in a tile that is too low to hide the FMA's latency. Two panels gain it 3 to 11% on Zen 3.
	AVX2WideRows = TileRows + 1

	// Widening 16-bit weights once pays for storing them from WidenTiles on, and decoding them from DecodeTiles.
	WidenTiles  = 3
	DecodeTiles = 2
	// With 16 lanes there is twice as much to store in each cycle, so bfloat16, which is cheap to widen, needs more.
	AVX512WidenTiles = 6

	// A tile of integers on AVX-512 has up to so many rows of two registers, and from WinogradRows on it takes that
	// form.
	AVX512Int16Rows = 8
	WinogradRows    = 4
	// Their tiles prefetch the scales so many blocks ahead.
	ScalesAhead = 4

	// A wide tile prefetches so many bytes ahead in each stream of each panel, which lie in the L2 cache.
	X86WideAhead  = 256
	NEONWideAhead = 512
	// CompactPairAhead is the same for two compact panels from memory.
	CompactPairAhead = StreamAhead
	// DirectoryAhead is the same in a compact panel's directory, which is read too slowly for the hardware to follow.
	DirectoryAhead = 64
	// BagAhead is how many ids ahead the rows of an embedding table are prefetched. On Zen 5, 16 loses 4%.
	BagAhead = 32
	// StridedPrefetchRows is the tallest strided tile that prefetches. Taller ones leave the hardware time enough.
	StridedPrefetchRows = 4
)

// WidePanels is how many panels a tile of each height reads at once from cache, on AVX2 and NEON, to have the eight
// sums that hide the FMA's latency. StreamingPanels is the same from memory on AVX2, where more streams would lose.
var (
	WidePanels      = map[int]int{1: 4, 2: 2, 3: 2}
	StreamingPanels = map[int]int{1: 2, 2: 2}
)
