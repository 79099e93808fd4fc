//go:build !windows

package isa

import "os"

func readVariable() string { return os.Getenv(Variable) }
