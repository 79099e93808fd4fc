// Package loadgen measures a system's latency under load, after MLPerf
// Inference's LoadGen. It knows nothing of what the system does. Its results
// are not official MLPerf results. docs/loadgen.md is the guide.
package loadgen

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// System is what is under test. A system that holds queries back to batch them
// may also have a method Flush(), which is called after the last one is issued.
type System interface {
	// Issue hands over a query, which must be completed once, during the call or
	// after it. With several issuing threads, calls are concurrent.
	Issue(Query)
}

// SystemFunc makes a function a System.
type SystemFunc func(Query)

// Issue calls f.
func (f SystemFunc) Issue(q Query) { f(q) }

// Query is a request for some samples.
type Query struct {
	ID      int // counts from 0, in the order of the schedule
	Samples int

	test      *Test
	scheduled time.Duration
}

// Complete reports that all the query's samples are done. Any goroutine may call it.
func (q Query) Complete() {
	t := q.test
	now := time.Since(t.start)
	if !t.records.at(q.ID).complete(now - q.scheduled) {
		t.abort(fmt.Sprintf("query %d was completed twice", q.ID))
		return
	}
	for last := t.lastCompletion.Load(); last < int64(now) && !t.lastCompletion.CompareAndSwap(last, int64(now)); {
		last = t.lastCompletion.Load()
	}
	if t.outstanding.Add(-1) == 0 {
		select {
		case t.drained <- struct{}{}:
		default:
		}
	}
}

// Fail reports that the system could not answer, which ends the run as invalid.
func (q Query) Fail(err error) { q.test.abort(fmt.Sprintf("query %d failed: %v", q.ID, err)) }

// Test is one run.
type Test struct {
	system   System
	settings Settings
	sleep    func(context.Context, time.Duration)

	ran        atomic.Bool
	registered atomic.Int64
	allHere    chan struct{} // closed by the last registration
	started    chan struct{}
	start      time.Time
	over       context.Context // its cause is why the run was cut short
	end        context.CancelCauseFunc

	issuers        sync.WaitGroup
	records        records
	outstanding    atomic.Int64
	lastIssue      atomic.Int64
	lastCompletion atomic.Int64
	drained        chan struct{}
}

// New checks the settings, and prepares a run.
func New(system System, settings Settings) (*Test, error) {
	if system == nil {
		return nil, errors.New("loadgen: there is no system to test")
	}
	settings, err := settings.filled()
	if err != nil {
		return nil, err
	}
	t := &Test{
		system: system, settings: settings, sleep: sleepPrecisely,
		allHere: make(chan struct{}), started: make(chan struct{}), drained: make(chan struct{}, 1),
	}
	t.issuers.Add(settings.IssueThreads)
	t.over, t.end = context.WithCancelCause(context.Background())
	return t, nil
}

// Run is New and then [Test.Run], for a run without issuing threads.
func Run(ctx context.Context, system System, settings Settings) (*Result, error) {
	t, err := New(system, settings)
	if err != nil {
		return nil, err
	}
	return t.Run(ctx)
}

// RegisterIssueQueryThread lends the calling goroutine to the run, and returns
// when it has issued its last query. Pin it first, with cpus.PinThread, if you
// wish. The ith of T to register issues queries i, i+T, and so on, of the one
// schedule. A registration beyond Settings.IssueThreads gets an error at once.
// If ctx ends, so does the run.
func (t *Test) RegisterIssueQueryThread(ctx context.Context) error {
	if t.system == nil {
		return errNotMade
	}
	threads, n := t.settings.IssueThreads, int(t.registered.Add(1))
	if n > threads {
		return fmt.Errorf("loadgen: %d issuing threads have registered, but this %v run takes %d", n, t.settings.Scenario, threads)
	}
	if n == threads {
		close(t.allHere)
	}
	defer context.AfterFunc(ctx, func() { t.abort("an issuing thread was cancelled") })()
	defer t.issuers.Done()
	select {
	case <-t.started:
	case <-t.over.Done():
	}
	select {
	case <-t.started:
		t.issueScheduled(n-1, threads)
		return ctx.Err()
	default:
		return fmt.Errorf("loadgen: the run did not start: %w", cmp.Or(ctx.Err(), context.Cause(t.over)))
	}
}

// Run issues the queries, waits for them, and gives the verdict. It may be called once.
//
// A system that is slow, overloaded, or loses a query gives an invalid result,
// not an error. If ctx ends, Run returns both the result so far and ctx's error.
func (t *Test) Run(ctx context.Context) (*Result, error) {
	if t.system == nil {
		return nil, errNotMade
	}
	if t.ran.Swap(true) {
		return nil, errors.New("loadgen: this test has already run")
	}
	defer t.end(errFinished)
	if err := t.awaitRegistrations(ctx); err != nil {
		t.end(err)
		return nil, fmt.Errorf("loadgen: %w", err)
	}
	t.start = time.Now()
	if t.settings.IssueThreads == 0 {
		t.issuers.Go(t.issueAll)
	}
	close(t.started)
	err := t.supervise(ctx)
	t.end(errFinished)
	return t.result(), err
}

var (
	errFinished = errors.New("the run is over")
	errNotMade  = errors.New("loadgen: this Test was not made by loadgen.New; use loadgen.New")
)

func (t *Test) abort(reason string) { t.end(errors.New(reason)) }

func (t *Test) awaitRegistrations(ctx context.Context) error {
	if t.settings.IssueThreads == 0 {
		return nil
	}
	select {
	case <-t.allHere:
		return context.Cause(t.over)
	case <-t.over.Done():
		return context.Cause(t.over)
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(t.settings.Timeout):
		return fmt.Errorf("only %d of %d issuing threads called RegisterIssueQueryThread within %v",
			t.registered.Load(), t.settings.IssueThreads, t.settings.Timeout)
	}
}

// supervise waits for the run's end. It never calls the system, so a system that hangs cannot hang it.
func (t *Test) supervise(ctx context.Context) error {
	issued := make(chan struct{})
	go func() {
		t.issuers.Wait()
		if flusher, ok := t.system.(interface{ Flush() }); ok {
			flusher.Flush()
		}
		close(issued)
	}()
	patience := t.settings.patience()
	ticker := time.NewTicker(max(time.Millisecond, min(patience/8, time.Second)))
	defer ticker.Stop()

	var drained chan struct{} // the issuers have it until they are done
	for drained == nil || t.outstanding.Load() > 0 {
		select {
		case <-issued:
			issued, drained = nil, t.drained
		case <-drained:
		case <-t.over.Done():
			return nil
		case <-ctx.Done():
			t.abort("the run was cancelled")
			return ctx.Err()
		case <-ticker.C:
			t.checkProgress(patience)
		}
	}
	return nil
}

func (t *Test) checkProgress(patience time.Duration) {
	now, left := time.Since(t.start), t.outstanding.Load()
	waited := now - time.Duration(t.lastIssue.Load())
	switch {
	case waited <= patience:
	case left > 0 && now-time.Duration(t.lastCompletion.Load()) < patience/2:
		t.abort(fmt.Sprintf("the system is overloaded: %d queries were still waiting %v after the last was issued", left, patience))
	case left > 0:
		t.abort(fmt.Sprintf("queries were lost: %d never completed within %v, the first being query %d", left, patience, t.records.firstOutstanding()))
	case t.settings.Scenario != Server || waited.Seconds() > patience.Seconds()+longestGap/t.settings.TargetQPS:
		t.abort(fmt.Sprintf("the system did not return from Issue or Flush within %v", patience))
	}
}
