package isa

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// requestMatrixRegisters asks for all of the process's threads. Linux refuses
// before 5.16, and if any thread's signal stack is too small to hold them.
func requestMatrixRegisters() error {
	const requestPermission, tileData = 0x1023, 18 // ARCH_REQ_XCOMP_PERM and XFEATURE_XTILEDATA
	if _, _, errno := unix.Syscall(unix.SYS_ARCH_PRCTL, requestPermission, tileData, 0); errno != 0 {
		return fmt.Errorf("the system refused it (arch_prctl: %w)", errno)
	}
	return nil
}
