package executor

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/executor/executor/internal/taskctx"
)

// Retry runs a task again if it returns an error. next is called, under no lock,
// with the number of the attempt that failed, and says whether and when to try
// again; [Backoff.Next] is one such function. A panic or Goexit is not retried,
// nor is a task whose context was ended from outside.
//
// Between attempts the task has no worker and no goroutine. On a key with Running
// 1 it keeps its slot, so the key's order holds. It is one task throughout: its
// future, [OnDone], its batch and the error handler hear only of the last attempt.
// BeforeExecute, AfterExecute and [Timeout] apply to each attempt, and [MaxWait] to the first.
//
// If it is cancelled or handed back between attempts, or its context ends, it fails
// at once, with an error that matches both the last attempt's and the reason.
//
// The pool holds at most the queue's capacity plus max tasks that wait, outside any
// line, for an attempt or a dependency. Past that, a new task with Retry meets the
// [RejectPolicy], so that an outage slows producers and does not fill memory.
func Retry(next func(attempt int, err error) (delay time.Duration, again bool)) TaskOption {
	return func(o *taskOptions) error {
		if o.retry = next; next == nil {
			return invalid("Retry's function is nil; pass one, such as Backoff{}.Next")
		}
		return nil
	}
}

// Backoff is exponential back-off with jitter, for [Retry]. Its zero value is ready to use.
type Backoff struct {
	// Attempts is how many there are in all, the first included. It may be Unbounded. Zero or less means 5.
	Attempts int
	// First is the delay after the first attempt. Zero or less means 100 ms.
	First time.Duration
	// Max is the longest delay. Zero or less means a minute.
	Max time.Duration
}

// Next returns the delay after a failed attempt, and whether there is to be another.
// The delay doubles from First up to Max, less a random share of up to half.
func (b Backoff) Next(attempt int, _ error) (time.Duration, bool) {
	if attempt >= positiveOr(b.Attempts, 5) {
		return 0, false
	}
	first, delay := positiveOr(b.First, 100*time.Millisecond), positiveOr(b.Max, time.Minute)
	if doublings := max(attempt, 1) - 1; first <= delay>>doublings {
		delay = first << doublings
	}
	return delay - rand.N(delay/2+1), true
}

func positiveOr[T int | time.Duration](v, otherwise T) T {
	if v > 0 {
		return v
	}
	return otherwise
}

// Attempt returns the number of the attempt, from 1, in a task's context, and 0 in any other.
func Attempt(ctx context.Context) int {
	if ctx == nil {
		return 0
	}
	if c := taskctx.Nearest[*place](ctx); c != nil {
		return int(c.Retries) + 1
	}
	return 0
}

// retryGate holds a task between its attempts. The goroutine in charge of the task is in charge of it.
type retryGate struct {
	baseGate
	next    func(attempt int, err error) (time.Duration, bool)
	lastErr error
	delay   time.Duration
	retries uint32
	alarm   alarm
}

func (g *retryGate) checkLocked(*waitingRoom) verdict {
	h := &g.task.pool.held
	return verdict{holdsLater: true, full: h.outsideFullLocked(), room: &h.outsideRoom}
}

func (g *retryGate) isOpen() bool {
	p := g.task.pool
	return p.maxQueued == Unbounded && !p.held.outsideFullLocked()
}

func (g *retryGate) review(r result) result {
	t := g.task
	switch {
	case !r.ran && t.hasRun(): // it was dropped between attempts
		reason := r.err.(*notRunError).reason //nolint:errorlint // straight from the pool
		r.outcome, r.interrupted = failed, true
		r.err = errorOfRun(fmt.Errorf("%w (and was not tried again: %w)", g.lastErr, reason))
	case r.ran && r.outcome == failed && !t.endedFromOutside():
		g.lastErr = r.err
		t.pool.guard(t, func() { g.delay, r.again = g.next(int(g.retries)+1, r.err) })
	}
	return r
}

func (g *retryGate) suspendLocked() bool {
	g.retries = min(g.retries+1, math.MaxInt32-1)
	return true
}

func (g *retryGate) enterLocked() bool {
	if g.retries == 0 {
		return true
	}
	t, p := g.task, g.task.pool
	t.since = addTime(p.now(), max(g.delay, 0))
	var reason *notRunError
	switch {
	case t.x.canceled:
		reason = errCanceled
	case p.stopping(), g.delay > 0 && p.refusesDelays():
		reason = errStopped
	case superseded(t):
		reason = errDiscarded
	case g.delay <= 0:
		g.newContextLocked()
		return true
	default:
		p.held.holdLocked(t, !firstTicket(t).keepsSlot())
		g.alarm.handler = g
		p.alarms.setLocked(&g.alarm, t.since)
		return false
	}
	p.abandonLocked(t, reason)
	return false
}

func (g *retryGate) newContextLocked() {
	g.task.x.run = &runContext{Parent: g.task.context(), Retries: g.retries}
}

func (g *retryGate) ringLocked() {
	g.newContextLocked()
	g.task.pool.held.releaseLocked(g.task)
}

func (g *retryGate) withdrawLocked() { g.task.pool.alarms.stopLocked(&g.alarm) }
