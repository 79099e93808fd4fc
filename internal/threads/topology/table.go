package topology

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
)

// ErrExhausted is cpus.ErrExhausted.
var ErrExhausted = errors.New("cpus: not enough unreserved cores")

// HowToAllow tells a user how to reach CPUs outside the process's affinity mask.
const HowToAllow = "to use others, such as isolated ones, start the program under taskset -c with a list that holds them"

// Table says which of a machine's cores are reserved. It is safe for concurrent use.
type Table struct {
	machine Machine
	free    atomic.Int64

	mu       sync.Mutex
	reserved []bool // by core
}

// Shared returns the process's table.
var Shared = sync.OnceValue(func() *Table { return NewTable(Host()) })

// NewTable returns a table with nothing reserved.
func NewTable(machine Machine) *Table {
	t := &Table{machine: machine, reserved: make([]bool, len(machine.Cores))}
	t.free.Store(int64(len(machine.Cores)))
	return t
}

// Request is what a new pool asks for.
type Request struct {
	CPUs     []int // empty: any
	Threads  int   // 0: one for each core, within MaxProcs
	MaxProcs int
	Near     int // the CPU whose NUMA node comes first
	Reserve  bool
}

// Grant is what a new pool gets.
type Grant struct {
	Cores    []Core // best first, each cut down to the CPUs that were asked for
	Threads  int
	Narrowed bool // whether reservations took any of those away
	held     []int
}

// FreeCores returns the number of unreserved cores.
func (t *Table) FreeCores() int { return int(t.free.Load()) }

// FreeCPUs returns the CPUs of the unreserved cores.
func (t *Table) FreeCPUs() []int {
	t.mu.Lock()
	defer t.mu.Unlock()
	_, cores, _ := t.candidates(Request{})
	return CPUs(cores)
}

// Place picks a pool's cores, and reserves them if asked to.
func (t *Table) Place(r Request) (Grant, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	indexes, cores, taken := t.candidates(r)
	if len(cores)+taken == 0 {
		return Grant{}, fmt.Errorf("none of the CPUs %s is among those allowed, %s; %s",
			FormatList(r.CPUs), FormatList(CPUs(t.machine.Cores)), HowToAllow)
	}
	threads := cmp.Or(r.Threads, max(1, min(len(cores), r.MaxProcs)))
	// A reservation gives each thread a core, unless the caller has listed sibling CPUs for them.
	room := len(Spread(cores))
	if r.Reserve && len(r.CPUs) == 0 {
		room = len(cores)
	}
	if threads > room && (r.Reserve || taken > 0) {
		return Grant{}, fmt.Errorf("%w: %d wanted, %d of %d free", ErrExhausted, threads, len(cores), len(cores)+taken)
	}
	grant := Grant{Cores: cores, Threads: threads, Narrowed: taken > 0}
	if r.Reserve {
		n := min(threads, len(cores))
		grant.Cores, grant.held = cores[:n], indexes[:n]
		t.mark(grant.held, true)
	}
	return grant, nil
}

// Release gives back what a grant reserved. Call it once.
func (t *Table) Release(g Grant) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.mark(g.held, false)
}

func (t *Table) mark(indexes []int, reserved bool) {
	for _, i := range indexes {
		t.reserved[i] = reserved
		if reserved {
			t.free.Add(-1)
		} else {
			t.free.Add(1)
		}
	}
}

// candidates returns the free cores that r may use, best first, and how many others are reserved.
func (t *Table) candidates(r Request) (indexes []int, cores []Core, taken int) {
	all := slices.Clone(t.machine.Cores)
	home := 0
	for i := range all {
		if slices.Contains(all[i].CPUs, r.Near) {
			home = all[i].Node
		}
		if len(r.CPUs) > 0 {
			all[i].CPUs = Intersect(all[i].CPUs, r.CPUs)
		}
		switch {
		case len(all[i].CPUs) == 0:
		case t.reserved[i]:
			taken++
		default:
			indexes = append(indexes, i)
		}
	}
	// Nodes follow on from the caller's and wrap round, which the unsigned difference does.
	rank := func(i int) uint64 {
		return uint64(uint32(all[i].Node-home))<<8 | uint64(all[i].Class)
	}
	slices.SortStableFunc(indexes, func(a, b int) int { return cmp.Compare(rank(a), rank(b)) })
	for _, i := range indexes {
		cores = append(cores, all[i])
	}
	return indexes, cores, taken
}
