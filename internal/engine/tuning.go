package engine

// The driver's tuning numbers, but for those in family.go, which differ between CPUs. None of them changes a result.
const (
	// StretchDepth is the most k of one kernel call. Six rows of it fill most of a
	// 32 KiB L1 cache; half as much pays 3% more for loading and storing sums.
	StretchDepth = 1024
	// StreamDepth replaces it when there is a single tile, which reuses nothing.
	// A call then reads 1 MiB from memory at most, or 2 MiB from cache, in about 100 µs.
	StreamDepth = 4096

	// groupBytes of weights stay in the L2 cache beside the next group, which is
	// being prefetched, and x. A larger group reads x from L3 less often.
	groupBytes = 128 << 10

	// Up to a kernel's MemoryRows, a stretch usually has only shortStretchBytes of weights. Those stay in the
	// L1 cache and the streams never pause, which gains 10 to 25%, and costs up to 8% on a cached layer.
	shortStretchBytes = 16 << 10

	// CachedBytes is the largest layer that may stay in the L2 caches between calls.
	CachedBytes = 4 << 20
	// thirdLevelBytes is the same for the L3 cache.
	thirdLevelBytes = 16 << 20
	// streamAhead is how many bytes ahead a single tile usually prefetches in each stream: about one memory latency.
	streamAhead = 1024
	// A lone compact tile of lowRows or more loses 3% on Zen 5 with less than tallCompactAhead.
	tallCompactAhead = 384

	// Up to fewRows, a block passes over its weights so quickly that the order of its reads matters.
	fewRows = 36
	// halvesDepth is the stretch of two tiles that take half a panel each. Twelve rows of it fill most of a 32 KiB L1 cache.
	halvesDepth = StretchDepth / 2

	// BlockRows is the most rows that share one pass over the weights. By then
	// that pass takes under 1 GB/s for each core, and x's stretch is 1 MiB.
	BlockRows = 264
	// splitRows is the fewest rows worth another pass over the weights, just to make more tasks.
	splitRows = 24
	// Widening them again takes more, unless the threads would be short of tasks.
	wideningSplitRows = 96
	// sumsBytes bounds a span's sums, and with them scratch memory.
	sumsBytes = 512 << 10
	// gateBytes bounds each half of a gated product that a task holds at a time.
	gateBytes = 256 << 10

	// Work is counted in multiply-adds. Reading the weights costs as much as weightRows more rows.
	weightRows = 4
	// Finishing an output costs as much as outputDepth more values of k.
	outputDepth = 8
	// threadWork, about 1.5 µs, is the least that pays for handing it to another thread.
	threadWork = 160_000
	// taskWork, about 10 µs, is the least for further tasks, which even out slow cores.
	taskWork = 700_000
	// A lone tile on a cached layer spends longer on starting its streams, and gains 2 to 7% from loneTaskWork.
	loneTaskWork = 2 * taskWork
	// With cachedTaskWork, a panel seldom moves to another core's L2 cache. That gains Zen 5 up to 10%, above a
	// kernel's MemoryRows and up to cachedTaskRows. Elsewhere it only makes a slow core count for more.
	cachedTaskWork = 8 * taskWork
	cachedTaskRows = 96
	// tasksPerThread is enough that the wait for the last task is under 2% of a call.
	tasksPerThread = 32
	// Columns are cut in units of a group, up to unitPanels, so that a tile's x serves
	// several panels. That gives way if it leaves under wholeUnitTasks for each thread.
	unitPanels     = 4
	wholeUnitTasks = 4
	// Cutting rows reads the weights again, so it stops at rowCutTasks for each thread.
	rowCutTasks = 8

	// Up to splitRows, tasks are cut more finely until the threads are evenEnough in use, but not below tiles of lowRows.
	evenEnough = 0.88
	lowRows    = 4

	// A cached layer of up to thinOutputs has so few panels that they share out unevenly.
	// It is cut by rows alone, if each thread gets thinRows, which gains up to 25%.
	thinOutputs = 128
	thinRows    = 4

	// Rows of x that are a multiple of collidingBytes apart share their cache sets. Copying them apart
	// gains 2 to 3% on Zen 3 and costs Ice Lake 1%, with over copyRows rows and copyOutputs outputs.
	// Tiles on half a panel always need the copy, since they have more rows than the L1 cache has ways.
	collidingBytes = 4096
	copyRows       = 32
	copyOutputs    = 2048

	// SharedBytes bounds what a call packs for all its tasks. More goes in batches.
	SharedBytes = 16 << 20
	// A converting task takes at least so many values, and rows that fill a cache line of a transposed x.
	convertTaskValues = 1 << 15
	convertTaskRows   = 16

	// packBlockBytes of each row are packed before the next strip, so that the
	// panel's lines are still in cache when that strip completes them.
	packBlockBytes = 512
	// Weights that are stored [in, out] are packed in runs of SpreadOutputs, and prefetched spreadAheadRows
	// ahead. A task that packs its own takes spreadDepth of k at a time, to make its runs as long.
	SpreadOutputs   = 256
	spreadAheadRows = 4
	spreadDepth     = 128

	// A stream's padding is at most one part in so many.
	plainSlack, compactSlack = 32, 256
	// If more than one value in tailShare has the highest magnitude of a sample, the tail goes on into the next.
	tailShare = 24

	// Unpacked weights of up to SmallBytes stay in cache however they lie. Larger ones are read inPlaceDepth
	// rows at a time, along spans of inPlaceSpan outputs whose sums stay in the L1 cache.
	SmallBytes   = 64 << 10
	inPlaceDepth = 8
	inPlaceSpan  = 2048
)
