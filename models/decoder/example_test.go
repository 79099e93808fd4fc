package decoder_test

import (
	"context"
	"fmt"
	"log"

	"github.com/packmul/packmul/models/decoder"
	"github.com/packmul/packmul/models/hub"
)

func Example() {
	ctx := context.Background()
	dir, err := hub.Fetch(ctx, "HuggingFaceTB/SmolLM2-135M-Instruct", nil)
	if err != nil {
		log.Fatal(err)
	}
	model, err := decoder.Open(dir, nil)
	if err != nil {
		log.Fatal(err)
	}
	question := []decoder.Message{{Role: "user", Content: "Why does it rain?"}}
	for token, err := range model.Stream(ctx, decoder.Request{Messages: question}) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Print(token.Text)
	}
	fmt.Println(model.Close())
}
