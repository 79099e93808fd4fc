package generate

import "slices"

// A delay keeps a job out of the passes while its matcher catches up with its last token, so that no other job waits.
type delay struct {
	step      Step
	savedPass bool
	result    chan error
}

// shareTime gives each matcher its part of the time for which the others may be kept waiting.
func shareTime(jobs []*job) {
	held := slices.DeleteFunc(slices.Clone(jobs), func(j *job) bool { return j.Matcher == nil })
	for _, j := range held {
		j.Matcher.StartPass(len(held))
	}
}

func (r *Runner) startDelay(j *job) {
	result := make(chan error, 1)
	j.delay.result = result
	r.running.Go(func() {
		result <- j.Matcher.CatchUp(j.ctx)
		r.signal()
	})
}

// endDelays goes on with the jobs that have caught up.
func (r *Runner) endDelays() {
	for _, j := range slices.Clone(r.queue) {
		if j.delay == nil || len(j.delay.result) == 0 {
			continue
		}
		err := <-j.delay.result
		if err == nil {
			j.emit(j.delay.step, j.delay.savedPass)
		}
		j.delay = nil
		if err != nil || j.hasEnded {
			r.end(j, err)
		}
	}
}

// awaitDelays follows a turn in which no job could run.
func (r *Runner) awaitDelays() {
	if slices.ContainsFunc(r.queue, func(j *job) bool { return j.delay != nil && len(j.delay.result) == 0 }) {
		<-r.wake
	}
}
