package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/packmul/packmul/linear"
)

// A layerName is one item of -layers.
type layerName struct {
	name       string
	activation linear.Activation
}

const layersUsage = "`layers` to apply in order, each NAME or NAME:ACTIVATION " +
	"(relu, leaky-relu, gelu, gelu-tanh, silu, sigmoid or tanh)"

func parseLayerName(s string) (l layerName, err error) {
	l.name = s
	if i := strings.LastIndexByte(s, ':'); i >= 0 {
		l.name = strings.TrimSpace(s[:i])
		l.activation, err = parseActivation(strings.TrimSpace(s[i+1:]))
	}
	if l.name == "" {
		return l, errors.New("a layer has no name")
	}
	return l, err
}

// transposedHint suggests the other order of weights, if that would fit.
func transposedHint(wouldFit, transposed bool) string {
	switch {
	case !wouldFit:
		return ""
	case transposed:
		return "; if the weights are stored [out, in], leave out -transposed"
	}
	return "; if the weights are stored [in, out], pass -transposed"
}

// loadStack packs the named layers of a checkpoint, each of which feeds the next.
func loadStack(ctx context.Context, path string, names []layerName, transposed bool, opts linear.Options) (stack []*linear.Layer, err error) {
	file, err := openModel(path)
	if err != nil {
		return nil, err
	}
	defer closeAll(file)
	for i, name := range names {
		opts.Activation = name.activation
		layer, err := file.layer(name.name, transposed, opts)
		err = cmp.Or(err, ctx.Err())
		if err != nil {
			closeAll(stack...)
			return nil, err
		}
		stack = append(stack, layer)
		if i > 0 && stack[i-1].Out() != layer.In() {
			closeAll(stack...)
			return nil, fmt.Errorf("layer %s gives %d values, but %s takes %d%s", names[i-1].name, stack[i-1].Out(),
				name.name, layer.In(), transposedHint(stack[i-1].In() == layer.Out(), transposed))
		}
	}
	return stack, nil
}
