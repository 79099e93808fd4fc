// Package filelock has the locks that end with their process, however that ends.
package filelock

import "os"

// Try locks a file until it is closed. It reports false if another holds the lock, and an error if the file system has none.
func Try(file *os.File) (bool, error) { return tryLock(file) }
