package watch

import "golang.org/x/sys/windows"

// status does without os.File.Stat, which allocates.
func (f *File) status() (status, error) {
	var info windows.ByHandleFileInformation
	if err := windows.GetFileInformationByHandle(windows.Handle(f.descriptor), &info); err != nil {
		return status{}, err
	}
	written := info.LastWriteTime.Nanoseconds()
	return status{Stamp: Stamp{
		Device:   uint64(info.VolumeSerialNumber),
		Inode:    uint64(info.FileIndexHigh)<<32 | uint64(info.FileIndexLow),
		Size:     int64(info.FileSizeHigh)<<32 | int64(info.FileSizeLow),
		Modified: written,
		Changed:  max(written, info.CreationTime.Nanoseconds()),
	}}, nil
}
