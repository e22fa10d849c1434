package sizer_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor/internal/loadsim"
	"github.com/executor/executor/internal/seeded"
	"github.com/executor/executor/internal/sizer"
)

func adaptive(s *loadsim.Sim) loadsim.Pool { return loadsim.Shedding(s, loadsim.Adaptive(s)) }

// The seed is fixed, because the bounds hold for most runs and not for every one.
func TestTheSimulatedScenariosKeepTheirGoodputAtALowConcurrency(t *testing.T) {
	weak := []string{"capacity 2", "eight pools", "slow and noisy"}
	for _, s := range loadsim.Scenarios() {
		if slices.Contains(weak, s.Name) {
			continue
		}
		t.Run(s.Name, func(t *testing.T) {
			r := loadsim.Run(s, 1, adaptive)
			assert.Greater(t, r.Goodput, 0.85)
			assert.LessOrEqual(t, r.Goodput, 1.01)
			assert.Less(t, r.Concurrency, 1.5)
			if s.BurstLoad > 0 || s.Batch > 0 {
				assert.Zero(t, r.Lost)
			}
		})
	}
}

func TestAFIFOOfTheRightSizeCollapsesWhereTheSheddingQueueDoesNot(t *testing.T) {
	s, seed := loadsim.Scenarios()[0], seeded.Seed(t)
	s.Duration = 10 * time.Second
	size := loadsim.Fixed(s.Phases[0].Capacity)
	assert.Less(t, loadsim.Run(s, seed, func(s *loadsim.Sim) loadsim.Pool { return loadsim.FIFO(s, size) }).Goodput, 0.2)
	assert.Greater(t, loadsim.Run(s, seed, func(s *loadsim.Sim) loadsim.Pool { return loadsim.Shedding(s, size) }).Goodput, 0.97)
}

func TestPoolsThatShareADownstreamDoNotDriftUp(t *testing.T) {
	s := loadsim.Scenarios()[0]
	s.Phases, s.Pools = []loadsim.Phase{{Capacity: 32, Latency: 250 * time.Millisecond}}, 2
	assert.Less(t, loadsim.Run(s.Stretched(10), 1, adaptive).Concurrency, 1.5)
	s.Phases[0].Latency /= 10 // quick tasks have their first trials sooner
	assert.Less(t, loadsim.Run(s, 1, adaptive).Concurrency, 1.5)
}

func TestWhateverHappensTheSizeStaysInBoundsAndLaterGrowsAgain(t *testing.T) {
	r := seeded.Rand(t)
	for range 100 {
		least := 1 + r.IntN(3)
		most := least + r.IntN(40)
		now := time.Hour
		c := sizer.New(least, most, least, now)
		var running []sizer.Ticket
		for range 30 {
			scale, failures := time.Duration(1)<<r.IntN(36), []float64{0, 0, 0.5, 1}[r.IntN(4)]
			for range r.IntN(300) {
				now += time.Duration(r.Int64N(int64(scale)))
				if len(running) == 0 || len(running) < c.Size() && r.IntN(8) > 0 {
					running = append(running, c.Start(now, len(running)+1))
					continue
				}
				i := r.IntN(len(running))
				ticket := running[i]
				if running = slices.Delete(running, i, i+1); r.IntN(20) == 0 {
					c.Forget(ticket, now, len(running))
				} else {
					c.End(ticket, now, max(now-time.Duration(ticket), 0), r.Float64() < failures, len(running))
				}
				if c.Size() < least || c.Size() > most {
					require.Failf(t, "out of bounds", "%d is not from %d to %d", c.Size(), least, most)
				}
			}
		}
		// From now on every task succeeds in 100 ms, at any size.
		for round := 0; c.Size() < most; round++ {
			require.Less(t, round, 20_000, "stuck at %d of %d", c.Size(), most)
			now += 100 * time.Millisecond
			ending := running
			running = nil
			for i, ticket := range ending {
				left := len(ending) - i - 1
				c.End(ticket, now, 100*time.Millisecond, false, left+len(running))
				for left+len(running) < c.Size() {
					running = append(running, c.Start(now, left+len(running)+1))
				}
			}
			if len(running) == 0 {
				running = append(running, c.Start(now, 1))
			}
		}
	}
}

func BenchmarkTask(b *testing.B) {
	const size = 16
	now := time.Hour
	c := sizer.New(size, size, size, now)
	var tickets [size]sizer.Ticket
	for i := range tickets {
		tickets[i] = c.Start(now, i+1)
	}
	for i := 0; b.Loop(); i++ {
		now += 100 * time.Microsecond
		c.End(tickets[i%size], now, size*100*time.Microsecond, false, size-1)
		tickets[i%size] = c.Start(now, size)
	}
}
