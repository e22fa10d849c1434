// Package loadsim simulates clients, pools and the downstream that the pools' tasks call. It is
// seeded, and runs in virtual time from one event to the next.
//
// A client gives up after ten times the downstream's unloaded latency. Its request then leaves the
// pool's queue or the downstream at once, and whatever work was done for it is lost.
package loadsim

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/executor/executor/internal/list"
	"github.com/executor/executor/internal/order"
	"github.com/executor/executor/internal/sizer"
)

const (
	patience                 = 10 // a client's deadline, in unloaded latencies
	burstPeriod, burstLength = 5 * time.Second, 100 * time.Millisecond

	// Step is the time between the points of [Result.Trace].
	Step = 500 * time.Millisecond
)

// Pool is a pool under test. It answers each request with one call of [Sim.Start] or [Sim.Drop],
// from within any of its methods.
type Pool interface {
	Submit(*Request)
	// Expire is told that the deadline of a request that has not started has come.
	Expire(*Request)
	// Finish is told that a request that had started has ended.
	Finish(r *Request, failed bool)
	Size() int
}

// Request is one call of the downstream.
type Request struct {
	Deadline time.Duration
	Started  time.Duration

	pool           int
	arrived        time.Duration
	latency        time.Duration // the downstream's unloaded latency when it arrived
	work           float64       // as a multiple of the mean
	fails          bool
	running, ended bool
	inQueue        order.Node[Request] // for a simulated pool
	ticket         sizer.Ticket        // likewise

	// These are the downstream's.
	node      list.Node[Request] // in its line, or among the refused
	index     int                // in its heap
	finish    float64            // the progress at which it is done
	refused   bool
	refusedAt time.Duration
}

// Blocks reports whether r's producer waits for room, and has no deadline.
func (r *Request) Blocks() bool { return r.Deadline == never }

// Result is what one run measured.
type Result struct {
	// Goodput is the work that succeeded in time, over the most that could have.
	Goodput float64
	// P99 is the 99th percentile of the successes' latency, over that of an unloaded downstream.
	P99 float64
	// Concurrency is the mean of the requests running over the capacity, while that is not 0.
	Concurrency float64
	// Fairness is the successes of the pool that had fewest, over an equal share.
	Fairness float64
	// Lost counts the requests that did not succeed.
	Lost  int
	Trace []Point
}

// Point describes one [Step] of a run.
type Point struct {
	Size, Capacity    int     // at its end; Size is that of all pools
	Goodput, Possible float64 // requests a second
}

// Sim is one run.
type Sim struct {
	Scenario
	rand      *rand.Rand
	wallClock time.Duration // what a wall clock showed at the start
	pools     []Pool
	down      downstream

	phase       int
	nextArrival time.Duration
	deadlines   []*Request // in the order of their deadlines
	submitted   int
	waiting     int
	running     int

	offered             []float64 // in each phase, the work that could succeed on an idle downstream
	succeeded           []int     // in each pool, within the duration
	latencies, unloaded []float64 // in units of the downstream's unloaded latency
	load, loadTime      float64   // the integral of running over capacity, and the time that it covers
	useful, stepUseful  float64   // the work of the successes: all, and those of this step
	result              Result
}

// Run simulates a scenario with pools from newPool. The arrivals and their work depend on the seed alone.
func Run(scenario Scenario, seed uint64, newPool func(*Sim) Pool) Result {
	s := &Sim{Scenario: scenario, rand: rand.New(rand.NewPCG(seed, 0))}
	s.wallClock = WallClock(seed)
	s.down = downstream{Server: s.Server, phase: s.Phases[0]}
	for range max(s.Pools, 1) {
		s.pools = append(s.pools, newPool(s))
	}
	s.offered, s.succeeded = make([]float64, len(s.Phases)), make([]int, len(s.pools))
	if s.Batch > 0 {
		s.Duration, s.nextArrival = never, never
	}
	for {
		for s.submitted < s.Batch && s.waiting < QueueCap {
			s.submit(never)
		}
		if s.nextArrival == never && s.waiting+s.running == 0 {
			return s.summary()
		}
		s.nextEvent()
	}
}

// WallClock returns the time since the Unix epoch at which a run starts: some time in the hour
// after that at which a synctest bubble starts, so that a real pool in one can start then too.
func WallClock(seed uint64) time.Duration {
	bubble := time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)
	return time.Duration(bubble.UnixNano() + rand.New(rand.NewPCG(seed, 2)).Int64N(int64(time.Hour)))
}

// Now returns the time since the start of the run.
func (s *Sim) Now() time.Duration { return s.down.now }

// Start sends r to the downstream.
func (s *Sim) Start(r *Request) {
	r.running, r.Started = true, s.Now()
	s.waiting--
	s.running++
	s.down.add(r)
}

// Drop records that r will never start.
func (s *Sim) Drop(r *Request) {
	r.ended = true
	s.waiting--
	s.result.Lost++
}

func (s *Sim) nextEvent() {
	for len(s.deadlines) > 0 && s.deadlines[0].ended {
		s.deadlines = s.deadlines[1:]
	}
	deadline, change := never, never
	if len(s.deadlines) > 0 {
		deadline = s.deadlines[0].Deadline
	}
	if s.phase+1 < len(s.Phases) {
		change = s.Phases[s.phase+1].From
	}
	done, doneAt := s.down.next()
	step := time.Duration(len(s.result.Trace)+1) * Step

	now := min(doneAt, deadline, change, step, s.nextArrival)
	s.advance(now)
	switch now {
	case doneAt:
		s.finish(done, done.fails)
	case deadline:
		if r := s.deadlines[0]; r.running {
			s.finish(r, true)
		} else {
			s.pools[r.pool].Expire(r)
		}
	case step:
		s.trace()
	case change:
		s.phase++
		s.down.phase = s.Phases[s.phase]
		s.down.serveLine()
	default:
		s.arrive()
	}
}

func (s *Sim) advance(now time.Duration) {
	if capacity := s.down.phase.Capacity; capacity > 0 && now < s.Duration {
		elapsed := (now - s.Now()).Seconds()
		s.load += elapsed * float64(s.running) / float64(capacity)
		s.loadTime += elapsed
	}
	s.down.advance(now)
}

// arrive draws arrivals at the highest rate, and skips as many as the present rate calls for.
func (s *Sim) arrive() {
	highest := max(s.Load, s.BurstLoad)
	inBurst := s.BurstLoad > 0 && s.Now()%burstPeriod >= burstPeriod-burstLength
	if inBurst || s.rand.Float64()*highest < s.Load {
		deadline := s.Now() + patience*s.down.phase.Latency
		if n := len(s.deadlines); n > 0 {
			deadline = max(deadline, s.deadlines[n-1].Deadline) // patience shrinks no faster than time passes
		}
		s.submit(deadline)
	}
	s.nextArrival += time.Duration(s.rand.ExpFloat64() / (highest * s.Server.throughput(s.Phases[0])) * float64(time.Second))
	if s.nextArrival >= s.Duration {
		s.nextArrival = never
	}
}

func (s *Sim) submit(deadline time.Duration) {
	r := &Request{
		Deadline: deadline,
		pool:     s.rand.IntN(len(s.pools)),
		arrived:  s.Now(),
		latency:  s.down.phase.Latency,
		work:     s.Work(s.rand),
		fails:    s.rand.Float64() < s.Errors,
	}
	if !r.Blocks() {
		s.deadlines = append(s.deadlines, r)
	}
	if s.submitted++; s.submitted <= 10_000 {
		s.unloaded = append(s.unloaded, r.work)
	}
	if r.work <= patience && !r.fails {
		s.offered[s.phase] += r.work
	}
	s.waiting++
	s.pools[r.pool].Submit(r)
}

func (s *Sim) finish(r *Request, failed bool) {
	s.down.remove(r)
	r.ended = true
	s.running--
	if failed {
		s.result.Lost++
	} else if s.Now() <= s.Duration {
		since := r.arrived
		if r.Blocks() {
			since = r.Started // a batch's wait is as long as its producers make it
		}
		s.succeeded[r.pool]++
		s.useful += r.work
		s.stepUseful += r.work
		s.latencies = append(s.latencies, float64(s.Now()-since)/float64(max(r.latency, s.down.phase.Latency)))
	}
	s.pools[r.pool].Finish(r, failed)
}

func (s *Sim) trace() {
	p := Point{Capacity: s.down.phase.Capacity, Goodput: s.stepUseful / Step.Seconds(), Possible: s.Server.throughput(s.down.phase)}
	for _, pool := range s.pools {
		p.Size += pool.Size()
	}
	s.stepUseful = 0
	s.result.Trace = append(s.result.Trace, p)
}

func (s *Sim) summary() Result {
	possible, end := 0.0, min(s.Duration, s.Now())
	for i, phase := range slices.Backward(s.Phases) {
		served := s.Server.throughput(phase) * (end - phase.From).Seconds() * (1 - s.Errors)
		if s.Batch == 0 {
			served = min(served, s.offered[i])
		}
		possible += served
		end = phase.From
	}
	r, successes := s.result, float64(len(s.latencies))
	r.Goodput = s.useful / possible
	r.Concurrency = s.load / s.loadTime
	if successes > 0 {
		r.P99 = p99(s.latencies) / p99(s.unloaded)
		r.Fairness = float64(slices.Min(s.succeeded)*len(s.pools)) / successes
	}
	return r
}

func p99(values []float64) float64 {
	slices.Sort(values)
	return values[len(values)*99/100]
}
