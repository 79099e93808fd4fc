package strategy

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/engine/kernel"
	"github.com/packmul/packmul/internal/engine/tuning"
	"github.com/packmul/packmul/internal/memory/view"
)

// Each table is for one row of CPUs, on a layer with 4,096 inputs. A stretch is values of k, and a group is panels.
var tables = map[string]string{
	"Zen 3": `
		kernel     weights  place    rows | variant   prefetch   ahead stretch group
		avx2       float32  L2          1 | wide      own          256    4096   all
		avx2       float32  memory      1 | plain     own          256    4096   all
		avx2       float32  L2          7 | wide      next-group     -    1024     1
		avx2       float32  memory      7 | plain     next-group     -     256     1
		avx2       float32  memory     16 | plain     next-group     -    1024     1
		avx2       float32  memory     64 | sparse    next-group     -    1024     2
		avx2       bfloat16 L3          2 | plain     own          256    4096   all
		avx2       bfloat16 memory      2 | plain     own          256    4096   all
		avx2       bfloat16 memory     64 | plain     next-group     -    1024     4
		avx2       compact  memory      1 | plain     own          384    4096   all
		avx2       compact  memory      4 | plain     own          384    4096   all
		avx2       compact  memory      8 | decoding  next-group     -    4096     1
		avx2       compact  memory     64 | decoding  next-group     -    1024     4
		avx2       float32  spilling    1 | streaming own          256    4096   all`,
	"Zen 4": `
		kernel     weights  place    rows | variant   prefetch   ahead stretch group
		avx512     float32  L2          1 | wide      own          384    4096   all
		avx512     float32  memory      1 | streaming own          384    4096   all
		avx512     float32  L2          7 | plain     next-group     -     256     1
		avx512     float32  memory      7 | plain     next-group     -     256     1
		avx512     float32  memory     16 | plain     next-group     -     512     1
		avx512     float32  memory     64 | plain     next-group     -    1024     1
		avx512     bfloat16 L3          2 | streaming own          384    4096   all
		avx512     bfloat16 memory      2 | streaming own          384    4096   all
		avx512     bfloat16 memory     64 | widening  next-group     -    1024     1
		avx512     compact  memory      1 | streaming own         1024    4096   all
		avx512     compact  memory      4 | streaming own         1024    4096   all
		avx512     compact  memory      8 | halves    next-group     -     512     1
		avx512     compact  memory     64 | widening  next-group     -    1024     1
		avx512bf16 compact  memory     16 | widening  next-group     -    1024     1`,
	"Zen 5": `
		kernel     weights  place    rows | variant   prefetch   ahead stretch group
		avx512     float32  L2          1 | plain     own          256    4096   all
		avx512     float32  memory      1 | streaming own          256    4096   all
		avx512     float32  L2          7 | plain     own          256    1024     1
		avx512     float32  memory      7 | plain     next-group     -      64     1
		avx512     float32  memory     16 | plain     next-group     -      64     1
		avx512     float32  memory     64 | plain     next-group     -    1024     1
		avx512     bfloat16 L3          2 | streaming own          256    4096   all
		avx512     bfloat16 memory      2 | streaming own         1024    4096   all
		avx512     bfloat16 memory     64 | plain     next-group     -    1024     1
		avx512     linear   memory      1 | linear    own         6144    4096   all
		avx512     linear   memory      8 | halves    next-group     -     512     1
		avx512     compact  memory      1 | streaming own          256    4096   all
		avx512     compact  memory      4 | streaming own          384    4096   all
		avx512     compact  memory      8 | halves    next-group     -     512     1
		avx512     compact  memory     64 | decoding  next-group     -    1024     1
		avx2       float32  L2          1 | wide      own          256    4096   all
		int16-winograd linear memory    1 | linear    own         6144    4096   all
		int16-winograd linear memory   16 | widening  next-group     -     256     1
		int16-winograd float32 memory  64 | sparse    next-group     -    2048     1
		avx512     float32  scratch    64 | plain     nothing        -    1024     1`,
	"other": `
		kernel     weights  place    rows | variant   prefetch   ahead stretch group
		avx512     float32  L2          1 | wide      own         1024    4096   all
		avx512     float32  memory      1 | streaming own         1024    4096   all
		avx512     float32  L2          7 | plain     next-group     -      64     1
		avx512     float32  memory      7 | plain     next-group     -      64     1
		avx512     float32  memory     16 | plain     next-group     -      64     1
		avx512     float32  memory     64 | plain     next-group     -    1024     1
		avx512     bfloat16 L3          2 | streaming own         1024    4096   all
		avx512     bfloat16 memory      2 | streaming own         1024    4096   all
		avx512     bfloat16 memory     64 | widening  next-group     -    1024     1
		avx512     compact  memory      1 | streaming own         1024    4096   all
		avx512     compact  memory      4 | streaming own         1024    4096   all
		avx512     compact  memory      8 | halves    next-group     -     512     1
		avx512     compact  memory     64 | widening  next-group     -    1024     1
		amx        compact  memory     16 | streaming own         1024    4096   all
		amx        compact  memory     64 | widening  next-group     -    1024     1
		neon       float32  L2          1 | wide      own         1024    4096   all
		neon       bfloat16 memory     16 | widening  next-group     -    1024     2
		neonbf16   bfloat16 memory     16 | plain     next-group     -    1024     4
		portable   float32  memory      1 | plain     own         1024    4096   all`,
}

var (
	places     = []string{"scratch", "L2", "spilling", "L3", "memory"}
	variants   = []string{"plain", "wide", "streaming", "linear", "sparse", "halves", "widening", "decoding"}
	prefetches = []string{"own", "next-group", "nothing"}
	types      = map[string]view.DType{"float32": view.Float32, "bfloat16": view.BFloat16, "compact": view.BFloat16,
		"linear": view.BFloat16}
)

// caseOf reports false for a kernel of another architecture.
func caseOf(t *testing.T, cpu *tuning.CPU, columns []string) (Case, bool) {
	at := slices.IndexFunc(kernel.Sets(), func(s *kernel.Set) bool { return s.Name() == columns[0] })
	if at < 0 {
		return Case{}, false
	}
	rows, err := strconv.Atoi(columns[3])
	require.NoError(t, err)
	c := Case{CPU: cpu, Place: Place(slices.Index(places, columns[2])), Rows: rows, Depth: 4096}
	c.IsLinear = columns[1] == "linear"
	c.Kernel = kernel.Sets()[at].Choose(types[columns[1]], 4096, c.IsLinear || columns[1] == "compact")
	return c, true
}

func describe(s Strategy) string {
	ahead, group := "-", "all"
	if s.Prefetch == Own {
		ahead = strconv.Itoa(s.Ahead)
	}
	if s.Stretch < tuning.StreamDepth || s.Group == 1 {
		group = strconv.Itoa(s.Group)
	}
	return fmt.Sprint(variants[s.Variant], " ", prefetches[s.Prefetch], " ", ahead, " ", s.Stretch, " ", group)
}

func TestEachRowOfCPUsHasTheStrategiesOfItsTable(t *testing.T) {
	for _, cpu := range tuning.CPUs {
		lines := strings.Split(strings.TrimSpace(tables[cpu.Name]), "\n")[1:]
		require.NotEmpty(t, lines, cpu.Name)
		for _, line := range lines {
			given, want, _ := strings.Cut(line, "|")
			if c, isBuilt := caseOf(t, &cpu, strings.Fields(given)); isBuilt {
				var s Strategy
				s.Choose(&c)
				assert.Equal(t, strings.Join(strings.Fields(want), " "), describe(s), "%s: %s", cpu.Name, given)
			}
		}
	}
}

func TestWhereWeightsLie(t *testing.T) {
	cpu := &tuning.CPU{SecondLevelBytes: 1 << 20}
	for megabytes, want := range map[int]Place{1: SecondLevel, 4: Spilling, 16: ThirdLevel, 17: Memory} {
		assert.Equal(t, want, PlaceOf(cpu, megabytes<<20, false, false))
		assert.Equal(t, max(want, ThirdLevel), PlaceOf(cpu, megabytes<<20, true, false))
		assert.Equal(t, Memory, PlaceOf(cpu, megabytes<<20, false, true))
	}
}
