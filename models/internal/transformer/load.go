package transformer

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/packmul/packmul/models/internal/checkpoint"
	"github.com/packmul/packmul/models/internal/family"
	"github.com/packmul/packmul/tensor"
)

// A loader builds a model from its description.
type loader struct {
	*Model
	*checkpoint.Reader
}

// Load reads a checkpoint. If it succeeds, the model owns the checkpoint's files.
func Load(c *checkpoint.Checkpoint, opts checkpoint.Options) (*Model, error) {
	var m *Model
	weights, err := c.Load(opts, func(r *checkpoint.Reader) {
		m = &Model{Description: *c.Description}
		(&loader{m, r}).build()
	})
	if err != nil {
		return nil, err
	}
	m.Weights = weights
	m.GuardTables(m.embedding.words, m.perLayer.table)
	return m, nil
}

func (l *loader) build() {
	l.embedding = l.loadEmbedding()
	l.perLayer = l.loadPerLayerInputs()
	l.finalNorm = l.norm(l.Prefix, l.FinalNorm, l.Width)
	if l.SpreadBias != nil {
		first, _ := l.Blocks[0].Mixer.(family.Attention)
		buckets := l.table(l.BiasName, first.Heads)
		if l.Reads() {
			l.bias, l.Err = l.SpreadBias(buckets)
		}
	}
	if l.Options.Generates {
		l.buildHead()
	}
	for i := 0; i < len(l.Blocks) && l.Err == nil; i++ {
		l.stack = append(l.stack, l.block(l.Prefix+fmt.Sprintf(l.BlockName, i), l.Blocks[i]))
		l.showProgress(i)
	}
	l.Classifier = l.buildStages(l.ClassifierStages, len(l.Labels))
	const startAndEnd = 2
	l.TokenHead = l.buildStages(l.TokenStages, cmp.Or(len(l.TokenLabels), startAndEnd))
}

// buildStages loads a head whose last stage gives so many logits.
func (l *loader) buildStages(stages []family.Stage, logits int) (loaded []Stage) {
	for i, stage := range stages {
		out := l.Width
		if i == len(stages)-1 {
			out = logits
		}
		dense := l.projection("", stage.Dense, l.Width, out)
		loaded = append(loaded, Stage{dense, l.norm("", stage.Norm, out)})
	}
	return loaded
}

func (l *loader) buildHead() {
	head := l.headWeight(l.Has)
	l.CheckShape(head.Name, l.Vocabulary, l.Width)
	l.head = l.pack(l.HeadName, family.Layer{}, []checkpoint.Weight{head}, nil)
}

func (m *Model) headWeight(has func(tensor string) bool) checkpoint.Weight {
	head := checkpoint.Weight{Name: m.HeadName + ".weight", Module: m.HeadName + ".weight"}
	if m.SharesTable(has) {
		head.Name = m.Prefix + m.Embedding.WordsName + ".weight"
	}
	return head
}

// table returns an empty one if it has no name.
func (l *loader) table(stem string, width int) tensor.Matrix {
	if stem == "" {
		return tensor.Matrix{}
	}
	return l.Table(l.Prefix+stem+".weight", width)
}

func (l *loader) showProgress(block int) {
	quarter := 4 * (block + 1) / len(l.Blocks)
	switch {
	case !l.Reads():
	case quarter > 4*block/len(l.Blocks):
		fmt.Fprintf(l.Options.Log, "%d%%", 25*quarter)
	default:
		fmt.Fprint(l.Options.Log, ".")
	}
}

// LoadDuring is Load while check runs, whose error comes first. After any error the checkpoint is closed.
func LoadDuring(c *checkpoint.Checkpoint, opts checkpoint.Options, check func() error) (*Model, error) {
	checked := make(chan error, 1)
	go func() { checked <- check() }()
	model, err := Load(c, opts)
	err = cmp.Or(<-checked, err)
	switch {
	case err == nil:
		return model, nil
	case model == nil:
		return nil, errors.Join(err, c.Close())
	}
	return nil, errors.Join(err, model.Close())
}
