package prefix

import (
	"slices"

	"github.com/packmul/packmul/models/internal/seqstate"
)

const (
	// BlockTokens is the unit in which prompts share a start. Were it one token, a caller could spell out another's
	// prompt, a token at a time, from how much of each try is reused.
	BlockTokens = 64
	// maxKept bounds the search for the longest.
	maxKept = 256
)

// A Text is some tokens, and the state of the first of them.
type Text struct {
	Scope  string
	Tokens []int
	State  *seqstate.State // or nil
	// Ends are the lengths at which a whole prompt or a whole answer ends. These may be shared too.
	Ends []int
	// IsLong is that of the state, once there is one.
	IsLong bool
	// Branch is the longest start that the text could share with another, had that one's state a way back to there.
	Branch int
}

// Marks returns where later texts are likely to part from one whose prompt has so many tokens of its caller's:
// at their end, a little before that, half way, and where this one has parted from another.
func (t *Text) Marks(prompt int) []int {
	last := prompt / BlockTokens * BlockTokens
	return []int{prompt, last, last - BlockTokens, prompt / 2 / BlockTokens * BlockTokens, t.Branch}
}

func (t *Text) isLike(other *Text) bool { return t.Scope == other.Scope && t.IsLong == other.IsLong }

// common returns how many of some tokens are in this text's state.
func (t *Text) common(tokens []int) int {
	most := min(t.State.Len(), len(tokens))
	n := 0
	for n < most && t.Tokens[n] == tokens[n] {
		n++
	}
	return n
}

// shareWith returns how many of another text's tokens may come from this one. Its last must run, to give logits.
func (t *Text) shareWith(other *Text) int {
	if !t.isLike(other) {
		return 0
	}
	common := t.common(other.Tokens)
	shared := common / BlockTokens * BlockTokens
	for _, end := range t.Ends {
		if end <= common {
			shared = max(shared, end)
		}
	}
	return min(shared, len(other.Tokens)-1)
}

// covers reports whether this text can give all that a kept one could.
func (t *Text) covers(other *Text) bool {
	length := len(other.Tokens)
	if !t.isLike(other) || t.common(other.Tokens) < length {
		return false
	}
	return t.State.Restorable(length) == length
}

func (t *Text) addEnds(ends []int) {
	t.Ends = append(t.Ends, ends...)
	slices.Sort(t.Ends)
	t.Ends = slices.Compact(t.Ends)
}

// A Store keeps the states of finished requests. Its zero value is empty.
type Store struct {
	kept  []kept // the least recently used is first
	bytes int64
}

type kept struct {
	*Text
	bytes     int64
	isTrimmed bool // whether bytes is its size after that
}

// Bytes returns the size of all that is kept.
func (s *Store) Bytes() int64 { return s.bytes }

// Keep takes a text's state away, and keeps it unless another has all its tokens.
func (s *Store) Keep(t *Text) {
	own := &Text{Scope: t.Scope, IsLong: t.IsLong, Tokens: slices.Clone(t.Tokens[:t.State.Len()]), State: t.State}
	t.State = nil
	own.addEnds(slices.DeleteFunc(slices.Clone(t.Ends), func(end int) bool { return end > len(own.Tokens) }))
	if i := slices.IndexFunc(s.kept, func(k kept) bool { return k.covers(own) }); i >= 0 {
		s.kept[i].addEnds(own.Ends)
		own.State.Close()
		return
	}
	if len(own.Tokens) < BlockTokens && len(own.Ends) == 0 {
		own.State.Close()
		return
	}
	for i := len(s.kept) - 1; i >= 0; i-- {
		if own.covers(s.kept[i].Text) {
			own.addEnds(s.kept[i].Ends)
			s.forget(i)
		}
	}
	s.kept = append(s.kept, kept{Text: own, bytes: own.State.Bytes()})
	s.bytes += own.State.Bytes()
	own.State.Trim()
}

// AwaitTrims returns once Bytes counts no room that is being freed.
func (s *Store) AwaitTrims() { s.countTrims(-1) }

// countTrims takes in the trims that have ended, and waits for others while the texts exceed so many bytes.
func (s *Store) countTrims(most int64) {
	for i := range s.kept {
		if k := &s.kept[i]; !k.isTrimmed && (s.bytes > most || !k.State.IsTrimming()) {
			s.bytes += k.State.Bytes() - k.bytes
			k.bytes, k.isTrimmed = k.State.Bytes(), true
		}
	}
}

// Shrink frees texts until the others fit in so many bytes. Each is the least recently used one of the scope that has
// the most, so that no scope can push out all the others' texts.
func (s *Store) Shrink(bytes int64) {
	s.countTrims(bytes)
	for len(s.kept) > 0 && s.bytes > bytes {
		s.forget(s.oldestOfLargest(func(k kept) int64 { return k.bytes }))
	}
	for len(s.kept) > maxKept {
		s.forget(s.oldestOfLargest(func(kept) int64 { return 1 }))
	}
}

func (s *Store) oldestOfLargest(size func(kept) int64) (oldest int) {
	sizes := map[string]int64{}
	for _, k := range s.kept {
		sizes[k.Scope] += size(k)
	}
	for i, k := range s.kept {
		if sizes[k.Scope] > sizes[s.kept[oldest].Scope] {
			oldest = i
		}
	}
	return oldest
}

// Clear frees all.
func (s *Store) Clear() { s.Shrink(-1) }

func (s *Store) forget(i int) {
	s.bytes -= s.kept[i].bytes
	s.kept[i].State.Close()
	s.kept = slices.Delete(s.kept, i, i+1)
}

// Reuse gives a text the longest start that it may share with a kept or a running one, if that is more than it has.
func (s *Store) Reuse(t *Text, running []*Text) error {
	var best *Text
	longest := t.State.Len()
	consider := func(other *Text) {
		shared := other.shareWith(t)
		t.Branch = max(t.Branch, shared)
		if shared <= longest {
			return
		}
		if restorable := other.State.Restorable(shared); restorable > longest {
			best, longest = other, restorable
		}
	}
	for _, other := range running {
		consider(other)
	}
	for _, other := range slices.Backward(s.kept) {
		consider(other.Text)
	}
	if best == nil {
		return nil
	}
	fork, err := best.State.Fork(longest)
	if err != nil {
		return err
	}
	t.State.Close()
	t.State = fork
	if i := slices.IndexFunc(s.kept, func(k kept) bool { return k.Text == best }); i >= 0 {
		used := s.kept[i]
		s.kept = append(slices.Delete(s.kept, i, i+1), used)
	}
	return nil
}
