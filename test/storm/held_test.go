package storm_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	. "github.com/executor/executor/internal/pooltest"
)

// The storm's share of retries, dependencies, rates, Coalesce, WorkerLocal and recycled contexts.

var errStormFlaky = fmt.Errorf("for now: %w", errStormFailed)

// stormExtras is the part of a round that uses those.
type stormExtras struct {
	often          uint64 // one task in this many has one; 0 for none
	otherPool      *executor.Pool
	latest         atomic.Pointer[executor.Future[struct{}]] // of a producer's task
	local          *executor.WorkerLocal[*atomic.Bool]       // is its value in use?
	opened, closed atomic.Int64
}

func (s *storm) buildExtras() {
	x := &s.extras
	if x.often = stormPick[uint64](s.rng, 0, 0, 0, 2, 16, 128); x.often == 0 {
		return
	}
	var err error
	x.otherPool, err = executor.NewFixed(1)
	require.NoError(s.t, err)
	x.local = executor.NewWorkerLocal(
		func(context.Context) (*atomic.Bool, error) { x.opened.Add(1); return new(atomic.Bool), nil },
		func(inUse *atomic.Bool) {
			if x.closed.Add(1); inUse.Swap(true) {
				s.t.Error("a worker's value is closed twice, or while it is in use")
			}
		})
	for range 4 {
		s.meddleWithExtras(s.rng)
	}
}

func (s *storm) auditExtras() {
	if x := &s.extras; x.often > 0 {
		assert.NoError(s.t, x.otherPool.Close())
		assert.Equal(s.t, x.opened.Load(), x.closed.Load(), "workers' values opened and closed")
	}
	if s.keyed != nil {
		assert.Zero(s.t, s.keyed.Stats())
		assert.Zero(s.t, s.limited.Stats())
	}
}

func stormRate(rng *rand.Rand) executor.Rate {
	return executor.Rate{PerSecond: stormPick(rng, 0, 0, 1e5, 1e6, 1e8), Burst: stormPick(rng, 0, 3, 100)}
}

func (s *storm) meddleWithExtras(rng *rand.Rand) {
	var err error
	switch n, key := rng.IntN(8), rng.IntN(s.producers*stormKeys); {
	case s.extras.often == 0, s.general == nil:
	case n == 0:
		err = s.general.Reconfigure(executor.WithMaxQueued(stormPick(rng, 1, 8, 300, executor.Unbounded)))
	case n == 1 && !s.single:
		err = s.general.Reconfigure(executor.WithAdaptiveSize(1, s.most))
	case s.keyed == nil:
	case n == 2:
		err = s.keyed.SetRate(stormRate(rng))
	case n == 3:
		err = s.limited.SetRate(stormRate(rng))
	case n == 4:
		err = errors.Join(s.keyed.SetKeyRate(key, stormRate(rng)), s.keyed.SetKeyLimits(key, stormLimits(rng, 1)))
	case n == 5:
		s.keyed.ResetKey(key)
	default:
		for key, st := range s.keyed.All() {
			if st.Running < 0 || st.Running > 1 || st.Waiting < 0 || st.Blocked < 0 {
				s.t.Errorf("impossible figures for key %d: %+v", key, st)
			}
		}
	}
	assert.NoError(s.t, err)
}

// extraOptions gives t any mix of Retry, DependsOn and Coalesce.
func (t *stormTask) extraOptions() (opts []executor.TaskOption) {
	x := &t.storm.extras
	if x.often == 0 || t.method == stormSeries || t.roll(x.often) > 0 {
		return nil
	}
	if t.usesLocal = t.roll(4) == 0; t.roll(2) == 0 {
		delay := time.Duration(t.roll(2)) * t.moment()
		t.flaky = int32(t.roll(3))
		opts = append(opts, executor.Retry(func(_ int, err error) (time.Duration, bool) { return delay, errors.Is(err, errStormFlaky) }))
	}
	switch n := t.roll(4); {
	case n < 2 && t.lane.slots != nil:
		opts = append(opts, executor.Coalesce())
	case n == 2 && t.depth == 0: // a nested task might depend on one that waits for it
		if t.dependency = x.latest.Load(); t.dependency == nil || t.roll(4) == 0 {
			t.dependency = Granted(x.otherPool.Submit(context.Background(), Noop))
		}
		t.ordered, opts = false, append(opts, executor.DependsOn(t.dependency))
	}
	return opts
}

// beginAttempt checks what must hold at the start of each attempt, and reports whether this one is to fail.
func (t *stormTask) beginAttempt(ctx context.Context) (fails bool) {
	s := t.storm
	if d := t.dependency; d != nil && (d.State() != executor.TaskDone || AwaitErr(d) != nil) {
		s.t.Errorf("task %d starts though its dependency is %v", t.id, d.State())
	}
	if t.flaky > 0 && executor.Attempt(ctx) != int(t.tries.Load())+1 {
		s.t.Errorf("task %d is at attempt %d after %d", t.id, executor.Attempt(ctx), t.tries.Load())
	}
	if t.tries.Load() == t.flaky {
		return false
	}
	t.tries.Add(1)
	return true
}

// useLocal takes the worker's value until the returned function is called.
func (t *stormTask) useLocal(ctx context.Context) (release func()) {
	inUse := Granted(t.storm.extras.local.Get(ctx))
	if inUse.Swap(true) {
		t.storm.t.Errorf("task %d gets a worker's value that is in use or closed", t.id)
	}
	return func() { inUse.Store(false) }
}

// stormRequest is a context that is recycled once its task's future has resolved.
type stormRequest struct {
	parent   context.Context
	task     *stormTask
	recycled atomic.Bool
}

func (c *stormRequest) use() context.Context {
	if c.recycled.Load() {
		c.task.storm.t.Errorf("the context of task %d is called after its future has resolved", c.task.id)
	}
	return c.parent
}

func (c *stormRequest) Deadline() (time.Time, bool) { return c.use().Deadline() }
func (c *stormRequest) Done() <-chan struct{}       { return c.use().Done() }
func (c *stormRequest) Err() error                  { return c.use().Err() }
func (c *stormRequest) Value(key any) any           { return c.use().Value(key) }
