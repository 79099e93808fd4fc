package loadgen

import (
	"iter"
	"sync/atomic"
	"time"
)

// A record is what is known of one query. Times are stored plus one, so that zero means "not yet".
type record struct{ lateness, latency atomic.Int64 }

func (r *record) issue(lateness time.Duration) { r.lateness.Store(int64(max(lateness, 0)) + 1) }

// complete reports whether this was the first completion.
func (r *record) complete(latency time.Duration) bool {
	return r.latency.CompareAndSwap(0, int64(max(latency, 0))+1)
}

const chunkRecords = 1 << 14

// records grows in chunks, so that no query waits for a copy or a lock.
type records [maxQueries / chunkRecords]atomic.Pointer[[chunkRecords]record]

func (rs *records) at(id int) *record {
	chunk := &rs[id/chunkRecords]
	if chunk.Load() == nil {
		chunk.CompareAndSwap(nil, new([chunkRecords]record))
	}
	return &chunk.Load()[id%chunkRecords]
}

// issued yields the records of the queries that were issued, by id.
func (rs *records) issued() iter.Seq2[int, *record] {
	return func(yield func(int, *record) bool) {
		for c := range rs {
			chunk := rs[c].Load()
			for i := 0; chunk != nil && i < chunkRecords; i++ {
				if chunk[i].lateness.Load() != 0 && !yield(c*chunkRecords+i, &chunk[i]) {
					return
				}
			}
		}
	}
}

func (rs *records) firstOutstanding() int {
	for id, r := range rs.issued() {
		if r.latency.Load() == 0 {
			return id
		}
	}
	return -1
}
