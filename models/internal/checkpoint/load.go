package checkpoint

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/packmul/packmul/internal/files/watch"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/models/internal/family"
)

// CachedBytes is the most weights that may stay in a CPU's caches from one pass to the next.
const CachedBytes = 32 << 20

// Load runs build twice: to check every tensor, and then to read them.
// If it succeeds, the weights own the checkpoint's files.
func (c *Checkpoint) Load(opts Options, build func(*Reader)) (*Weights, error) {
	if c.noWeights != nil {
		return nil, c.noWeights
	}
	if opts.Packed != "" && len(c.tensors.files()) < c.tensors.fileCount() {
		return nil, errors.New("the option Packed needs a model whose files are the system's, to tell when they change")
	}
	opts.Log = cmp.Or(opts.Log, io.Discard)
	dryRun := c.newReader(opts)
	dryRun.onlyChecks = true
	build(dryRun)
	dryRun.refuseUnused(c.Description)
	if dryRun.Err != nil {
		return nil, dryRun.Err
	}
	opts.Layers.Cold = dryRun.weights.Bytes > CachedBytes
	for _, file := range c.tensors.files() {
		file.Delegate()
	}
	return c.loadPacked(opts, func(packed *linear.File) (*Weights, error) {
		fmt.Fprintf(opts.Log, "loading %.60q, %.0f MB ", c.Name, float64(dryRun.weights.Bytes)/1e6)
		defer fmt.Fprintln(opts.Log)
		r := c.newReader(opts)
		r.packed = packed
		build(r)
		return r.finish()
	})
}

func (c *Checkpoint) newReader(opts Options) *Reader {
	w := &Weights{tensors: c.tensors, files: c.tensors.files(), named: map[string]*linear.Layer{}, stopGuard: func() {}}
	return &Reader{weights: w, Options: opts, used: map[string]bool{}, updated: map[string]bool{}}
}

func (r *Reader) finish() (*Weights, error) {
	w := r.weights
	if err := cmp.Or(w.CheckFiles(), r.Err); err != nil {
		w.closeLayers()
		return nil, err
	}
	if slices.ContainsFunc(w.allLayers(), func(layer *linear.Layer) bool { return layer.Info().Mapped }) {
		file := watch.Of(r.packed)[0]
		file.Delegate()
		w.files = append(w.files, file)
	}
	return w, nil
}

// refuseUnused refuses a tensor that would go unused, since that would mean wrong results with no error.
func (r *Reader) refuseUnused(d *family.Description) {
	const place = "for which its architecture and number of blocks (num_hidden_layers) have no place"
	isSpare := func(name string) bool {
		isIn := func(part string) bool { return strings.Contains(name, part) }
		return name == d.HeadName+".weight" || slices.ContainsFunc(d.Spare, isIn)
	}
	for _, name := range r.weights.tensors.names() {
		if r.Err == nil && !r.used[name] && !isSpare(name) {
			r.Err = fmt.Errorf("the model has the tensor %.100q, %s", name, place)
		}
	}
	for _, module := range r.weights.tensors.adapter.updatedModules() {
		if r.Err == nil && !r.updated[module] && !isSpare(module) {
			r.Err = fmt.Errorf("the model's adapter changes %.100q, %s", module, place)
		}
	}
}
