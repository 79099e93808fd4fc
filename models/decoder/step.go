package decoder

import (
	"cmp"
	"slices"
	"time"

	"github.com/packmul/packmul/models/internal/transformer"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/tensor"
)

const (
	// passTokens bounds the prompts' tokens in one pass, and with them its memory.
	passTokens = 512
	// politeTokens takes its place while others wait for their next token. It still keeps the layers near their best.
	politeTokens = 128
)

// step runs one pass, and gives a token or more to each job whose text has all been read.
func (s *scheduler) step() {
	readsPrompts := s.chooseBatch()
	if len(s.batch) == 0 {
		return
	}
	defer clear(s.batch)
	if s.guesser != nil && !readsPrompts {
		s.guesser.guess(s.batch)
	}
	rows := s.describeBatch()
	defer clear(s.sequences)
	start := time.Now()
	logits, err := s.runPass(&s.pass, s.sequences, rows)
	if err != nil {
		s.recoverFrom(err)
		return
	}
	passTime := time.Since(start)
	s.publish()
	errs := s.sample(logits)
	if s.guesser != nil && !readsPrompts {
		s.guesser.learn(s.batch, rows, passTime)
	}
	for i, j := range s.batch {
		if errs[i] != nil {
			s.fail(j, errs[i])
		} else if j.hasEnded {
			s.end(j, nil)
		}
	}
}

// chooseBatch takes each job that waits for a token, and the prompts from the shortest. The oldest prompt always has a share.
func (s *scheduler) chooseBatch() (readsPrompts bool) {
	s.batch = s.batch[:0]
	var prompts []*job
	for _, j := range s.active {
		j.feeds, j.guesses = 1, j.guesses[:0]
		if j.unread() == 1 && j.hasRun {
			s.batch = append(s.batch, j)
		} else {
			prompts = append(prompts, j)
		}
	}
	if len(prompts) == 0 {
		return false
	}
	room := passTokens
	if len(s.batch) > 0 {
		room = politeTokens
	}
	oldest, reserved := prompts[0], room/4
	room -= reserved
	slices.SortStableFunc(prompts, func(a, b *job) int { return cmp.Compare(a.unread(), b.unread()) })
	for _, j := range prompts {
		if j == oldest {
			room += reserved
		}
		if room == 0 {
			continue
		}
		if err := s.prepare(j); err != nil {
			s.fail(j, err)
			continue
		}
		j.feeds = min(j.unread(), room)
		s.batch, room = append(s.batch, j), room-j.feeds
	}
	return true
}

// prepare comes before a job's first pass. Others may have read the start of its prompt since it was admitted.
func (s *scheduler) prepare(j *job) (err error) {
	if j.hasRun {
		return nil
	}
	j.hasRun = true
	err = s.budget.reuse(j, s.active)
	if err == nil && j.caches == nil {
		j.caches, err = s.model.weights.NewCaches(s.cacheType)
	}
	return err
}

func (s *scheduler) describeBatch() (rows int) {
	s.sequences = s.sequences[:0]
	wanted := 0
	for _, j := range s.batch {
		j.read = j.cached()
		tokens := slices.Concat(j.tokens[j.read:j.read+j.feeds], j.guesses)
		sequence := transformer.Sequence{Tokens: tokens, Caches: j.caches, From: len(tokens), To: len(tokens)}
		if j.read+j.feeds == len(j.tokens) {
			sequence.From = j.feeds - 1
		}
		j.firstLogits = wanted
		s.sequences, rows, wanted = append(s.sequences, sequence), rows+len(tokens), wanted+sequence.To-sequence.From
	}
	return rows
}

func (s *scheduler) poolFor(rows int) *pool.Pool {
	if rows == 1 {
		return s.rowPool
	}
	return s.batchPool
}

func (s *scheduler) runPass(p *transformer.Pass, sequences []transformer.Sequence, rows int) (logits tensor.Matrix, err error) {
	threads := s.poolFor(rows)
	p.Culprit = -1
	err = transformer.RunOn(threads, func() (err error) {
		logits, err = p.Run(sequences, threads)
		return err
	})
	return logits, err
}

// recoverFrom follows a pass that failed. If one job's cache could not grow, the others go back to where they were.
func (s *scheduler) recoverFrom(err error) {
	culprit, hadPrefixes := s.pass.Culprit, len(s.budget.prefixes) > 0
	s.budget.forgetAll()
	for i, j := range s.batch {
		if culprit < 0 || i == culprit && !hadPrefixes {
			s.fail(j, err)
			continue
		}
		if err := j.cutCaches(j.read); err != nil {
			s.fail(j, err)
		}
	}
}

// sample returns an error or nil for each job of the batch.
func (s *scheduler) sample(logits tensor.Matrix) []error {
	errs := make([]error, len(s.batch))
	threads := s.poolFor(logits.Rows())
	if len(s.batch) == 1 {
		threads = s.alone
	}
	for len(s.choosers) < len(s.batch) {
		s.choosers = append(s.choosers, chooser{alone: s.alone})
	}
	err := threads.For(len(s.batch), func(i, _ int) {
		j, rows := s.batch[i], s.sequences[i].To-s.sequences[i].From
		if rows > 0 {
			errs[i] = j.advance(&s.choosers[i], tensor.Data[float32](transformer.Rows(logits, j.firstLogits, rows)))
		}
	})
	for i := range errs {
		errs[i] = cmp.Or(errs[i], err)
	}
	return errs
}
