package checkpoint

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/packmul/packmul/matmul"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
	"github.com/packmul/packmul/weights"
)

// An adapter is a plain LoRA, as peft saves it. It adds scale·B·A to some modules' weights, and may replace others.
type adapter struct {
	file    *weights.File
	updates map[string]*lowRank // by the name of the module's weight
	copies  map[string]string   // the tensor that one module has in place of its weight
}

// A lowRank names the two factors of an update.
type lowRank struct {
	a, b        string
	scale       float64
	isEmbedding bool
}

var factorName = regexp.MustCompile(`^(.*)\.lora_(embedding_)?([AB])(\.default)?(\.weight)?$`)

// addAdapter makes an adapter's tensors part of a checkpoint, which then owns its file.
func (t *tensors) addAdapter(file *weights.File, settings *adapterSettings) error {
	t.adapter = &adapter{file: file, updates: map[string]*lowRank{}, copies: map[string]string{}}
	for _, name := range file.Names() {
		plain := strings.TrimPrefix(wrappers.ReplaceAllString(name, ""), "base_model.model.")
		factor := factorName.FindStringSubmatch(plain)
		if factor == nil {
			t.replace(name, strings.Replace(plain, ".base_layer.", ".", 1), settings)
			continue
		}
		module := factor[1]
		if !settings.targets(module) {
			return fmt.Errorf("the adapter has the tensor %.100q, which its target_modules leave out", name)
		}
		described, _ := file.Describe(name) // it is listed
		rank, scale := settings.rankAndScale(module)
		if len(described.Shape) != 2 || described.Shape[strings.Index("AB", factor[3])] != rank {
			return fmt.Errorf("the adapter's tensor %.100q has shape %v, but its r is %d", name, described.Shape, rank)
		}
		own := t.resolve(module + ".weight")
		update := cmp.Or(t.adapter.updates[own], &lowRank{scale: scale, isEmbedding: factor[2] != ""})
		t.adapter.updates[own] = update
		if factor[3] == "A" {
			update.a = name
		} else {
			update.b = name
		}
	}
	return nil
}

// replace lets a whole tensor of the adapter stand in for one of the checkpoint's.
func (t *tensors) replace(stored, name string, settings *adapterSettings) {
	own := t.resolve(name)
	replacement, _ := t.adapter.file.Describe(stored) // it is listed
	original, err := t.describe(own)
	isCopy := settings.savesCopyOf(name) && err == nil && len(original.Shape) == 2
	if isCopy && slices.Equal(original.Shape, replacement.Shape) { // a module that is tied to it keeps the original
		t.adapter.copies[own] = stored
		return
	}
	t.stored[own] = storedTensor{t.adapter.file, stored}
}

// resolve allows for an adapter that was trained with a head on a checkpoint without, or the reverse.
func (t *tensors) resolve(name string) string {
	if t.has(name) {
		return name
	}
	if _, rest, _ := strings.Cut(name, "."); t.has(rest) {
		return rest
	}
	for _, other := range t.names() {
		if _, rest, _ := strings.Cut(other, "."); rest == name {
			return other
		}
	}
	return name
}

func (a *adapter) updatedModules() []string {
	if a == nil {
		return nil
	}
	return slices.Sorted(maps.Keys(a.updates))
}

// apply returns a module's weight as the adapter leaves it.
func (a *adapter) apply(w Weight, base tensor.Source) (tensor.Source, error) {
	if stored, isCopied := a.copies[w.Module]; isCopied {
		return a.file.Source(stored)
	}
	update := a.updates[w.Module]
	switch {
	case update == nil:
		return base, nil
	case update.a == "" || update.b == "":
		return nil, fmt.Errorf("the adapter has only one of lora_A and lora_B for %q", w.Module)
	}
	right, rightErr := a.file.Matrix(update.a)
	left, leftErr := a.file.Matrix(update.b)
	if err := cmp.Or(rightErr, leftErr); err != nil {
		return nil, err
	}
	if w.IsTransposed || update.isEmbedding {
		left, right = right.T(), left.T()
	}
	if left.Rows() != base.Rows() || right.Cols() != base.Cols() {
		return nil, fmt.Errorf("the adapter makes %q %d×%d, but it is %d×%d; it was trained for another model",
			w.Module, left.Rows(), right.Cols(), base.Rows(), base.Cols())
	}
	scaled := left.Convert(tensor.Float32)
	values := tensor.Data[float32](scaled)
	for i, value := range values {
		values[i] = float32(float64(value) * update.scale)
	}
	return &merged{Source: base, left: scaled, right: right}, nil
}

// A merged weight is a source plus left·right. It is float32, since rounding to 16 bits would lose most of the update.
type merged struct {
	tensor.Source
	left, right tensor.Matrix
}

func (m *merged) DType() tensor.DType { return tensor.Float32 }

func (m *merged) ReadRows(dst tensor.Matrix, first int) error {
	sum := dst
	if dst.DType() != tensor.Float32 {
		sum = tensor.New(tensor.Float32, dst.Rows(), dst.Cols())
	}
	if err := m.Source.ReadRows(sum, first); err != nil {
		return err
	}
	err := matmul.Mul(sum, m.left.Slice(first, first+dst.Rows(), 0, m.left.Cols()), m.right,
		&matmul.Options{Pool: pool.Serial(), Accumulate: true})
	if err != nil || dst.DType() == tensor.Float32 {
		return err
	}
	return sum.ReadRows(dst, 0)
}
