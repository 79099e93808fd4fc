package loadgen_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/packmul/packmul/loadgen"
)

func ExampleRun() {
	system := loadgen.SystemFunc(func(q loadgen.Query) {
		go func() {
			time.Sleep(time.Millisecond) // the work
			q.Complete()
		}()
	})
	result, err := loadgen.Run(context.Background(), system, loadgen.Settings{
		Scenario: loadgen.Server, TargetQPS: 5000, TargetLatency: 5 * time.Second, MinDuration: 200 * time.Millisecond,
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Valid, result.Reasons)
	// Output: true []
}
