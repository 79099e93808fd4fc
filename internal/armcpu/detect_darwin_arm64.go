package armcpu

import "golang.org/x/sys/unix"

// Detect asks sysctl.
func Detect() Features {
	present, err := unix.SysctlUint32("hw.optional.arm.FEAT_BF16")
	return Features{BF16: err == nil && present != 0}
}
