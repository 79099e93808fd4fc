//go:build linux || darwin || freebsd || netbsd || openbsd

package watch

import "golang.org/x/sys/unix"

// status does without os.File.Stat, which allocates.
//
//nolint:unconvert // the fields' types differ between systems
func (f *File) status() (status, error) {
	var s unix.Stat_t
	if err := unix.Fstat(int(f.descriptor), &s); err != nil {
		return status{}, err
	}
	stamp := Stamp{Device: uint64(s.Dev), Inode: s.Ino, Size: s.Size, Modified: s.Mtim.Nano(), Changed: s.Ctim.Nano()}
	return status{stamp, attributes{uint64(s.Nlink), uint32(s.Mode), s.Uid, s.Gid}}, nil
}
