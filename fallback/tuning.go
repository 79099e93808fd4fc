package fallback

// Every tuning number of the driver. None of them changes a result.
const (
	// stretchDepth is the most k of one kernel call. Six rows of it fill most of a
	// 32 KiB L1 cache; half as much pays 3% more for loading and storing sums.
	stretchDepth = 1024
	// streamDepth replaces it when there is a single tile, which reuses nothing.
	// A call then reads 1 MiB from memory at most, or 2 MiB from cache, in about 100 µs.
	streamDepth = 4096

	// groupBytes of weights stay in the L2 cache beside the next group, which is
	// being prefetched, and x. A larger group reads x from L3 less often.
	groupBytes = 128 << 10

	// Memory is the limit up to memoryRows rows for each eight lanes of a register: 9 rows with AVX2
	// and 18 with AVX-512. Until then a stretch has only shortStretchBytes of weights. Those stay in the
	// L1 cache and the streams never pause, which gains 10 to 25%, and costs up to 8% on a cached layer.
	memoryRows        = 9
	shortStretchBytes = 16 << 10

	// Widening 16-bit weights once pays for storing them from widenTiles tiles on. With 16 lanes there is
	// twice as much to store in each cycle, so bfloat16, which is cheap to widen, needs more tiles.
	widenTiles        = 3
	widenTilesBF16x16 = 6

	// A layer of up to cachedBytes may stay in the L2 caches between calls. There the
	// FMA's latency bounds a single tile, and on a larger layer memory does.
	cachedBytes = 4 << 20
	// streamAhead is how many bytes ahead a single tile prefetches in each stream: about one memory latency.
	streamAhead = 1024

	// blockRows is the most rows that share one pass over the weights. By then
	// that pass takes under 1 GB/s for each core, and x's stretch is 1 MiB.
	blockRows = 264
	// splitRows is the fewest rows worth another pass over the weights, just to make more tasks.
	splitRows = 24
	// Widening them again takes more, unless the threads would be short of tasks.
	wideningSplitRows = 96
	// sumsBytes bounds a span's sums, and with them scratch memory.
	sumsBytes = 512 << 10

	// Work is counted in multiply-adds. Reading the weights costs as much as weightRows more rows.
	weightRows = 4
	// Finishing an output costs as much as outputDepth more values of k.
	outputDepth = 8
	// threadWork, about 1.5 µs, is the least that pays for handing it to another thread.
	threadWork = 160_000
	// taskWork, about 10 µs, is the least for further tasks, which even out slow cores.
	taskWork = 700_000
	// tasksPerThread is enough that the wait for the last task is under 2% of a call.
	tasksPerThread = 32
	// Columns are cut in units of a group, up to unitPanels, so that a tile's x serves
	// several panels. That gives way if it leaves under wholeUnitTasks for each thread.
	unitPanels     = 4
	wholeUnitTasks = 4
	// Cutting rows reads the weights again, so it stops at rowCutTasks for each thread.
	rowCutTasks = 8

	// A cached layer of up to thinOutputs has so few panels that they share out unevenly.
	// It is cut by rows alone, if each thread gets thinRows, which gains up to 25%.
	thinOutputs = 128
	thinRows    = 4

	// Rows of x that are a multiple of collidingBytes apart share their cache sets. Copying them apart
	// gains 2 to 3% on Zen 3 and costs Ice Lake 1%, with over copyRows rows and copyOutputs outputs.
	collidingBytes = 4096
	copyRows       = 32
	copyOutputs    = 2048

	// convertedBytes bounds one call's converted x. A taller x goes in batches.
	convertedBytes = 16 << 20
	// A converting task takes at least so many values, and rows that fill a cache line of a transposed x.
	convertTaskValues = 1 << 15
	convertTaskRows   = 16

	// packTaskBytes, about 300 µs, keeps threads far enough apart that they seldom fault on the same huge page.
	packTaskBytes = 2 << 20
)
