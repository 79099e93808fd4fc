package transformer

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/tensor"
)

// Options says how to load a model.
type Options struct {
	Layers    linear.Options
	Packed    string    // a file that keeps the packed layers
	Generates bool      // whether the head that gives logits is wanted
	Log       io.Writer // or nil
}

// cachedBytes is the most weights that may stay in a CPU's caches from one pass to the next.
const cachedBytes = 32 << 20

// Load checks every tensor, and then reads them. If it succeeds, the model owns the checkpoint's file.
func (c *Checkpoint) Load(opts Options) (*Model, error) {
	opts.Log = cmp.Or(opts.Log, io.Discard)
	rehearsal := c.newLoader(opts)
	rehearsal.onlyChecks = true
	rehearsal.build()
	rehearsal.refuseUnused()
	if rehearsal.err != nil {
		return nil, rehearsal.err
	}
	opts.Layers.Cold = rehearsal.Bytes > cachedBytes
	load := func(packed *linear.File) (*Model, error) {
		l := c.newLoader(opts)
		l.packed = packed
		fmt.Fprintf(opts.Log, "loading %.60q, %.0f MB ", c.Name, float64(rehearsal.Bytes)/1e6)
		l.build()
		fmt.Fprintln(opts.Log)
		if l.err != nil {
			l.closeLayers()
			return nil, l.err
		}
		return l.Model, nil
	}
	if opts.Packed == "" {
		return load(nil)
	}
	return c.loadPacked(opts, load)
}

func (c *Checkpoint) newLoader(opts Options) *loader {
	m := &Model{Description: c.Description, file: c.File, layers: map[string]*linear.Layer{}, packedBytes: map[*linear.Layer]int64{}}
	return &loader{Model: m, opts: opts, used: map[string]bool{}}
}

func (l *loader) build() {
	n := &l.names
	l.Vocabulary = l.check(n.prefix+n.words+".weight", anySize, l.Width)
	l.words = l.source(n.prefix + n.words + ".weight")
	l.places, l.types = l.table(n.places, l.Width), l.table(n.types, l.Width)
	l.embeddingNorm, l.finalNorm = l.readNorm(n.prefix, n.embeddingNorm, l.Width), l.readNorm(n.prefix, n.finalNorm, l.Width)
	buckets := l.table(n.relativeBias, l.heads)
	if l.reads() && l.spreadBias != nil {
		l.bias, l.err = l.spreadBias(buckets)
	}
	if l.reads() && n.places != "" && l.places.Rows() < l.firstPosition()+l.Context {
		l.err = fmt.Errorf("the model has %d position embeddings, which is fewer than its config.json says", l.places.Rows())
	}
	if l.opts.Generates {
		l.buildHead()
	}
	for i := 0; i < len(l.blocks) && l.err == nil; i++ {
		l.stack = append(l.stack, l.buildBlock(i))
		l.showProgress(i)
	}
	for i, names := range l.classifier {
		out := l.Width
		if i == len(l.classifier)-1 {
			out = len(l.Labels)
		}
		stage := Stage{Layer: l.layer("", names.layerNames, names.activation, l.Width, out), Tanh: names.tanh, norm: l.readNorm("", names.norm, out)}
		l.Classifier = append(l.Classifier, stage)
	}
}

func (l *loader) buildHead() {
	stem := l.names.head
	if l.sharesTable(l.file) {
		stem = l.names.prefix + l.names.words
	}
	l.check(stem+".weight", l.Vocabulary, l.Width)
	l.head = l.pack(l.names.head, []string{stem}, false, nil, linear.None)
}

func (l *loader) buildBlock(i int) block {
	n := &l.names
	at := n.prefix + fmt.Sprintf(n.block, i)
	queries, keys := l.heads*l.headSize, l.kvHeads*l.headSize
	b := block{sight: l.blocks[i]}
	if i > 0 || !n.lacksFirstNorm {
		b.attentionNorm = l.readNorm(at, n.attentionNorm, l.Width)
	}
	b.qkv = l.layer(at, n.qkv, linear.None, l.Width, queries, keys, keys)
	queryGain, keyGain := l.readNorm(at, n.queryNorm, l.headSize).gain, l.readNorm(at, n.keyNorm, l.headSize).gain
	b.headGains = slices.Concat(slices.Repeat(queryGain, l.heads), slices.Repeat(keyGain, l.kvHeads))
	b.output = l.layer(at, n.output, linear.None, queries, l.Width)
	b.attentionOutputNorm = l.readNorm(at, n.attentionOutputNorm, l.Width)

	b.feedForwardNorm = l.readNorm(at, n.feedForwardNorm, l.Width)
	if l.gated {
		b.up = l.layer(at, n.up, linear.None, l.Width, l.hidden, l.hidden)
	} else {
		b.up = l.layer(at, n.up, l.activation, l.Width, l.hidden)
	}
	b.down = l.layer(at, n.down, linear.None, l.hidden, l.Width)
	b.feedForwardOutputNorm = l.readNorm(at, n.feedForwardOutputNorm, l.Width)
	return b
}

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

// table reads a small table whole, as float32.
func (l *loader) table(stem string, width int) (m tensor.Matrix) {
	if stem == "" {
		return m
	}
	name := l.names.prefix + stem + ".weight"
	rows := l.check(name, anySize, width)
	source := l.source(name)
	if l.reads() {
		m = tensor.New(tensor.Float32, rows, width)
		l.err = source.ReadRows(m, 0)
	}
	return m
}

// refuseUnused refuses a tensor that would go unused, since that would mean wrong results with no error.
func (l *loader) refuseUnused() {
	for _, name := range l.file.Names() {
		isSpare := slices.ContainsFunc(l.spare, func(part string) bool { return strings.Contains(name, part) })
		if l.err == nil && !l.used[name] && !isSpare && name != l.names.head+".weight" {
			l.err = fmt.Errorf("the model has the tensor %.100q, for which its architecture and number of blocks (num_hidden_layers) have no place", name)
		}
	}
}
