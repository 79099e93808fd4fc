package transformer

import (
	"fmt"

	"github.com/packmul/packmul/models/internal/checkpoint"
	"github.com/packmul/packmul/models/internal/family"
	"github.com/packmul/packmul/nn"
	"github.com/packmul/packmul/tensor"
)

type embedding struct {
	family.Embedding
	norm          norm
	words         tensor.Source // in its file, since reading it whole would be most of a small model's start
	places, types tensor.Matrix
}

func (l *loader) loadEmbedding() embedding {
	e := embedding{Embedding: l.Embedding}
	words := l.Prefix + e.WordsName + ".weight"
	l.Vocabulary = l.CheckShape(words, checkpoint.AnySize, l.Width)
	e.words = l.Source(checkpoint.Weight{Name: words, Module: words})
	e.places = l.table(e.PlacesName, l.Width)
	e.types = l.table(e.TypesName, l.Width)
	e.norm = l.norm(l.Prefix, e.Norm, l.Width)
	if l.Reads() && e.PlacesName != "" && e.places.Rows() < e.FirstPosition+l.Context {
		l.Err = fmt.Errorf("the model has %d position embeddings, which is fewer than its config.json says",
			e.places.Rows())
	}
	return e
}

func (e *embedding) appendPositions(positions []int, s Sequence) []int {
	next, padding := e.FirstPosition+s.State.Len(), e.FirstPosition-1
	for _, token := range s.Tokens[:s.trunk()] {
		if token == padding {
			positions = append(positions, padding)
			continue
		}
		positions = append(positions, next)
		next++
	}
	for _, before := range s.Leaves {
		positions = append(positions, e.FirstPosition+s.State.Len()+before)
	}
	return positions
}

func (p *Pass) embed() tensor.Matrix {
	e := &p.embedding
	x := p.stream.Matrix(len(p.positions), p.Width)
	for n, s := range p.sequences {
		for i, token := range s.Tokens {
			row, kind := p.starts[n]+i, 0
			if s.Types != nil {
				kind = s.Types[i]
			}
			p.check(e.words.ReadRows(Rows(x, row, 1), token))
			e.addTables(Row(x, row), p.positions[row], kind)
		}
	}
	if e.Scale != 0 {
		p.check(nn.Scale(x, x, e.Scale, p.pool))
	}
	p.normalize(x, x, e.norm)
	return x
}

func (e *embedding) addTables(word []float32, position, kind int) {
	switch hasPlaces, hasTypes := e.places.Rows() > 0, e.types.Rows() > 0; {
	case hasPlaces && hasTypes:
		place, ofKind := Row(e.places, position)[:len(word)], Row(e.types, kind)[:len(word)]
		for i := range word {
			word[i] += place[i] + ofKind[i]
		}
	case hasPlaces:
		add(word, Row(e.places, position))
	case hasTypes:
		add(word, Row(e.types, kind))
	}
}

func add(sum, term []float32) {
	for i, value := range term {
		sum[i] += value
	}
}
