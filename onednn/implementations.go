//go:build acl && !noacl

package onednn

import (
	"fmt"
	"slices"
	"strings"
	"sync"
)

// implementations records which of oneDNN's have run a layer. It picks one for
// each M, and from version 3.11 it takes single rows away from ACL on SVE CPUs.
type implementations struct {
	mu    sync.Mutex
	names []string // the first is the one that the layer was packed for
	notes string
}

func (is *implementations) record(name string, rows int) {
	is.mu.Lock()
	defer is.mu.Unlock()
	if slices.Contains(is.names, name) {
		return
	}
	is.names = append(is.names, name)
	if len(is.names) > 1 {
		is.notes += fmt.Sprintf("; calls such as M = %d have run as %s instead", rows, name)
	}
}

func (is *implementations) describe() (kernel, note string) {
	is.mu.Lock()
	defer is.mu.Unlock()
	return strings.Join(is.names, " + "), is.notes
}
