package mem

import "golang.org/x/sys/unix"

func adviseHuge(b []byte) {
	if len(b) > 0 {
		_ = unix.Madvise(b, unix.MADV_HUGEPAGE) // only a hint
	}
}

// KeepSmallPages is for memory from Map of which little may ever be touched.
func KeepSmallPages(b []byte) {
	if len(b) >= hugePage {
		_ = unix.Madvise(b, unix.MADV_NOHUGEPAGE) // only a hint
	}
}

// MoveToHugePages moves the whole huge pages of memory that is already in use, where the kernel can.
func MoveToHugePages(b []byte) {
	if skip := int(-Start(b).Addr() % hugePage); len(b) >= skip+hugePage {
		_ = unix.Madvise(b[skip:][:(len(b)-skip)&^(hugePage-1)], unix.MADV_COLLAPSE) // only a hint
	}
}
