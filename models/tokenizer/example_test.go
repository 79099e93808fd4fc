package tokenizer_test

import (
	"fmt"
	"log"

	"github.com/packmul/packmul/models/tokenizer"
)

func Example() {
	words, err := tokenizer.Open("../testdata/qwen2") // or a folder from hub.Fetch
	if err != nil {
		log.Fatal(err)
	}
	ids, err := words.Encode("Once upon a time", &tokenizer.Options{SpecialAsText: true})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(words.Decode(ids))
	// Output: Once upon a time <nil>
}
