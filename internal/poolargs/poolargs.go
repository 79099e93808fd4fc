// Package poolargs has what llama.cpp's flags for thread pools mean, for poolflags and for the command's sweeps.
package poolargs

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/packmul/packmul/cpus"
	"github.com/packmul/packmul/pool"
)

// ParseMask takes a mask of zeros to mean none.
func ParseMask(mask string) (cpus.Set, error) {
	digits := strings.TrimPrefix(strings.ToLower(mask), "0x")
	if digits != "" && strings.Trim(digits, "0") == "" {
		return cpus.Set{}, nil
	}
	return cpus.Parse("0x" + digits)
}

// ParseRange lets either end of a range be open.
func ParseRange(span string) (cpus.Set, error) {
	if strings.HasPrefix(span, "-") {
		span = "0" + span
	}
	if strings.HasSuffix(span, "-") {
		span += strconv.Itoa(slices.Max(cpus.Allowed().List()))
	}
	return cpus.Parse(span)
}

// Poll returns pool.Options.Poll for a level from 0 to 100.
func Poll(level int) time.Duration {
	return cmp.Or(time.Duration(level)*10*time.Microsecond, -1)
}

// A Pair is a pool for single rows and one for batches, which take turns on the same CPUs.
type Pair struct {
	Rows, Batches *pool.Pool
	Larger        *pool.Pool // one of the two
}

// OpenPair starts both pools. A batchThreads of 0 is as many as for rows.
func OpenPair(rows pool.Options, batchThreads int) (pair Pair, err error) {
	smaller, larger := rows, rows
	larger.Threads = cmp.Or(batchThreads, rows.Threads)
	first, second := &pair.Rows, &pair.Batches
	if smaller.Threads == 0 || smaller.Threads > larger.Threads {
		smaller, larger, first, second = larger, smaller, second, first
	}
	// A reservation keeps only later pools out, so the larger pool makes it, and comes last.
	if rows.Reserve {
		trial, err := pool.New(larger)
		if err != nil {
			return Pair{}, err
		}
		smaller.Reserve, smaller.CPUs, larger.CPUs = false, trial.Options().CPUs, trial.Options().CPUs
		_ = trial.Close() // it cannot fail
	}
	*first, err = pool.New(smaller)
	if err != nil {
		return Pair{}, err
	}
	*second, err = pool.New(larger)
	if err != nil {
		return Pair{}, errors.Join(err, (*first).Close())
	}
	pair.Larger = *second
	return pair, nil
}
