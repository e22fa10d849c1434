package sizer

import (
	"math"
	"time"
)

const (
	dipDepth    = 0.8 // a dip's size, over the knee
	deeperDip   = 0.6 // a further dip's size, over that of the one before
	deepestKnee = 0.1 // one sample puts the knee no lower than this share of the concurrency
	costJump    = 1.4 // a cost this many times the expected one starts a dip
	drift       = 1.3 // the base may rise, or the knee fall, this many times without further proof

	// The values of Controller.flats from which samples are short, and from which the size doubles.
	hurrying, doubling = 2, 3
)

// outage is how far the controller has got with a time in which every task failed.
type outage int

const (
	noOutage outage = iota
	inOutage        // the size is being halved
	resumed         // the size is back where it was; if all fail again, it was the size's fault
)

// baseCost is the cost of a task that has no competition.
type baseCost struct {
	cost      float64
	weight    float64 // roughly, how many successes it was measured on
	peak      int     // the most tasks that ran at once when it was first measured
	confirmed bool    // it is known to have been measured below the knee
}

func newBase(s *sample) baseCost { return baseCost{cost: s.cost(), weight: s.succeeded, peak: s.peak} }

// refine averages in a sample that agrees with the base.
func (b *baseCost) refine(s *sample) {
	b.weight = 0.7*b.weight + s.succeeded
	b.cost += (s.cost() - b.cost) * s.succeeded / b.weight
}

// tolerance is the relative standard error that a sample's cost should have.
func (c *Controller) tolerance() float64 {
	tolerance := min(0.04+0.04*math.Sqrt(c.variation), 0.09)
	if c.flats >= hurrying {
		return 2 * tolerance
	}
	return tolerance
}

// noise is the relative standard error of the ratio of the sample's cost to one of n successes.
func (c *Controller) noise(n float64) float64 {
	return 0.02 + math.Sqrt(max(c.variation, c.sample.variation())*(1/c.sample.succeeded+1/n))
}

// atBase reports whether chance explains the difference between the sample's cost and the base.
func (c *Controller) atBase() bool {
	return math.Abs(math.Log(c.sample.cost()/c.base.cost)) < 2.5*c.noise(c.base.weight)
}

// saturated reports whether the size was what limited the sample.
func (c *Controller) saturated() bool {
	return c.sample.peak >= c.size && c.sample.concurrency() >= 0.9*float64(c.size)
}

// decide learns from a complete sample, and sets the size for the next.
func (c *Controller) decide() {
	s := &c.sample
	c.routineDip, c.raisedFrom, c.limiting = false, 0, c.saturated()
	failing := s.failsMoreThan(c.usual)
	if s.succeeded == 0 || failing && !c.dipping {
		c.backOff()
		return
	}
	if c.base.cost == 0 {
		c.base, c.variation = newBase(s), s.variation()
	}
	if c.dipping && c.usual.failsMoreThan(s.outcomes) { // the size has been causing failures
		c.usual = outcomes{}
	}
	if !failing {
		// A sample that straddles a change varies far more than its tasks do.
		c.variation += 0.3 * (min(s.variation(), 4*c.variation+0.1) - c.variation)
		c.usual = outcomes{0.75*c.usual.succeeded + s.succeeded, 0.75*c.usual.failed + s.failed}
	}
	if c.dipping {
		c.endDip(failing)
	} else {
		c.track()
	}
}

// backOff answers a sample that failed more than usual.
func (c *Controller) backOff() {
	c.backedOff, c.gain = true, c.gain*0.8 // a wide size leaves tasks less time before their deadlines
	s, size := &c.sample, float64(c.size)
	slow := (s.useful+s.wasted)/s.total() > 2*c.base.cost && (c.base.cost > 0 || s.concurrency() > size/2)
	switch {
	case !c.saturated() && !slow: // nothing suggests that the pool is the cause
	case s.succeeded == 0:
		if c.outage == noOutage && c.base.confirmed {
			c.outage = inOutage
		}
		c.knee = 0
		c.dip(min(size, float64(s.peak)) / 2)
	default:
		// The successes' share of the concurrency is what a downstream that refuses the rest can take.
		share := s.useful / (s.useful + s.wasted) / c.usual.successShare()
		if c.base.cost > 0 {
			share = min(share, c.base.cost/s.cost())
		}
		c.dipBelow(share)
	}
}

// track answers an ordinary sample.
func (c *Controller) track() {
	c.backedOff = false
	s, size := &c.sample, float64(c.size)
	if s.cost() < c.base.cost && !c.atBase() {
		c.base = newBase(s)
	}
	ratio, noise := s.cost()/c.base.cost, c.noise(c.base.weight)
	knee := size * min(1/ratio, 1.1)
	jumped := ratio > costJump*c.target(knee)/knee
	flat := ratio < 1+0.4*(narrow(knee)/knee-1)
	if c.flats >= hurrying { // it takes more to stop the growth, above all while the base is a first guess
		flat = flat || ratio < 1+min(max(1.5*noise, 0.15), 0.5) || !c.base.confirmed && c.atBase() && !s.timesOut()
	}

	// A few slow tasks that vary a lot are no ground for shrinking, which would make the next sample smaller still.
	vague := noise > 0.25 && s.succeeded < 100 && s.length() >= longLength && c.atBase() && !s.timesOut()

	// A pool that was full only at times may grow, to be ready for a burst, if that is clearly safe.
	if !c.saturated() && (s.peak < c.size || !flat || noise > 0.25) {
		if jumped && s.timesOut() { // the callers' deadlines are all that limits the concurrency
			c.dipBelow(1 / ratio)
		} else if c.atBase() && (ratio < 1 || !s.timesOut()) {
			c.base.refine(s)
		}
		return
	}

	period := time.Duration(samplesPerDip * s.length() * float64(time.Second))
	if c.dipPeriod > 0 {
		period = c.dipPeriod + (period-c.dipPeriod)/4
	}
	c.dipPeriod = period
	// A base that was measured past the knee would put the knee just where it was measured.
	c.base.confirmed = c.base.confirmed || knee > drift*float64(c.base.peak)

	switch {
	case vague && !flat:
		c.base.refine(s)
		c.resize(size * 1.25)
	case flat && (c.base.confirmed || c.size < c.max):
		if c.flats >= hurrying && ratio < 1+noise {
			c.base.refine(s)
		}
		c.knee, c.flats = knee, min(c.flats+1, doubling)
		c.resize(max(c.target(knee), size*float64(c.flats+1)/2))
	case jumped || !c.base.confirmed || noise > 0.15 && c.base.weight < s.succeeded/2: // the last: the base is too rough
		c.dipBelow(1 / ratio)
	default:
		if c.flats >= hurrying {
			c.knee, c.leastKnee = knee, knee/drift
		}
		c.knee, c.flats, c.outage = max((c.knee+knee)/2, c.leastKnee), 0, noOutage
		c.resize(c.target(c.knee))
	}
	c.routineDip = !c.dipping && c.flats < hurrying && !vague
}

// endDip answers the sample of a dip.
func (c *Controller) endDip(failing bool) {
	s, before, size := &c.sample, &c.previous, float64(c.size)
	ratio, flat := s.cost()/c.base.cost, c.dipChangedNothing()
	next, guessed := c.target(c.knee), !c.base.confirmed
	switch {
	case c.base.confirmed && !failing && (c.atBase() || 1 < ratio && ratio < drift):
		c.base.refine(s)
	case flat && ratio > costJump && !failing && !before.inDip && c.size > max(c.beforeDip/4, c.min):
		// The sample before may have straddled a change, so it takes a second step to show that the cost is flat.
		c.knee = size
		c.dip(deeperDip * size)
		return
	case flat || c.size == c.min || !c.saturated() || s.older >= c.size-1: // the last three: it can go no deeper
		if flat && c.atBase() {
			c.base.refine(s)
		} else {
			c.base = newBase(s)
		}
		if failing {
			c.usual = s.outcomes
		}
		c.knee = 0
		if before.succeeded > 0 {
			c.knee = max(size, before.concurrency()*min(c.base.cost/before.cost(), 1))
		}
		next = c.target(c.knee)
		if flat {
			c.flats = 1
			if guessed && ratio >= 1 { // growth was stopped for nothing
				c.flats = hurrying
			}
			if ratio > costJump && drift*s.cost() > c.highestCost || failing { // the size had no part in the change
				next = max(next, float64(c.beforeDip))
			}
		}
	default:
		c.base.confirmed = c.base.confirmed && ratio > 1
		c.knee = size * max(min(1/ratio, 1), deeperDip)
		c.dip(deeperDip * size)
		return
	}
	if c.knee == 0 {
		c.knee, c.flats, next = size, doubling, 2*size
	}
	if c.outage == inOutage {
		c.outage, next = resumed, max(next, float64(c.beforeDip))
	}
	c.dipping, c.base.confirmed, c.leastKnee = false, true, c.knee/drift
	c.resize(next)
}

// dipChangedNothing reports whether the sample cost and failed as much as the one before it.
func (c *Controller) dipChangedNothing() bool {
	s, before := &c.sample, &c.previous
	if before.succeeded == 0 || before.failsMoreThan(s.outcomes) || s.cost() > 2*before.cost() {
		return false
	}
	fell, shrank := math.Log(before.cost()/s.cost()), math.Log(max(before.concurrency()/s.concurrency(), 1))
	if c.gain > worthwhile/2 { // the cost of a gradual downstream never stops falling, so a loss of throughput must do
		return fell < 0.75*shrank
	}
	return fell < min(shrank/2, 2*c.noise(before.succeeded))
}

// dipBelow puts the knee at a share of the sample's concurrency, and starts a dip below that.
func (c *Controller) dipBelow(share float64) {
	c.knee = min(c.sample.concurrency()*max(share, deepestKnee), float64(c.size))
	c.dip(dipDepth * c.knee)
}

func (c *Controller) dip(size float64) {
	if !c.dipping {
		c.beforeDip, c.highestCost = c.size, 0
	}
	if c.sample.succeeded > 0 {
		c.highestCost = max(c.highestCost, c.sample.cost())
	}
	c.dipping, c.routineDip, c.flats = true, false, 0
	c.resize(min(size, float64(c.size-1)))
}

func (c *Controller) resize(to float64) {
	size := int(min(math.Round(to), float64(c.max)))
	if c.tooMany > 0 && size > c.size {
		size = max(c.size, min(size, (c.size+c.tooMany)/2))
	}
	// Tasks that have outlasted a whole sample may never end, so they must not be given every worker.
	size = max(size, c.min, min(c.sample.older+1, c.size))
	c.raisedFrom = 0
	if size > c.size {
		c.raisedFrom = c.size
	}
	c.size = size
}
