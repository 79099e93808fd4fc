package checkpoint

import (
	"context"
	"slices"

	"github.com/packmul/packmul/tensor"
)

// A checksummed source is one that lies in a checkpoint.
type checksummed interface {
	Checksum(context.Context) (uint32, error)
}

// GuardTables takes checksums of the embedding tables, which are all that a pass reads of the checkpoint. With those
// it can tell whether a change to a file's attributes has hidden a write. Large ones are read in the background.
func (w *Weights) GuardTables(sources ...tensor.Source) {
	const quickValues = 4 << 20
	var tables []checksummed
	values := 0
	for _, table := range sources {
		if adapted, isAdapted := table.(*merged); isAdapted {
			table = adapted.Source
		}
		if stored, isStored := table.(checksummed); isStored {
			tables = append(tables, stored)
			values += table.Rows() * table.Cols()
		}
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		first := checksums(ctx, tables)
		for _, file := range w.tensors.files() {
			if first != nil && file.Check() == nil {
				file.SettleBy(func() bool { return slices.Equal(first, checksums(ctx, tables)) })
			}
		}
	}()
	if values <= quickValues {
		<-done
	}
	w.stopGuard = func() {
		cancel()
		<-done
	}
}

// checksums returns nil if a table cannot be read.
func checksums(ctx context.Context, tables []checksummed) (sums []uint32) {
	for _, table := range tables {
		sum, err := table.Checksum(ctx)
		if err != nil {
			return nil
		}
		sums = append(sums, sum)
	}
	return sums
}
