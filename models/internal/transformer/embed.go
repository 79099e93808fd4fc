package transformer

import (
	"fmt"

	"github.com/packmul/packmul/nn"
	"github.com/packmul/packmul/tensor"
)

// An embedding turns tokens into what the first block reads. A model lacks the tables that have no name.
type embedding struct {
	wordsName, placesName, typesName string
	norm                             norm
	scale                            float32 // 0: none
	// firstPosition, unless it is 0, follows the padding token's id, which is also that token's position.
	firstPosition int

	words         tensor.Source // in its file, since reading it whole would be most of a small model's start
	places, types tensor.Matrix
}

func (e embedding) load(l *loader) embedding {
	words := l.prefix + e.wordsName + ".weight"
	l.Vocabulary = l.checkShape(words, anySize, l.Width)
	e.words = l.source(weight{name: words, module: words})
	e.places = l.table(e.placesName, l.Width)
	e.types = l.table(e.typesName, l.Width)
	e.norm = l.norm(l.prefix, e.norm, l.Width)
	if l.reads() && e.placesName != "" && e.places.Rows() < e.firstPosition+l.Context {
		l.err = fmt.Errorf("the model has %d position embeddings, which is fewer than its config.json says",
			e.places.Rows())
	}
	return e
}

func (e *embedding) appendPositions(positions []int, s Sequence) []int {
	next, padding := e.firstPosition+s.State.Len(), e.firstPosition-1
	for _, token := range s.Tokens {
		if token == padding {
			positions = append(positions, padding)
			continue
		}
		positions = append(positions, next)
		next++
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
	if e.scale != 0 {
		p.check(nn.Scale(x, x, e.scale, p.pool))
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
