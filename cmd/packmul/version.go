package main

import (
	"flag"
	"fmt"
	"runtime"
	"runtime/debug"
)

func defineVersion(*flag.FlagSet) func(*invocation) error {
	return func(in *invocation) error {
		version := "(unknown)"
		if build, isKnown := debug.ReadBuildInfo(); isKnown && build.Main.Version != "" {
			version = build.Main.Version
		}
		_, err := fmt.Fprintf(in.stdout, "packmul %s %s %s/%s\n",
			version, runtime.Version(), runtime.GOOS, runtime.GOARCH)
		return err
	}
}
