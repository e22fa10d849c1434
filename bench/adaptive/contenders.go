package main

import (
	"time"

	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
	"github.com/platinummonkey/go-concurrency-limits/limit"

	"github.com/executor/executor/internal/loadsim"
)

const (
	ours     = "NewAdaptive"
	coldSize = 20 // where all three adaptive limiters start by default
)

type contender struct {
	name    string
	newPool func(*loadsim.Sim) loadsim.Pool
}

// contenders returns ours first. The adaptive rivals have no queue that sheds, and would lose any
// burst without one, so they are given ours: what is compared is how they choose the size.
func contenders() []contender {
	// rightSize is a pool's share of the capacity at the start.
	rightSize := func(s *loadsim.Sim) int { return max(1, s.Phases[0].Capacity/max(s.Pools, 1)) }
	return []contender{
		{ours, func(s *loadsim.Sim) loadsim.Pool { return loadsim.Shedding(s, loadsim.Adaptive(s)) }},
		{"right size, shedding", func(s *loadsim.Sim) loadsim.Pool { return loadsim.Shedding(s, loadsim.Fixed(rightSize(s))) }},
		{"right size, FIFO", func(s *loadsim.Sim) loadsim.Pool { return loadsim.FIFO(s, loadsim.Fixed(rightSize(s))) }},
		{"no limit", func(s *loadsim.Sim) loadsim.Pool { return loadsim.FIFO(s, loadsim.Fixed(1<<30)) }},
		{"failsafe-go, cold", func(s *loadsim.Sim) loadsim.Pool { return newFailsafe(s, coldSize) }},
		{"failsafe-go, right size", func(s *loadsim.Sim) loadsim.Pool { return newFailsafe(s, rightSize(s)) }},
		{"Gradient2, cold", func(s *loadsim.Sim) loadsim.Pool { return newGradient2(s, coldSize, 100*time.Millisecond) }},
		{"Gradient2, right size", func(s *loadsim.Sim) loadsim.Pool { return newGradient2(s, rightSize(s), time.Second) }},
	}
}

// failsafe is failsafe-go's adaptive limiter, with its defaults but for its bounds.
type failsafe struct {
	sim     *loadsim.Sim
	began   time.Time
	limiter adaptivelimiter.AdaptiveLimiter[struct{}]
	permits map[*loadsim.Request]adaptivelimiter.Permit
}

func newFailsafe(s *loadsim.Sim, size int) loadsim.Pool {
	limiter := adaptivelimiter.NewBuilder[struct{}]().WithLimits(1, loadsim.MaxSize, uint(size)).Build()
	return loadsim.Shedding(s, &failsafe{s, time.Now(), limiter, map[*loadsim.Request]adaptivelimiter.Permit{}})
}

// catchUp moves the bubble's clock on to the simulation's.
func (f *failsafe) catchUp() { time.Sleep(f.sim.Now() - time.Since(f.began)) }

func (f *failsafe) Size() int { return f.limiter.Limit() }

func (f *failsafe) Begin(r *loadsim.Request, _ int) {
	f.catchUp()
	permit, ok := f.limiter.TryAcquirePermit()
	if !ok {
		panic("failsafe-go refused a permit below its limit")
	}
	f.permits[r] = permit
}

// End records failures too, as the library's own executor does, so that it sees timeouts as slow calls.
func (f *failsafe) End(r *loadsim.Request, _ bool, _ int) {
	f.catchUp()
	f.permits[r].Record()
	delete(f.permits, r)
}

// gradient2 is the Go port of Netflix's Gradient2, with its defaults but for its bounds. It is given
// the mean latency of each window of time. Of no window, 100 ms and the library's 1 s, each start has the one that suited it best.
type gradient2 struct {
	sim *loadsim.Sim
	*limit.Gradient2Limit

	window, windowEnd, total time.Duration
	count, peak              int
}

func newGradient2(s *loadsim.Sim, size int, window time.Duration) loadsim.Pool {
	l, err := limit.NewGradient2Limit("", size, loadsim.MaxSize, 1, nil, 0.2, 600, nil, nil)
	if err != nil {
		panic(err)
	}
	return loadsim.Shedding(s, &gradient2{sim: s, Gradient2Limit: l, window: window})
}

func (g *gradient2) Size() int                             { return g.EstimatedLimit() }
func (g *gradient2) Begin(_ *loadsim.Request, running int) { g.peak = max(g.peak, running) }

func (g *gradient2) End(r *loadsim.Request, failed bool, running int) {
	now := g.sim.Now()
	g.total += max(now-r.Started, 1)
	if g.count++; now >= g.windowEnd && g.count >= 10 {
		g.OnSample(0, int64(g.total)/int64(g.count), g.peak, failed)
		g.windowEnd, g.total, g.count, g.peak = now+g.window, 0, 0, running
	}
}
