package sizer

import (
	"math"
	"time"
)

// outcomes counts tasks that have ended. The counts are fractional once they have been aged.
type outcomes struct{ succeeded, failed float64 }

func (o outcomes) total() float64 { return o.succeeded + o.failed }

// successShare is never 0, and is 1 if no task has ended.
func (o outcomes) successShare() float64 { return (o.succeeded + 1) / (o.total() + 1) }

// failsMoreThan reports whether o's share of failures is above that of usual, by a twentieth of the
// successes and by more than chance explains. With nothing to compare to, most must have failed.
func (o outcomes) failsMoreThan(usual outcomes) bool {
	if usual.total() == 0 {
		return o.failed >= minTasks && o.failed > o.succeeded
	}
	n, share := o.total(), (usual.failed+0.5)/(usual.total()+1)
	deviation := math.Sqrt(n * share * (1 - share) * (1 + n/usual.total()))
	return o.failed >= minTasks/2+n*(share+(1-share)/20)+3*deviation
}

// A sample follows a run of consecutive tasks from their start to their end. (The tasks that end
// during some interval would not do: after a raise, the first to end are the shortest.)
// Its times are in seconds.
type sample struct {
	first, last Ticket // its tasks' tickets lie from one to the other
	enrolled    int
	closed      bool // it enrols no more tasks
	inDip       bool
	outcomes

	pending       int     // its tasks that are still running
	pendingStarts float64 // the sum of their starts, since began
	older         int     // the tasks still running that started before it

	useful, wasted float64 // the total time of its successes, and of its failures
	squares        float64 // the sum of the squares of its tasks' times

	began, latest time.Duration
	busy, peak    int     // the busy workers: at latest, and at most
	area          float64 // their integral over time
}

// advance records that this many workers are busy from now on.
func (s *sample) advance(busy int, now time.Duration) {
	if now > s.latest {
		s.area += float64(s.busy) * seconds(now-s.latest)
		s.latest = now
	}
	s.busy, s.peak = busy, max(s.peak, busy)
}

func (s *sample) enrol(t Ticket) {
	s.last = t
	s.enrolled++
	s.pending++
	s.pendingStarts += seconds(time.Duration(t) - s.began)
}

// leave records that a task is running no longer, and reports whether it was enrolled.
func (s *sample) leave(t Ticket) bool {
	switch {
	case t < s.first:
		s.older--
	case t <= s.last:
		s.pending--
		s.pendingStarts -= seconds(time.Duration(t) - s.began)
		return true
	}
	return false
}

func (s *sample) add(work float64, failed bool) {
	s.squares += work * work
	if failed {
		s.failed++
		s.wasted += work
	} else {
		s.succeeded++
		s.useful += work
	}
}

// guessPending counts the tasks that are still running as successes, given their work so far. The
// more that times vary, the longer a task that is already late can be expected to go on.
func (s *sample) guessPending(work float64) {
	if s.pending > 0 {
		work *= 1 + min(math.Sqrt(s.variation()), 1)
		for range s.pending {
			s.add(work, false)
		}
	}
}

func (s *sample) pendingAge() float64 { return s.length() - s.pendingStarts/float64(s.pending) }

// unfailed counts the tasks that have succeeded or still may.
func (s *sample) unfailed() float64 { return float64(s.enrolled) - s.failed }

func (s *sample) length() float64 { return seconds(s.latest - s.began) }

// concurrency is the mean number of busy workers.
func (s *sample) concurrency() float64 { return s.area / s.length() }

// cost is the time spent for each success, that of the failures included.
func (s *sample) cost() float64 { return (s.useful + s.wasted) / s.succeeded }

// throughput is the successes a second that the cost implies, and successRate those that were counted.
func (s *sample) throughput() float64  { return s.concurrency() / s.cost() }
func (s *sample) successRate() float64 { return s.succeeded / s.length() }

// variation is the variance that each success adds to the cost, over the square of the cost.
func (s *sample) variation() float64 {
	cost := s.cost()
	return max((s.squares-2*cost*s.useful)/(s.succeeded*cost*cost)+1, 0)
}

// timesOut reports whether the failures took clearly more than their share of the time.
func (s *sample) timesOut() bool {
	return s.wasted/(s.useful+s.wasted)-s.failed/s.total() > 0.15
}

// seconds is d.Seconds without its division.
func seconds(d time.Duration) float64 { return float64(d) * 1e-9 }
