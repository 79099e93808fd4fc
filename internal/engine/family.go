package engine

import "github.com/klauspost/cpuid/v2"

// A family has the tuning numbers that differ between CPUs. None of them changes a result.
type family struct {
	// A lone tile prefetches so many bytes ahead in each stream, which is about one
	// memory latency: on one plain panel, on one compact panel, and on two plain ones.
	plainAhead, compactAhead, pairAhead int
	// narrowAhead, unless it is 0, replaces plainAhead for 16-bit weights that come from memory.
	narrowAhead int
	// fewStreams is whether a lone tile reads one panel from memory and two from the L3 cache, in place of two and four.
	fewStreams bool
	// inOrder is whether up to fewRows take 16-bit weights a panel at a time through all
	// of k. The tile that widens them then prefetches its own, since it is as slow as memory.
	inOrder bool
	// widensFreely is whether widening has pipes of its own. Tiles then share no float32 copy, which gains up to 15%.
	widensFreely bool
	// trustsCache is whether a few tiles on a cached layer take long stretches and tasks, and prefetch no next group.
	// On AVX-512 that gains about 10%, and loses up to 20% if the layer should have been called Cold.
	trustsCache bool
	// Up to a kernel's MemoryRows, a stretch has so many bytes of weights: for two tiles, and for three.
	twoTilesBytes, threeTilesBytes int
	// fewRowsGroupBytes replaces groupBytes for up to fewRows, whose next group is needed so soon that all of it waits in the L2 cache.
	fewRowsGroupBytes int
	// secondLevelBytes is what two cores' L2 caches hold. A larger layer comes from the L3 cache at best.
	secondLevelBytes int
}

var (
	// usual was tuned on Ice Lake and Skylake.
	usual = family{
		plainAhead: streamAhead, compactAhead: streamAhead, pairAhead: streamAhead / 2,
		twoTilesBytes: shortStretchBytes, threeTilesBytes: shortStretchBytes,
		fewRowsGroupBytes: groupBytes, secondLevelBytes: CachedBytes,
	}
	// earlyZen was tuned on Zen 3, which has an L2 cache of 512 KiB and keeps few misses in flight. Against
	// the usual numbers, a few rows from memory gain 12 to 18%, or 25% and more if they are compact.
	earlyZen = family{
		plainAhead: 256, compactAhead: 384, pairAhead: 256, fewStreams: true, inOrder: true, widensFreely: true,
		twoTilesBytes: shortStretchBytes, threeTilesBytes: shortStretchBytes,
		fewRowsGroupBytes: groupBytes / 2, secondLevelBytes: 1 << 20,
	}
	// zen4 reads as well from its L2 cache as from its L1, so short stretches only add calls. Against the
	// usual numbers, 7 to 18 rows on a cached layer gain 12 to 16%, and a lone tile from memory 10 to 25%.
	zen4 = family{
		plainAhead: 384, compactAhead: streamAhead, pairAhead: 256,
		twoTilesBytes: groupBytes / 2, threeTilesBytes: groupBytes,
		fewRowsGroupBytes: groupBytes, secondLevelBytes: CachedBytes,
	}
	// zen5 widens beside its FMAs. Against the usual numbers, 13 to 64 rows of 16-bit weights gain 3 to 15%, and
	// a lone tile gains 3 to 10% from memory and up to 25% from the L3 cache.
	zen5 = family{
		plainAhead: 256, compactAhead: 256, pairAhead: 256, narrowAhead: streamAhead,
		widensFreely: true, trustsCache: true,
		twoTilesBytes: shortStretchBytes, threeTilesBytes: shortStretchBytes,
		fewRowsGroupBytes: groupBytes, secondLevelBytes: CachedBytes,
	}
)

var hostFamily = familyOf(&cpuid.CPU)

// zen3And4 is the family that CPUID gives both. Zen 4 has twice the L2 cache.
const zen3And4 = 0x19

func familyOf(cpu *cpuid.CPUInfo) *family {
	switch {
	case cpu.VendorID != cpuid.AMD:
		return &usual
	case cpu.Cache.L2 <= 512<<10 && !cpu.Has(cpuid.AVX512F):
		return &earlyZen
	case cpu.Family == zen3And4:
		return &zen4
	case cpu.Family > zen3And4:
		return &zen5
	}
	return &usual
}
