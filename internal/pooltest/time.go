package pooltest

import (
	"context"
	"math"
	"testing/synctest"
	"time"

	"github.com/executor/executor"
)

const LongestDelay = time.Duration(math.MaxInt64)

// Elapse lets d pass, and all that is due by then happen.
func Elapse(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// Times returns multiples of unit.
func Times(unit time.Duration, counts ...time.Duration) []time.Duration {
	for i := range counts {
		counts[i] *= unit
	}
	return counts
}

// Stopwatch notes when runs start, counted from its making.
type Stopwatch struct {
	Recorder[time.Duration]
	zero time.Time
}

func (w *Stopwatch) Elapsed() time.Duration { return time.Since(w.zero) }

// Task notes each start. Its first runs take the given times, and the rest none.
func (w *Stopwatch) Task(lengths ...time.Duration) func(context.Context) error {
	return func(context.Context) error {
		w.Add(w.Elapsed())
		if run := len(w.All()) - 1; run < len(lengths) {
			time.Sleep(lengths[run])
		}
		return nil
	}
}

func NewStopwatch() *Stopwatch { return &Stopwatch{zero: time.Now()} }

// CalendarFunc makes a function a calendar.
type CalendarFunc func(time.Time) time.Time

func (f CalendarFunc) Next(t time.Time) time.Time { return f(t) }

// OnMultiplesOf is a calendar of round times. A bubble's clock starts at midnight.
func OnMultiplesOf(d time.Duration) CalendarFunc {
	return func(t time.Time) time.Time { return t.Truncate(d).Add(d) }
}

// OnlyAfter is a calendar of the times that lie so far from now.
func OnlyAfter(delays ...time.Duration) CalendarFunc {
	now := time.Now()
	return func(t time.Time) time.Time {
		for _, d := range delays {
			if next := now.Add(d); next.After(t) {
				return next
			}
		}
		return time.Time{}
	}
}

// Flaky returns a task that notes each start, and whose first attempts fail with ErrTask.
func (w *Stopwatch) Flaky(failures int) func(context.Context) error {
	return func(ctx context.Context) error {
		if w.Add(w.Elapsed()); executor.Attempt(ctx) <= failures {
			return ErrTask
		}
		return nil
	}
}

// RetryEvery retries a task for ever, d after each failure.
func RetryEvery(d time.Duration) executor.TaskOption {
	return executor.Retry(func(int, error) (time.Duration, bool) { return d, true })
}
