package transformer

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/packmul/packmul/internal/files/watch"
	"github.com/packmul/packmul/linear"
)

// Options says how to load a model.
type Options struct {
	Layers    linear.Options
	Packed    string    // a file that keeps the packed layers
	Generates bool      // whether the head that gives logits is wanted
	Log       io.Writer // or nil
}

// CachedBytes is the most weights that may stay in a CPU's caches from one pass to the next.
const CachedBytes = 32 << 20

// Load checks every tensor, and then reads them. If it succeeds, the model owns the checkpoint's files.
func (c *Checkpoint) Load(opts Options) (*Model, error) {
	if c.noWeights != nil {
		return nil, c.noWeights
	}
	if opts.Packed != "" && len(c.tensors.files()) < c.tensors.fileCount() {
		return nil, errors.New("the option Packed needs a model whose files are the system's, to tell when they change")
	}
	opts.Log = cmp.Or(opts.Log, io.Discard)
	dryRun := c.newLoader(opts)
	dryRun.onlyChecks = true
	dryRun.build()
	dryRun.refuseUnused()
	if dryRun.err != nil {
		return nil, dryRun.err
	}
	opts.Layers.Cold = dryRun.Bytes > CachedBytes
	for _, file := range c.tensors.files() {
		file.Delegate()
	}
	load := func(packed *linear.File) (*Model, error) {
		fmt.Fprintf(opts.Log, "loading %.60q, %.0f MB ", c.Name, float64(dryRun.Bytes)/1e6)
		defer fmt.Fprintln(opts.Log)
		return c.newLoader(opts).loadFrom(packed)
	}
	m, err := c.loadPacked(opts, load)
	if err == nil {
		m.stopGuard = m.guardTables()
	}
	return m, err
}

func (c *Checkpoint) newLoader(opts Options) *loader {
	m := &Model{Description: *c.Description, tensors: c.tensors, layers: map[string]*linear.Layer{}}
	m.files = c.tensors.files()
	return &loader{Model: m, opts: opts, used: map[string]bool{}, updated: map[string]bool{}}
}

// loadFrom takes the layers from a packed file, unless that is nil.
func (l *loader) loadFrom(packed *linear.File) (*Model, error) {
	l.packed = packed
	l.build()
	if err := cmp.Or(l.CheckFiles(), l.err); err != nil {
		l.closeLayers()
		return nil, err
	}
	if slices.ContainsFunc(l.allLayers(), func(layer *linear.Layer) bool { return layer.Info().Mapped }) {
		file := watch.Of(packed)[0]
		file.Delegate()
		l.files = append(l.files, file)
	}
	return l.Model, nil
}

func (l *loader) build() {
	l.embedding = l.embedding.load(l)
	l.perLayer = l.perLayer.load(l)
	l.finalNorm = l.norm(l.prefix, l.finalNorm, l.Width)
	if l.spreadBias != nil {
		first, _ := l.blocks[0].mixer.(attention)
		buckets := l.table(l.biasName, first.heads)
		if l.reads() {
			l.bias, l.err = l.spreadBias(buckets)
		}
	}
	if l.opts.Generates {
		l.buildHead()
	}
	for i := 0; i < len(l.blocks) && l.err == nil; i++ {
		l.stack = append(l.stack, l.blocks[i].load(l, l.prefix+fmt.Sprintf(l.blockName, i)))
		l.showProgress(i)
	}
	l.Classifier = l.buildStages(l.classifier, len(l.Labels))
	const startAndEnd = 2
	l.TokenHead = l.buildStages(l.tokenHead, cmp.Or(len(l.TokenLabels), startAndEnd))
}

// buildStages loads a head whose last stage gives so many logits.
func (l *loader) buildStages(stages []Stage, logits int) (loaded []Stage) {
	for i, stage := range stages {
		out := l.Width
		if i == len(stages)-1 {
			out = logits
		}
		stage.dense = l.projection("", stage.dense, l.Width, out)
		stage.norm = l.norm("", stage.norm, out)
		loaded = append(loaded, stage)
	}
	return loaded
}

func (l *loader) buildHead() {
	head := l.headWeight(l.tensors)
	l.checkShape(head.name, l.Vocabulary, l.Width)
	l.head = l.pack(l.headName, projection{}, []weight{head}, nil)
}

func (d *Description) headWeight(t *tensors) weight {
	head := weight{name: d.headName + ".weight", module: d.headName + ".weight"}
	if d.sharesTable(t) {
		head.name = d.prefix + d.embedding.wordsName + ".weight"
	}
	return head
}

// sharesTable reports whether the table of words is the head. As in transformers, a checkpoint's own head comes first.
func (d *Description) sharesTable(t *tensors) bool { return d.tied && !t.has(d.headName+".weight") }

func (l *loader) showProgress(block int) {
	quarter := 4 * (block + 1) / len(l.blocks)
	switch {
	case l.onlyChecks:
	case quarter > 4*block/len(l.blocks):
		fmt.Fprintf(l.opts.Log, "%d%%", 25*quarter)
	default:
		fmt.Fprint(l.opts.Log, ".")
	}
}

// refuseUnused refuses a tensor that would go unused, since that would mean wrong results with no error.
func (l *loader) refuseUnused() {
	const place = "for which its architecture and number of blocks (num_hidden_layers) have no place"
	isSpare := func(name string) bool {
		isIn := func(part string) bool { return strings.Contains(name, part) }
		return name == l.headName+".weight" || slices.ContainsFunc(l.spare, isIn)
	}
	for _, name := range l.tensors.names() {
		if l.err == nil && !l.used[name] && !isSpare(name) {
			l.err = fmt.Errorf("the model has the tensor %.100q, %s", name, place)
		}
	}
	for _, module := range l.tensors.adapter.updatedModules() {
		if l.err == nil && !l.updated[module] && !isSpare(module) {
			l.err = fmt.Errorf("the model's adapter changes %.100q, %s", module, place)
		}
	}
}

// LoadDuring is Load while check runs, whose error comes first. After any error the checkpoint is closed.
func (c *Checkpoint) LoadDuring(check func() error, opts Options) (*Model, error) {
	checked := make(chan error, 1)
	go func() { checked <- check() }()
	model, err := c.Load(opts)
	err = cmp.Or(<-checked, err)
	switch {
	case err == nil:
		return model, nil
	case model == nil:
		return nil, errors.Join(err, c.Close())
	}
	return nil, errors.Join(err, model.Close())
}
