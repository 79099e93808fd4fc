package decoder

import (
	"errors"

	"github.com/packmul/packmul/nn"
)

// A text is some tokens, and the keys and values of the first of them.
type text struct {
	tokens []int
	caches []*nn.Cache // by block
	// shortest is the fewest tokens that the caches can be cut back to, since windows have dropped what came before.
	shortest int
}

func (t *text) cached() int { return lengthOf(t.caches) }

func lengthOf(caches []*nn.Cache) int {
	if caches == nil {
		return 0
	}
	return caches[0].Len()
}

func (t *text) cutCaches(length int) error { return cut(t.caches, length) }

// cut keeps at most so many tokens.
func cut(caches []*nn.Cache, length int) error {
	for _, cache := range caches {
		if err := cache.Truncate(min(length, cache.Len())); err != nil {
			return err
		}
	}
	return nil
}

func (t *text) closeCaches() {
	closeAll(t.caches)
	t.caches, t.shortest = nil, 0
}

func closeAll(caches []*nn.Cache) {
	for _, cache := range caches {
		cache.Close()
	}
}

// sharedWith returns how many of some tokens could come from this text's caches.
func (t *text) sharedWith(tokens []int) int {
	most := min(t.cached(), len(tokens))
	n := 0
	for n < most && t.tokens[n] == tokens[n] {
		n++
	}
	if n < t.shortest {
		return 0
	}
	return n
}

// fork returns caches that share this text's first tokens.
func (t *text) fork(length int) (forks []*nn.Cache, err error) {
	for _, cache := range t.caches {
		fork, forkErr := cache.Fork()
		if forkErr == nil {
			forks, forkErr = append(forks, fork), fork.Truncate(length)
		}
		err = errors.Join(err, forkErr)
	}
	if err != nil {
		closeAll(forks)
		return nil, err
	}
	return forks, nil
}

// dropPassed frees what the blocks' windows have passed.
func (t *text) dropPassed(windows []int) error {
	length := t.cached()
	for i, window := range windows {
		if window == 0 || length < window {
			continue
		}
		t.shortest = length
		if err := t.caches[i].DropBefore(length + 1 - window); err != nil {
			return err
		}
	}
	return nil
}

func (t *text) cacheBytes() (bytes int64) {
	for _, cache := range t.caches {
		bytes += cache.Bytes()
	}
	return bytes
}
