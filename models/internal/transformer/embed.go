package transformer

import (
	"github.com/packmul/packmul/nn"
	"github.com/packmul/packmul/tensor"
)

func (d *Description) firstPosition() int {
	if d.padding > 0 {
		return d.padding + 1
	}
	return 0
}

// embed gives each token its position, and returns what the first block reads.
func (p *Pass) embed() tensor.Matrix {
	p.lengths, p.wanted, p.positions = p.lengths[:0], p.wanted[:0], p.positions[:0]
	for _, s := range p.sequences {
		p.lengths, p.wanted = append(p.lengths, len(s.Tokens)), append(p.wanted, s.To-s.From)
		p.place(s)
	}
	x := p.state.Matrix(len(p.positions), p.Width)
	row := 0
	for _, s := range p.sequences {
		for i, token := range s.Tokens {
			kind := 0
			if s.Types != nil {
				kind = s.Types[i]
			}
			p.do(p.words.ReadRows(Rows(x, row, 1), token))
			p.addTables(Row(x, row), p.positions[row], kind)
			row++
		}
	}
	if p.embeddingScale != 0 {
		p.do(nn.Scale(x, x, p.embeddingScale, p.pool))
	}
	p.normalize(x, x, p.embeddingNorm)
	return x
}

func (p *Pass) place(s Sequence) {
	next := p.firstPosition()
	if s.Caches != nil {
		next += s.Caches[0].Len()
	}
	for _, token := range s.Tokens {
		if p.padding > 0 && token == p.padding {
			p.positions = append(p.positions, p.padding)
			continue
		}
		p.positions = append(p.positions, next)
		next++
	}
}

func (p *Pass) addTables(word []float32, position, kind int) {
	switch hasPlaces, hasTypes := p.places.Rows() > 0, p.types.Rows() > 0; {
	case hasPlaces && hasTypes:
		place, ofKind := Row(p.places, position)[:len(word)], Row(p.types, kind)[:len(word)]
		for i := range word {
			word[i] += place[i] + ofKind[i]
		}
	case hasPlaces:
		add(word, Row(p.places, position))
	case hasTypes:
		add(word, Row(p.types, kind))
	}
}

func add(sum, term []float32) {
	for i, value := range term {
		sum[i] += value
	}
}
