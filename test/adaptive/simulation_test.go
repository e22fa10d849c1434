package adaptive_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/executor/executor"
	"github.com/executor/executor/internal/loadsim"
	. "github.com/executor/executor/internal/pooltest"
)

// realPool puts a pool in the place of the simulated one. It keeps the bubble's clock at the
// simulation's, and lets the pool come to rest after each event.
type realPool struct {
	sim   *loadsim.Sim
	pool  *executor.Pool
	clock *Stopwatch
	calls map[*loadsim.Request]call
	news  chan func() // what the tasks have to tell the simulation
}

type call struct {
	cancel context.CancelFunc
	result chan error
}

func (p *realPool) Size() int { return p.pool.Stats().Max }

func (p *realPool) Submit(r *loadsim.Request) {
	ctx, cancel := context.WithCancel(context.Background())
	c := call{cancel, make(chan error, 1)}
	p.calls[r] = c
	policy := executor.Abort
	if r.Blocks() {
		policy = executor.Block
	}
	dropped := func(err error) {
		if errors.Is(err, executor.ErrNotRun) || errors.Is(err, executor.ErrFull) {
			p.news <- func() { p.sim.Drop(r); delete(p.calls, r) }
		}
	}
	p.do(func() {
		dropped(p.pool.ExecuteContext(ctx, func(context.Context) error {
			p.news <- func() { p.sim.Start(r) }
			return <-c.result
		}, executor.OnFull(policy), executor.OnDone(dropped)))
	})
}

func (p *realPool) Expire(r *loadsim.Request) { p.do(p.calls[r].cancel) }

func (p *realPool) Finish(r *loadsim.Request, failed bool) {
	var err error
	if failed {
		err = errDown
	}
	p.do(func() { p.calls[r].result <- err })
	delete(p.calls, r)
}

func (p *realPool) do(event func()) {
	time.Sleep(p.sim.Now() - p.clock.Elapsed())
	event()
	synctest.Wait()
	for len(p.news) > 0 {
		(<-p.news)()
	}
}

// The scenarios are cut down to a quarter of their capacity, which keeps the test short.
func TestTheRealPoolAgreesWithTheSimulatedOne(t *testing.T) {
	names := []string{"capacity falls and returns", "downstream hangs", "blocking producers", "two pools"}
	scenarios := slices.DeleteFunc(loadsim.Scenarios(), func(s loadsim.Scenario) bool { return !slices.Contains(names, s.Name) })
	assert.Len(t, scenarios, len(names))
	for _, s := range scenarios {
		InBubble(t, s.Name, func(t *testing.T) {
			s.Batch /= 4
			for i := range s.Phases {
				s.Phases[i].Capacity /= 4
			}
			const seed = 1
			want := loadsim.Run(s, seed, func(sim *loadsim.Sim) loadsim.Pool { return loadsim.Shedding(sim, loadsim.Adaptive(sim)) })
			time.Sleep(time.Until(time.Unix(0, 0).Add(loadsim.WallClock(seed))))
			clock := NewStopwatch()
			got := loadsim.Run(s, seed, func(sim *loadsim.Sim) loadsim.Pool {
				news := make(chan func(), loadsim.QueueCap+loadsim.MaxSize)
				return &realPool{sim, adaptivePool(t, loadsim.MaxSize), clock, map[*loadsim.Request]call{}, news}
			})
			t.Logf("goodput: simulated %.4f, real %.4f", want.Goodput, got.Goodput)
			assert.InDelta(t, want.Goodput, got.Goodput, 0.01)
			assert.InEpsilon(t, want.Concurrency, got.Concurrency, 0.15) // events of one instant come in any order on the real pool
			assert.Greater(t, got.Goodput, 0.85)
			if s.Batch > 0 {
				assert.Zero(t, got.Lost)
			}
		})
	}
}
