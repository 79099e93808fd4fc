package main

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/nn"
	"github.com/packmul/packmul/tensor"
)

// A Batch has the arguments of the model's forward, with a row for each candidate.
type Batch struct {
	Users, Items  []int
	History, Tags Bags
	Features      []float32 // row after row
}

// Bags are lists of ids, end to end. Each starts at its offset.
type Bags struct{ IDs, Offsets []int }

// Score writes a score for each row of the batch. Once its buffers have grown, it allocates nothing.
func (r *Ranker) Score(scores []float32, b *Batch) error {
	rows := len(scores)
	buffer, _ := r.buffers.Get().(*[]float32)
	defer r.buffers.Put(buffer)
	size := rows * (r.fc1.In() + r.fc2.In() + r.fc3.In())
	*buffer = slices.Grow((*buffer)[:0], size)[:size]
	free := *buffer
	inputOf := func(layer *linear.Layer) tensor.Matrix {
		values := free[:rows*layer.In()]
		free = free[len(values):]
		return tensor.Of(rows, layer.In(), values)
	}
	x, hidden1, hidden2 := inputOf(r.fc1), inputOf(r.fc2), inputOf(r.fc3)
	if err := r.fillInput(x, b); err != nil {
		return err
	}
	return cmp.Or(
		r.fc1.Forward(hidden1, x),
		r.fc2.Forward(hidden2, hidden1),
		r.fc3.Forward(tensor.Of(rows, 1, scores), hidden2),
	)
}

// fillInput writes each part straight into its columns of x, so nothing is concatenated.
func (r *Ranker) fillInput(x tensor.Matrix, b *Batch) error {
	used := 0
	next := func(cols int) tensor.Matrix {
		used += cols
		return x.Slice(0, x.Rows(), used-cols, used)
	}
	err := cmp.Or(
		named("users", nn.Gather(next(r.users.Cols()), r.users, b.Users, nil)),
		named("items", nn.Gather(next(r.items.Cols()), r.items, b.Items, nil)),
		named("history", nn.MeanBags(next(r.history.Cols()), r.history, b.History.IDs, b.History.Offsets, nil)),
		named("tags", nn.SumBags(next(r.tags.Cols()), r.tags, b.Tags.IDs, b.Tags.Offsets, nil)),
	)
	if err != nil {
		return err
	}
	features := next(x.Cols() - used)
	if want := features.Rows() * features.Cols(); len(b.Features) != want {
		return fmt.Errorf("features: there are %d, not %d", len(b.Features), want)
	}
	return tensor.Of(features.Rows(), features.Cols(), b.Features).ReadRows(features, 0)
}

func named(field string, err error) error {
	if err != nil {
		return fmt.Errorf("%s: %w", field, err)
	}
	return nil
}
