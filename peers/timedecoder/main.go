// Timedecoder opens a model, and times the requests that it is sent. peers/quantized.py drives it.
//
// Each line of its input is a JSON list of decoder.Request values, which run at once.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/packmul/packmul/models/decoder"
)

type timing struct {
	IDs []int
	// FirstSeconds is the time to the first token, and Seconds the time from then on.
	FirstSeconds, Seconds float64
}

func main() {
	if len(os.Args) < 2 {
		log.Fatal("usage: timedecoder MODEL [int16]")
	}
	model, err := decoder.Open(os.Args[1], &decoder.Options{Int16Math: slices.Contains(os.Args[2:], "int16")})
	check(err)
	in, out := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for {
		var requests []decoder.Request
		err := in.Decode(&requests)
		if errors.Is(err, io.EOF) {
			return
		}
		check(err)
		timings := make([]timing, len(requests))
		var running sync.WaitGroup
		for i, r := range requests {
			running.Go(func() { timings[i] = run(model, r) })
		}
		running.Wait()
		check(out.Encode(timings))
	}
}

func run(model *decoder.Model, r decoder.Request) (t timing) {
	start := time.Now()
	for token, err := range model.Stream(context.Background(), r) {
		check(err)
		if len(t.IDs) == 0 {
			t.FirstSeconds = time.Since(start).Seconds()
		}
		t.IDs = append(t.IDs, token.ID)
	}
	t.Seconds = time.Since(start).Seconds() - t.FirstSeconds
	return t
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
