//go:build !linux || !amd64

package isa

import "errors"

func requestMatrixRegisters() error { return errors.New("packmul asks for it only on Linux") }
