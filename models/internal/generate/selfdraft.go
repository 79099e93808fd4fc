package generate

import (
	"fmt"
	"time"

	"github.com/packmul/packmul/internal/headroom"
	"github.com/packmul/packmul/models/internal/checkpoint"
	"github.com/packmul/packmul/models/internal/coarse"
	"github.com/packmul/packmul/models/internal/speculate"
)

// SampleText shows a copy which inputs of each layer are large. That hardly depends on the text, and a fixed one keeps
// every caller's words out of the copy.
const SampleText = "Here is why:\n\n1. When the rain stops, Anna's boat leaves."

const (
	// idleWait passes before an idle model works on its copy, so that a request which follows at once has every core.
	idleWait = 50 * time.Millisecond
	// A busy model first runs so many passes that the copy would have made quicker. It takes about as long to make.
	passesBeforeCopying = 16
	// The copy repays its making after about so many tokens. Shorter answers wait until they have added up to that.
	repayingTokens = 64
	// copyingShare is then the time that goes to the copy for each unit that goes to answers.
	copyingShare = 2
	// maxDraftingJobs is the most in a pass that guesses can speed up. Beyond it, arithmetic is the limit.
	maxDraftingJobs = 4
)

// SelfDraft is what a runner can say of its coarse copy of the weights.
type SelfDraft struct {
	Bytes  int64 // 0 unless it is in use
	WhyNot string
}

// A copier makes the copy, a little at a time.
type copier struct {
	*coarse.Copy
	claim  *headroom.Claim
	passes int // that it could have made quicker
}

// planCopy decides whether the model will draft for itself.
func (r *Runner) planCopy() (whyNot string) {
	switch {
	case !r.MayGuess:
		return "speculation is switched off"
	case !r.Model.IsBatchInvariant():
		return "the model runs on oneDNN, whose bits may change with the number of guesses"
	case r.Model.PackedBytes() <= checkpoint.CachedBytes && !r.CopiesSmallModels:
		return "the model is small enough to stay in the CPU's cache"
	}
	planned := coarse.NewCopy(r.Model, r.Sample)
	if planned == nil {
		return "this CPU or build has no dot product of bytes"
	}
	claim := headroom.Take(func(free int64) int64 {
		if planned.Bytes > free/2 {
			return 0
		}
		return planned.Bytes
	})
	if claim.Bytes == 0 {
		return fmt.Sprintf("its %d MB would take over half of the memory that is left", planned.Bytes>>20)
	}
	r.copier = &copier{Copy: planned, claim: claim}
	return "it has not been made yet"
}

// copyWhileIdle returns when the copy is whole, or when there is other work.
func (r *Runner) copyWhileIdle() {
	select {
	case <-r.wake:
	case <-time.After(idleWait):
		r.copyWhile(func() bool { return true })
	}
}

// copyAfterPass gives the copy its share of the time, after a pass that read no prompt.
func (r *Runner) copyAfterPass(b batch, took time.Duration) {
	left := 0 // the most tokens that an answer may still have
	for _, j := range b.jobs {
		if j.MayGuess && !j.hasEnded {
			left = max(left, j.limit+1-len(j.text.Tokens))
		}
	}
	if r.copier == nil || left == 0 || len(b.jobs) > maxDraftingJobs {
		return
	}
	r.copier.passes++
	if r.copier.passes > passesBeforeCopying && max(left, r.copier.passes) >= repayingTokens {
		start := time.Now()
		r.copyWhile(func() bool { return time.Since(start) < copyingShare*took })
	}
}

// copyWhile also stops for a new request, so that the copy never delays a first token.
func (r *Runner) copyWhile(goesOn func() bool) {
	for r.copier != nil && !r.isWanted() && goesOn() {
		err := r.BatchPool.Run(func() error { return r.copier.Grow(r.BatchPool, r.isWanted) })
		switch {
		case err != nil:
			r.dropCopy(fmt.Sprint("making it failed: ", err))
		case r.copier.IsWhole():
			r.useCopy()
		}
	}
}

func (r *Runner) isWanted() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.arrived) > 0 || r.isClosed
}

func (r *Runner) useCopy() {
	r.copy = r.copier.Copy
	r.Planner.Add(speculate.NewSelfDraft(r.Model, r.copy, r.runPass))
	r.endCopying(SelfDraft{Bytes: r.copy.Bytes})
}

// dropCopy frees the copy, whether or not it is whole. No pass may use it afterwards.
func (r *Runner) dropCopy(why string) {
	switch {
	case r.copier != nil:
		r.copier.Close()
		r.endCopying(SelfDraft{WhyNot: why})
	case r.copy != nil:
		r.copy.Close()
		r.selfDraft = SelfDraft{WhyNot: why}
		r.publish()
	}
}

func (r *Runner) endCopying(result SelfDraft) {
	r.copier.claim.Release()
	r.copier = nil
	r.selfDraft = result
	r.publish()
}
