package mem

import "golang.org/x/sys/unix"

func adviseHuge(b []byte) {
	if len(b) > 0 {
		_ = unix.Madvise(b, unix.MADV_HUGEPAGE) // only a hint
	}
}
