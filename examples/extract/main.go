// Extract fills a struct from a text.
//
//	go run ./examples/extract "Kari Nordmann, 41, keeps a lighthouse in Tromsø."
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"

	"github.com/packmul/packmul/models/decoder"
	"github.com/packmul/packmul/models/hub"
)

type person struct {
	Name string `json:"name"`
	Age  uint8  `json:"age"`
	City string `json:"city"`
}

func extract(ctx context.Context, name, text string) (found person, err error) {
	dir, err := hub.Fetch(ctx, name, nil)
	if err != nil {
		return found, err
	}
	model, err := decoder.Open(dir, nil)
	if err != nil {
		return found, err
	}
	defer func() { err = errors.Join(err, model.Close()) }()
	return decoder.GenerateAs[person](ctx, model, decoder.Request{
		Messages: []decoder.Message{
			{Role: "system", Content: "Give the name, age and city of the person in the text, as JSON."},
			{Role: "user", Content: text},
		},
		Sampling:  &decoder.Sampling{},
		MaxTokens: 100,
	})
}

func main() {
	model := flag.String("model", "HuggingFaceTB/SmolLM2-360M-Instruct", "a chat model's `name` or folder")
	flag.Parse()
	if flag.NArg() != 1 {
		log.Fatal("usage: extract [-model NAME] TEXT")
	}
	found, err := extract(context.Background(), *model, flag.Arg(0))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%#v\n", found)
}
