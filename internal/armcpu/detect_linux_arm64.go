package armcpu

import "golang.org/x/sys/unix"

// From the kernel's uapi/linux/auxvec.h and arch/arm64/include/uapi/asm/hwcap.h.
const (
	atHWCap  = 16
	atHWCap2 = 26

	hwcapAtomics = 1 << 8
	hwcapASIMDHP = 1 << 10
	hwcapRDM     = 1 << 12
	hwcap2BF16   = 1 << 14
)

// Detect reads the auxiliary vector.
func Detect() (f Features) {
	entries, _ := unix.Auxv() // without it, no feature is assumed
	for _, entry := range entries {
		switch tag, bits := entry[0], entry[1]; tag {
		case atHWCap:
			const needed = hwcapAtomics | hwcapASIMDHP | hwcapRDM
			f.V82 = bits&needed == needed
		case atHWCap2:
			f.BF16 = bits&hwcap2BF16 != 0
		}
	}
	return f
}
