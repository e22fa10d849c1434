package sizer

import (
	"math"
	"math/bits"
	"time"
)

// Some downstreams have no sharp knee: their cost rises from the first task on, and their throughput
// goes on growing long after the cost has left its base. From below, that looks like any other knee.
// So now and then a trial runs the pool at a wide size for one window of time, and at the narrow size
// for the next. The pool keeps the wide size for as long as trials find that it adds throughput.
//
// A pool that went wide alone would gain what the others on its downstream lose, and they would
// outbid each other. So the windows are on a grid of the wall clock, a pool joins in even if that
// cuts a routine dip short, and the outcome of a trial has no say in when the next one comes.

const (
	widening   = 1.7  // the wide size, over the narrow one
	worthwhile = 0.08 // the least gain in throughput for which the wide size is kept

	minWindow       = 1 << 28 // about a quarter of a second
	windowsPerTrial = 1 << earlyTrials
	earlyTrials     = 5

	// trialOffset puts the trials a third or two thirds of the way between the lines of any grid of dips.
	trialOffset = 0x555555555555555
)

// trialStep is a part of a trial. The first part of each window lets the size take effect.
type trialStep int

const (
	noTrial trialStep = iota
	goingWide
	atWide
	goingNarrow
	atNarrow
)

// A trial has one sample for each step, of all the tasks that end during it.
type trial struct {
	step             trialStep
	stepEnd, halfway time.Duration
	settling         time.Duration // the length of the first part of each window
	sizeBefore       int
	wide             sample
}

// narrow is the size for a sharp knee. A small pool needs more to spare, as its load varies more.
func narrow(knee float64) float64 { return 1.15*knee + 0.6*math.Sqrt(knee) }

// gradual reports whether trials have found that the wide size is worth keeping.
func (c *Controller) gradual() bool { return c.gain > worthwhile }

// target is the size for a knee.
func (c *Controller) target(knee float64) float64 {
	if c.gradual() {
		return widening * narrow(knee)
	}
	return narrow(knee)
}

// fitWindow makes the window a power of two that holds five base costs. It lets the base rise a long
// way before it grows, as pools that share a downstream need equal windows and their bases differ.
func (c *Controller) fitWindow() {
	base := time.Duration(1e9 * min(c.base.cost, 3600)) // a longer one could overflow the period
	if fitting := time.Duration(1) << bits.Len64(uint64(max(5*base, minWindow-1))); fitting < c.window || 5*base > 2*c.window {
		c.window = fitting
	}
}

// untilHalfway is the time until the grid is next halfway through a trial. While the window is at
// its shortest, the first few trials come sooner.
func (c *Controller) untilHalfway(now time.Duration) time.Duration {
	period := c.window * windowsPerTrial
	if c.window == minWindow {
		period = c.window << min(c.trials+1, earlyTrials)
	}
	return period - (now+trialOffset)&(period-1)
}

func (c *Controller) trialIsDue(now time.Duration) bool {
	if !c.limiting || c.knee == 0 || c.base.cost == 0 || c.flats == doubling || c.backedOff || now < c.trial.halfway {
		return false
	}
	if c.knee < c.leastKnee { // a dip is finding out why the cost has jumped, and must not be cut short
		return false
	}
	if left := c.untilHalfway(now); left > c.window || left <= c.window*3/4 {
		return false
	}
	// A few tasks that vary a lot could not show a gain.
	tasks := c.knee * seconds(c.window) / c.base.cost
	return c.variation < max(0.5, tasks/250)
}

func (c *Controller) beginTrial(now time.Duration) {
	settling := min(c.window/2, time.Duration(4e9*c.base.cost))
	c.trial = trial{step: goingWide, stepEnd: now + settling, halfway: now + c.untilHalfway(now), settling: settling, sizeBefore: c.size}
	c.trials++
	c.dipping, c.routineDip = false, false
	c.resize(widening * narrow(c.knee))
}

// endStep answers the sample of a trial's step.
func (c *Controller) endStep() {
	s, t := &c.sample, &c.trial
	c.previous = *s
	if t.step != goingNarrow && (s.area == 0 || s.cost() > costJump*c.base.cost*float64(c.size)/c.knee) {
		c.endTrial() // the downstream has changed, or the load has stopped
		return
	}
	switch t.step {
	case goingWide:
		t.step, t.stepEnd = atWide, t.halfway
	case atWide:
		t.step, t.stepEnd, t.wide = goingNarrow, t.halfway+t.settling, *s
		c.resize(narrow(c.knee))
	case goingNarrow:
		t.step, t.stepEnd = atNarrow, t.halfway+c.window
	default:
		c.learnGain()
		c.endTrial()
		c.dip(dipDepth * c.knee) // the pools are now in step, and may have missed a routine dip
	}
}

// learnGain compares the trial's wide sample with the narrow one, which has just ended.
func (c *Controller) learnGain() {
	s, wide := &c.sample, &c.trial.wide
	if wide.cost() < 1.13*s.cost() {
		c.gain /= 2 // the cost is past the knee but hardly depends on this pool, so the load is others'
		return
	}
	gain := math.Log(wide.throughput() / s.throughput())
	if c.variation > 0.25 { // the slowest tasks of the wide window end in the narrow one, and add to its cost
		gain = min(gain, math.Log(wide.successRate()/s.successRate()))
	}
	noise, wasGradual := c.noise(wide.succeeded)/0.12, c.gradual()
	c.gain = max(0, c.gain+(min(gain, 0.3)-c.gain)*0.7/(1+noise*noise))
	// The narrow size has turned out to be below the knee. Dips would raise the base in time, and only
	// a young pool takes this short cut: pools that took it again and again could drift up together.
	if c.gradual() && !wasGradual && c.window == minWindow && c.trials < earlyTrials {
		c.knee *= max(1, s.cost()/c.base.cost)
		c.base = newBase(s)
		c.base.confirmed = true
	}
}

func (c *Controller) endTrial() {
	c.trial.step, c.routineDip = noTrial, true
	c.resize(c.target(c.knee))
}
