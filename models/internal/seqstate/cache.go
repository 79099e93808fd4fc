package seqstate

import (
	"github.com/packmul/packmul/nn"
	"github.com/packmul/packmul/tensor"
)

// Attention keeps keys and values. Its Window is 0 if it sees all tokens.
type Attention struct{ Heads, HeadSize, Window int }

func (a Attention) newMemory(dtype tensor.DType) (memory, error) {
	cache, err := nn.NewCache(a.Heads, a.HeadSize, dtype)
	if err != nil {
		return nil, err
	}
	return &keysAndValues{cache: cache, window: a.Window}, nil
}

func (a Attention) cost(dtype tensor.DType) (Cost, error) {
	cache, err := nn.NewCache(a.Heads, a.HeadSize, dtype)
	if err != nil {
		return nil, err
	}
	defer cache.Close()
	token := tensor.New(tensor.Float32, 1, a.Heads*a.HeadSize)
	err = cache.Append(token, token)
	blockBytes := cache.Bytes()
	blocksOf := func(tokens int) int64 { return int64((tokens + nn.CacheBlock - 1) / nn.CacheBlock) }
	return func(tokens int, dropsPassed bool) int64 {
		if dropsPassed && a.Window > 0 {
			return blockBytes * min(blocksOf(tokens), blocksOf(a.Window+MaxPassTokens)+1)
		}
		return blockBytes * blocksOf(tokens)
	}, err
}

// Cache returns that of a block whose part is Attention.
func (s *State) Cache(block int) *nn.Cache {
	s.awaitTrim()
	own, _ := s.memories[block].(*keysAndValues)
	return own.cache
}

// keysAndValues are attention's memory.
type keysAndValues struct {
	cache    *nn.Cache
	window   int
	shortest int // the fewest tokens that it can go back to, since its window has dropped what came before
}

func (m *keysAndValues) fork() (memory, error) {
	fork := *m
	var err error
	fork.cache, err = m.cache.Fork()
	return &fork, err
}

func (m *keysAndValues) restorable(length int) int {
	if length < m.shortest {
		return 0
	}
	return length
}

func (m *keysAndValues) rewind(length int) error { return m.cache.Truncate(length) }

func (m *keysAndValues) dropPassed() error {
	length := m.cache.Len()
	if m.window == 0 || length < m.window {
		return nil
	}
	m.shortest = length
	return m.cache.DropBefore(length + 1 - m.window)
}

// trim copies the last block only if much of the cache is unused.
func (m *keysAndValues) trim() error {
	length := m.cache.Len()
	if unused := (nn.CacheBlock - length%nn.CacheBlock) % nn.CacheBlock; unused <= length/2 {
		return nil
	}
	return m.cache.Trim()
}

func (m *keysAndValues) bytes() int64 { return m.cache.Bytes() }
func (m *keysAndValues) close()       { m.cache.Close() }
