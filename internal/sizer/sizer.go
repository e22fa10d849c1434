// Package sizer looks for the least number of tasks to run at once that gets all the throughput
// there is. It is told when tasks start and end, and answers with a size. It reads no clock and
// does no locking.
//
// The cost of a sample of tasks is the time spent for each success. While whatever the tasks use
// has room, the cost stays at its base. Past some concurrency, the knee, throughput stops growing and
// the cost rises in proportion. So one sample tells where the knee is:
//
//	knee = concurrency × base ÷ cost
//
// The size is kept a little above the knee, where a change in either direction shows in the cost.
// While the cost stays at its base, the size grows faster and faster, up to doubling.
//
// A cost that rises may mean less capacity, which calls for a smaller size, or slower tasks, which
// does not. Only an experiment tells them apart, so the size dips below the knee for one sample: at
// once if the cost or the failures jump, and now and then in any case. A dip goes deeper until the
// cost is back at the base, or has stopped falling and so is the new base. Routine dips are on a grid
// of the wall clock, so that pools that share a downstream make room for each other's measurement.
// Otherwise each would take the others' load for part of the base, and all would grow without end.
//
// Where the cost rises gradually, a larger size may still add throughput. Trials, in trial.go, find that out.
//
// The constants were tuned with bench/adaptive, on seeds below 2,000.
package sizer

import (
	"math/bits"
	"time"
)

const (
	// A sample enrols at least minTasks, for at least minLength seconds, which is a few of the
	// runtime's time slices. After longLength it settles for less precision.
	minTasks   = 8
	minLength  = 0.04
	longLength = 1

	// A routine dip comes after this many samples, or up to twice as many.
	samplesPerDip = 12
)

// Ticket identifies a running task. It is the time of its start, made later by a few nanoseconds
// if need be, so that each is higher than the last.
type Ticket time.Duration

// Controller holds a size and what has been learnt about the tasks. Times are counted from the Unix
// epoch, and need only be roughly in order.
type Controller struct {
	min, max, size int
	running        int    // the tickets that are out
	issued         Ticket // the latest

	sample, previous sample
	wanted           float64 // how many successes would make the sample precise enough
	worked, held     float64 // the recent tasks' work, and their time from start to end

	base      baseCost
	usual     outcomes // of the recent samples, but for those that failed more than usual
	variation float64  // likewise
	knee      float64  // 0 if unknown
	leastKnee float64  // how far the knee may fall before a dip has confirmed it

	flats      int // the samples in a row whose cost was at the base
	raisedFrom int // the size before this sample, if that was lower
	tooMany    int // a size that brought refusals since the last line of the grid, or 0

	dipping     bool
	beforeDip   int     // the size
	highestCost float64 // since just before the dip
	outage      outage
	dipPeriod   time.Duration // before it is rounded up to a power of two
	lastEnd     time.Duration
	routineDip  bool // the next line of the grid starts a dip

	limiting  bool // the size was what limited the latest sample
	backedOff bool // a sample has failed more than usual, and no ordinary one has come since
	trial     trial
	window    time.Duration // half of a trial; 0 until there is a base
	trials    int           // how many have begun
	gain      float64       // the share of throughput that the wide size adds, averaged over the latest trials
}

// New returns a controller whose size starts at size and stays from least to most, which are at
// least 1. Its tickets are no lower than now.
func New(least, most, size int, now time.Duration) *Controller {
	c := &Controller{min: least, max: most, size: size, issued: Ticket(now) - 1, flats: doubling, lastEnd: now}
	c.beginSample(now)
	return c
}

// Size returns how many tasks should run at once. Only [Controller.End] changes it.
func (c *Controller) Size() int { return c.size }

// Start records that a task starts, and that this many workers are now busy. A task may run inside
// another, and so keep no further worker busy.
func (c *Controller) Start(now time.Duration, busy int) Ticket {
	s := &c.sample
	s.advance(busy, now)
	c.issued = max(Ticket(now), c.issued+1)
	if !s.closed {
		s.enrol(c.issued)
		s.closed = c.enrolledEnough()
	}
	c.running++
	return c.issued
}

// End records that a task has ended, and that this many workers are still busy. The task's work is
// its run time, less any that it spent waiting for other tasks of the pool.
func (c *Controller) End(t Ticket, now, work time.Duration, failed bool, busy int) {
	s := &c.sample
	s.advance(busy, now)
	work = max(work, 1) // a coarse clock gives 0, and costs are divided by
	c.worked += seconds(work)
	c.held += seconds(max(now-time.Duration(t), work))
	if s.leave(t) || c.trial.step != noTrial {
		s.add(seconds(work), failed)
	}
	c.running--

	shift := bits.Len64(uint64(c.dipPeriod))
	crossedGrid := now>>shift > c.lastEnd>>shift
	if c.lastEnd = max(c.lastEnd, now); crossedGrid {
		c.tooMany = 0
	}

	switch {
	case failed && c.raiseIsRefused():
		c.tooMany, c.flats, c.trial.step = c.size, 0, noTrial
		c.resize(float64(c.raisedFrom))
	case c.trial.step != noTrial:
		switch {
		case failed && s.failsMoreThan(c.usual):
			c.endTrial()
			c.resize(float64(min(c.size, c.trial.sizeBefore)))
		case now >= c.trial.stepEnd:
			c.endStep()
		default:
			return
		}
	case c.trialIsDue(now):
		c.beginTrial(now)
	case crossedGrid && c.routineDip:
		c.dip(dipDepth * c.knee)
	case c.sampleIsComplete():
		s.guessPending(c.pendingWork())
		c.decide()
		c.fitWindow()
		c.previous = *s
	default:
		return
	}
	c.beginSample(now)
}

// Forget is End for a task that did not run after all.
func (c *Controller) Forget(t Ticket, now time.Duration, busy int) {
	s := &c.sample
	s.advance(busy, now)
	c.running--
	if s.leave(t) {
		if s.enrolled--; s.enrolled == 0 {
			c.beginSample(now)
		}
	}
}

func (c *Controller) beginSample(now time.Duration) {
	c.sample = sample{first: c.issued + 1, inDip: c.dipping, older: c.running, busy: c.sample.busy, began: now, latest: now}
	c.worked, c.held = c.worked/2, c.held/2
	if c.base.cost == 0 {
		c.wanted = max(minTasks, float64(c.size))
		return
	}
	tolerance := c.tolerance()
	c.wanted = max(minTasks, float64(c.size)/2, c.variation/(tolerance*tolerance))
}

func (c *Controller) enrolledEnough() bool {
	s := &c.sample
	switch {
	case s.length() < minLength:
		return false
	case s.succeeded+float64(s.pending)*c.usual.successShare() >= c.wanted:
		return true
	case s.length() >= longLength && s.unfailed() >= max(minTasks, 2*float64(c.size)):
		return true
	case s.failed < minTasks || s.length() < c.base.cost: // quick failures get ahead of the successes
		return false
	default:
		return s.succeeded == 0 || s.failed >= 4*c.wanted || !c.dipping && s.failsMoreThan(c.usual)
	}
}

// sampleIsComplete reports whether few enough tasks are left to go on without them. Some may never end.
func (c *Controller) sampleIsComplete() bool {
	s := &c.sample
	if !s.closed || s.older > c.size/4 && s.length() < longLength {
		return false // the few tasks that are far slower than the rest may be holding most workers
	}
	pending := float64(s.pending)
	return pending <= s.succeeded/20 || pending <= s.succeeded && c.pendingWork() > 10*max(c.base.cost, s.cost())
}

// pendingWork guesses how long the sample's running tasks have worked, as opposed to waited for others.
func (c *Controller) pendingWork() float64 { return c.sample.pendingAge() * c.worked / c.held }

// raiseIsRefused reports whether tasks have been failing quickly since the size was raised. That
// cannot wait for the end of the sample: one worker too many can fail a whole queue in that time.
func (c *Controller) raiseIsRefused() bool {
	s := &c.sample
	return c.raisedFrom > 0 && s.wasted < s.failed*c.base.cost && outcomes{s.unfailed(), s.failed}.failsMoreThan(c.usual)
}
