package main

import (
	"flag"
	"fmt"
	"runtime"

	"github.com/packmul/packmul/internal/version"
)

func defineVersion(*flag.FlagSet) func(*invocation) error {
	return func(in *invocation) error {
		_, err := fmt.Fprintf(in.stdout, "packmul %s %s %s/%s\n",
			version.String(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
		return err
	}
}
