package transformer

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/matmul"
	"github.com/packmul/packmul/models/internal/family"
	"github.com/packmul/packmul/nn"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
)

type disentangled struct {
	attention
	family.Distances
	placeKeys, placeQueries tensor.Matrix // a column for each bucket
}

// queryRows bounds the scores that a thread holds at a time.
const queryRows = 96

func (l *loader) disentangled(at string, described family.Disentangled) disentangled {
	a := disentangled{attention: l.attention(at, described.Attention), Distances: described.Distances}
	places, width := l.table("encoder.rel_embeddings", l.Width), a.Heads*a.HeadSize
	placesNorm := l.norm(l.Prefix, a.PlacesNorm, l.Width)
	if l.Reads() && places.Rows() != 2*a.Span {
		l.Err = fmt.Errorf("the model has %d relative positions, but its position_buckets give %d",
			places.Rows(), 2*a.Span)
	}
	if l.Reads() && placesNorm.exists() {
		l.Err = nn.LayerNorm(places, places, placesNorm.gain, placesNorm.bias, l.Epsilon, l.Options.Layers.Pool)
	}
	through := func(p *projection) tensor.Matrix {
		if !l.Reads() {
			return tensor.Matrix{}
		}
		y := tensor.New(tensor.Float32, places.Rows(), p.layer.Out())
		l.Err = p.layer.ForwardWith(y, places, linear.Call{})
		return y
	}
	own := func(name string) tensor.Matrix {
		layer := family.Layer{Stems: []string{"attention.self." + name}, Biased: true}
		return through(l.projection(at, layer, l.Width, width))
	}
	if a.SharesLayers {
		all := through(a.qkv)
		a.placeQueries, a.placeKeys = columns(all, 0, width), columns(all, width, width)
	}
	if !a.SharesLayers && a.HasPlacesAsKeys {
		a.placeKeys = own("pos_key_proj")
	}
	if !a.SharesLayers && a.HasPlacesAsQueries {
		a.placeQueries = own("pos_query_proj")
	}
	a.placeKeys = a.placeKeys.T().Convert(tensor.Float32)
	a.placeQueries = a.placeQueries.T().Convert(tensor.Float32)
	return a
}

// bucket returns the column for a query that is so many places after its key. It rounds as transformers does.
func (a *disentangled) bucket(distance int) int {
	if size := max(distance, -distance); a.Exact > 0 && size > a.Exact {
		logarithm := func(x float32) float32 { return float32(math.Log(float64(x))) }
		share := logarithm(float32(size)/float32(a.Exact)) / logarithm(float32(float64(a.Furthest-1)/float64(a.Exact)))
		distance = distance / size * (a.Exact + int(math.Ceil(float64(float32(share*float32(a.Exact-1))))))
	}
	return min(max(distance+a.Span, 0), 2*a.Span-1)
}

func (a disentangled) mix(p *Pass, _ int, x tensor.Matrix, _ bool) branch {
	width, longest := a.Heads*a.HeadSize, slices.Max(p.lengths)
	all := p.wide.Matrix(x.Rows(), 3*width)
	p.project(a.qkv, all, x)
	buckets := make([]int, 2*longest-1) // of the furthest key before its query, first
	for i := range buckets {
		buckets[i] = a.bucket(longest - 1 - i)
	}
	p.needScratch(p.pool.Options().Threads)
	p.check(p.firstError(len(p.sequences)*a.Heads, func(i, worker int) error {
		sequence, first := i/a.Heads, i%a.Heads*a.HeadSize
		own, tokens := p.rowsOf(sequence, all), p.lengths[sequence]
		h := disentangledHead{
			disentangled: &a, first: first,
			q:       columns(own, first, a.HeadSize),
			k:       columns(own, width+first, a.HeadSize),
			v:       columns(own, 2*width+first, a.HeadSize),
			buckets: buckets[longest-tokens:][:2*tokens-1],
		}
		if worker >= len(p.scratch) { // the default pool can grow
			return h.attend(new(Buffer))
		}
		return h.attend(&p.scratch[worker])
	}))
	return branch{columns(all, 0, width), a.output}
}

// A disentangledHead is one head of one text.
type disentangledHead struct {
	*disentangled
	first   int // of its columns
	q, k, v tensor.Matrix
	buckets []int // falling
}

// attend leaves its results in place of the queries.
func (h *disentangledHead) attend(scratch *Buffer) error {
	tokens, lowest := h.q.Rows(), h.buckets[len(h.buckets)-1]
	used, rows := h.buckets[0]-lowest+1, min(tokens, queryRows)
	scratch.Matrix(1, (tokens+rows)*used+rows*tokens)
	byKey, rest := (*scratch)[:tokens*used], (*scratch)[tokens*used:]
	byQuery, scores := rest[:rows*used], rest[rows*used:]
	alone := &matmul.Options{Pool: pool.Serial()}
	withPlaces := func(has bool, into []float32, x, places tensor.Matrix) error {
		if !has {
			clear(into)
			return nil
		}
		own := places.Slice(h.first, h.first+h.HeadSize, lowest, lowest+used)
		return matmul.Mul(tensor.Of(x.Rows(), used, into), x, own, alone)
	}
	err := withPlaces(h.HasPlacesAsQueries, byKey, h.k, h.placeQueries)
	for first := 0; first < tokens && err == nil; first += rows {
		q := Rows(h.q, first, min(rows, tokens-first))
		weights := tensor.Of(q.Rows(), tokens, scores)
		err = cmp.Or(withPlaces(h.HasPlacesAsKeys, byQuery, q, h.placeKeys), matmul.Mul(weights, q, h.k.T(), alone))
		for i := range q.Rows() {
			row, own := scores[i*tokens:][:tokens], byQuery[i*used:]
			for key, bucket := range h.buckets[tokens-1-first-i:][:tokens] {
				row[key] = (row[key] + own[bucket-lowest] + byKey[key*used+bucket-lowest]) * h.Scale
			}
		}
		err = cmp.Or(err, nn.Softmax(weights, weights, alone.Pool))
		err = cmp.Or(err, matmul.Mul(q, weights, h.v, alone))
	}
	return err
}
