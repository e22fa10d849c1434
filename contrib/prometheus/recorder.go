package executorprom

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/executor/executor"
)

// dropReasons are the values of the label "reason". A dropped task has the first
// that its error matches. The errors of contexts come first, because they also
// match their cause, which may be another task's error.
var dropReasons = [...]dropReason{
	{"canceled", context.Canceled},
	{"deadline", context.DeadlineExceeded},
	{"full", executor.ErrFull},
	{"discarded", executor.ErrDiscarded},
	{"shutdown", executor.ErrShutdown},
	{"dependency", executor.ErrNotRun}, // every drop matches this, and no other reason is left
}

type dropReason struct {
	label string
	err   error
}

// recorder keeps what the hooks of one pool see. Each of its parts guards itself.
type recorder struct {
	running    *runningTasks
	histograms *histograms
	exemplar   func(context.Context) prometheus.Labels // immutable; may be nil
	retries    atomic.Uint64
	drops      [len(dropReasons)]atomic.Uint64
}

func newRecorder(pool prometheus.Labels, opts Options) *recorder {
	return &recorder{running: newRunningTasks(), histograms: newHistograms(pool, opts.MaxTaskNames), exemplar: opts.Exemplar}
}

func (r *recorder) started(ctx context.Context, t executor.Task) {
	r.running.add(t)
	if executor.Attempt(ctx) > 1 {
		r.retries.Add(1)
	}
}

func (r *recorder) ended(ctx context.Context, t executor.Task, o executor.Outcome) {
	r.running.remove(t)
	h := r.histograms.of(t.Name())
	var exemplar prometheus.Labels
	// The user's function may panic, and a histogram panics at bad labels after it
	// has counted the value. The defers count the task in both cases.
	defer func() { h.run.ObserveWithExemplar(o.Ran.Seconds(), exemplar) }()
	defer func() { h.wait.ObserveWithExemplar(o.Waited.Seconds(), exemplar) }()
	if r.exemplar != nil {
		exemplar = r.exemplar(ctx)
	}
}

func (r *recorder) dropped(err error) {
	i := slices.IndexFunc(dropReasons[:], func(reason dropReason) bool { return errors.Is(err, reason.err) })
	r.drops[i].Add(1)
}

func (r *recorder) samples() []sample {
	samples := []sample{newSample(longestRunning, r.running.longest().Seconds()), newSample(taskRetries, r.retries.Load())}
	for i, reason := range dropReasons {
		samples = append(samples, newSample(tasksDropped, r.drops[i].Load(), reason.label))
	}
	return samples
}
