package encoder_test

import (
	"context"
	"fmt"
	"log"

	"github.com/packmul/packmul/models/encoder"
	"github.com/packmul/packmul/models/hub"
)

func Example() {
	ctx := context.Background()
	dir, err := hub.Fetch(ctx, "sentence-transformers/all-MiniLM-L6-v2", nil)
	if err != nil {
		log.Fatal(err)
	}
	model, err := encoder.Open(dir, nil)
	if err != nil {
		log.Fatal(err)
	}
	vectors, err := model.Embed(ctx, []string{"It rains in Oslo.", "Norway is wet."})
	fmt.Println(len(vectors), err, model.Close())
}
