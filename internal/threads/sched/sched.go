// Package sched sets the affinity and scheduling policy of the calling thread.
// Only Linux has them: elsewhere its functions return errors.ErrUnsupported.
package sched

// MaxCPUs bounds CPU numbers. It is the most that Linux can be configured for.
const MaxCPUs = 8192

// Priority is a scheduling policy. Its values are those of pool.Priority.
type Priority uint8

// The priorities.
const (
	Normal Priority = iota
	Low
	Medium
	High
	Realtime
)

// IsRealtime reports whether a thread of this priority shuts normal threads out of its CPU.
func (p Priority) IsRealtime() bool { return p >= Medium }
