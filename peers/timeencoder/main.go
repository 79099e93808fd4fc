// Timeencoder times a model for peers/encoders.py. For each line of JSON that it reads, it prints
// the median seconds of the work and the first value of the result. Its first line is for its start.
//
// usage: timeencoder MODEL QUERY [bf16|int16]
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"slices"
	"time"

	"github.com/packmul/packmul/internal/testing/measure"
	"github.com/packmul/packmul/models/encoder"
)

type work struct {
	Query   string // if set, the texts are reranked
	Texts   []string
	Repeats int
}

func main() {
	ctx, start := context.Background(), time.Now()
	opts := encoder.Options{BF16Math: slices.Contains(os.Args[3:], "bf16"),
		Int16Math: slices.Contains(os.Args[3:], "int16")}
	model, err := encoder.Open(os.Args[1], &opts)
	if err != nil {
		log.Fatal(err)
	}
	first := work{Texts: []string{os.Args[2]}}
	if len(model.Labels()) > 0 {
		first.Query = os.Args[2]
	}
	value := first.do(ctx, model)
	fmt.Println(time.Since(start).Seconds(), value)
	for in := json.NewDecoder(os.Stdin); in.More(); {
		var w work
		if err := in.Decode(&w); err != nil {
			log.Fatal(err)
		}
		var seconds []float64
		for range w.Repeats {
			start := time.Now()
			value = w.do(ctx, model)
			seconds = append(seconds, time.Since(start).Seconds())
		}
		fmt.Println(measure.Median(seconds), value)
	}
}

func (w work) do(ctx context.Context, model *encoder.Model) float32 {
	if w.Query != "" {
		scores, err := model.Rerank(ctx, w.Query, w.Texts)
		if err != nil {
			log.Fatal(err)
		}
		return scores[0]
	}
	vectors, err := model.Embed(ctx, w.Texts)
	if err != nil {
		log.Fatal(err)
	}
	return vectors[0][0]
}
