//go:build !(linux || darwin || freebsd || netbsd || openbsd || windows)

package watch

func (f *File) status() (status, error) {
	info, err := f.Stat()
	if err != nil {
		return status{}, err
	}
	modified := info.ModTime().UnixNano()
	return status{Stamp: Stamp{Size: info.Size(), Modified: modified, Changed: modified}}, nil
}
