package pool_test

import (
	"context"
	"fmt"
	"log"

	"github.com/packmul/packmul/pool"
)

func ExamplePool_For() {
	squares := make([]int, 5)
	err := pool.Default().For(len(squares), func(i, _ int) { squares[i] = i * i })
	fmt.Println(squares, err)
	// Output: [0 1 4 9 16] <nil>
}

func ExampleQueue() {
	ctx, queue := context.Background(), pool.Default().NewQueue()
	for _, word := range []string{"first", "second"} {
		if err := queue.Async(ctx, func() error { fmt.Println(word); return nil }); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Println(queue.Synchronize(ctx))
	// Output:
	// first
	// second
	// <nil>
}
