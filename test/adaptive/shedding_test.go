package adaptive_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	. "github.com/executor/executor/internal/pooltest"
)

type future = *executor.Future[struct{}]

// sheddingPool returns a pool of one worker that has learnt that a task takes one latency.
func sheddingPool(t *testing.T, capacity int, opts ...executor.Option) *executor.Pool {
	t.Helper()
	p := FixedPool(t, 1, append(opts, executor.WithQueue(executor.NewSheddingQueue(capacity)), ignoreErrors)...)
	require.NoError(t, SubmitAndWait(t.Context(), p, Taking(latency)))
	return p
}

// overload submits three tasks in each latency until the test ends.
func overload(t *testing.T, p *executor.Pool) {
	go func() {
		for Taking(latency/3)(t.Context()) == nil {
			_ = p.ExecuteContext(context.Background(), Taking(latency), executor.OnFull(executor.Abort))
		}
	}()
}

// addAll submits a task that records each of the values.
func addAll(t *testing.T, p *executor.Pool, ran *Recorder[int], values ...int) (futures []future) {
	t.Helper()
	for _, v := range values {
		futures = append(futures, Accepted(t, p, Adding(ran, v)))
	}
	return futures
}

func TestTheQueueIsAFIFOWhileItKeepsUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := sheddingPool(t, 10)
		release := HoldWorkers(t, p, 1)
		var ran Recorder[int]
		addAll(t, p, &ran, 1, 2)
		Accepted(t, p, Adding(&ran, 3), executor.OnFull(executor.Block))
		Accepted(t, p, Adding(&ran, 4), executor.OnFull(executor.Block))
		addAll(t, p, &ran, 5)
		time.Sleep(latency / 2)
		release()
		require.NoError(t, p.Close())
		assert.Equal(t, []int{1, 2, 3, 4, 5}, ran.All())
	})
}

func TestABurstIsAbsorbedWhole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := sheddingPool(t, 100)
		for range 101 {
			Accepted(t, p, Taking(latency))
		}
		require.NoError(t, p.Close())
		assert.EqualValues(t, 102, p.Stats().Succeeded)
	})
}

func TestTheNewestIsServedFirstOnceTheOldestHasWaitedLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := sheddingPool(t, 10)
		release := HoldWorkers(t, p, 1)
		var ran Recorder[int]
		addAll(t, p, &ran, 1, 2)
		time.Sleep(2 * latency)
		addAll(t, p, &ran, 3, 4)
		release()
		require.NoError(t, p.Close())
		assert.Equal(t, []int{4, 3, 2, 1}, ran.All())
	})
}

func TestAFullQueueShedsItsOldestForTheNewcomer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var dropped Recorder[error]
		p := sheddingPool(t, 2, executor.WithHooks(executor.Hooks{Dropped: func(_ executor.Task, err error) { dropped.Add(err) }}))
		release := HoldWorkers(t, p, 1)
		var ran Recorder[int]
		futures := addAll(t, p, &ran, 1, 2, 3)
		AssertDropped(t, futures[0], executor.ErrFull)
		assert.Equal(t, []error{AwaitErr(futures[0])}, dropped.All())
		assert.ErrorIs(t, p.TryExecute(func() {}), executor.ErrFull, "TryExecute takes nobody's place")
		release()
		require.NoError(t, p.Close())
		assert.Equal(t, []int{3, 2}, ran.All())
		stats := RequireAllEnded(t, p)
		assert.EqualValues(t, 1, stats.Discarded)
		assert.Zero(t, stats.Canceled)
	})
}

func TestOnceATaskHasExpiredThoseThatWaitedLongAreShedUntilTheQueueIsEmpty(t *testing.T) {
	for name, expiring := range map[string]func(*testing.T, *executor.Pool){
		"by its context": func(t *testing.T, p *executor.Pool) {
			ctx, cancel := context.WithTimeout(t.Context(), 2*latency)
			t.Cleanup(cancel)
			require.NoError(t, p.ExecuteContext(ctx, Forbidden(t)))
		},
		"by MaxWait": func(t *testing.T, p *executor.Pool) { Accepted(t, p, Forbidden(t), executor.MaxWait(2*latency)) },
	} {
		InBubble(t, name, func(t *testing.T) {
			p := sheddingPool(t, 10)
			release := HoldWorkers(t, p, 1)
			expiring(t, p)
			var ran Recorder[int]
			old := addAll(t, p, &ran, 1, 2)
			time.Sleep(3 * latency)
			addAll(t, p, &ran, 3, 4)
			release()
			synctest.Wait()
			assert.Equal(t, []int{4, 3}, ran.All())
			AssertDropped(t, old[0], executor.ErrFull)
			AssertDropped(t, old[1], executor.ErrFull)
			assert.EqualValues(t, 2, p.Stats().Discarded)

			release = HoldWorkers(t, p, 1)
			later := Accepted(t, p, Noop)
			time.Sleep(3 * latency)
			release()
			assert.NoError(t, AwaitErr(later))
		})
	}
}

func TestATaskThatIsTakenBackIsNoSignOfOverload(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := sheddingPool(t, 10)
		release := HoldWorkers(t, p, 1)
		kept, canceled := Accepted(t, p, Noop), Accepted(t, p, Forbidden(t))
		hasty, cancel := context.WithTimeout(t.Context(), latency/2)
		defer cancel()
		require.NoError(t, p.ExecuteContext(hasty, Forbidden(t)))
		time.Sleep(3 * latency)
		require.True(t, canceled.Cancel())
		release()
		assert.NoError(t, AwaitErr(kept))
	})
}

func TestUnderLastingOverloadTasksStartFreshWithNoDeadlinesToGoBy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var longestWait atomic.Int64
		p := sheddingPool(t, 100, executor.WithHooks(executor.Hooks{AfterExecute: func(_ context.Context, _ executor.Task, o executor.Outcome) {
			longestWait.Store(max(longestWait.Load(), int64(o.Waited)))
		}}))
		overload(t, p)
		Elapse(200 * latency)
		stats := p.Stats()
		assert.LessOrEqual(t, time.Duration(longestWait.Load()), latency)
		assert.GreaterOrEqual(t, stats.Succeeded, uint64(200))
		assert.Less(t, stats.Queued, 10)
		assert.Zero(t, stats.Rejected)
	})
}

func TestSomeTasksAreNeverShedAndNeverStarve(t *testing.T) {
	const tasks = 30
	each := func(submit func(*testing.T, *executor.Pool) future) func(*testing.T, *executor.Pool) error {
		return func(t *testing.T, p *executor.Pool) (err error) {
			var futures []future
			for range tasks {
				futures = append(futures, submit(t, p))
			}
			for _, f := range futures {
				err = errors.Join(err, AwaitErr(f))
			}
			return err
		}
	}
	with := func(opts ...executor.TaskOption) func(*testing.T, *executor.Pool) error {
		return each(func(t *testing.T, p *executor.Pool) future { return Accepted(t, p, Taking(latency), opts...) })
	}
	for name, c := range map[string]struct {
		run  func(*testing.T, *executor.Pool) error
		opts []executor.Option
	}{
		"its policy is Block":      {run: with(executor.OnFull(executor.Block))},
		"its policy is CallerRuns": {run: with(executor.OnFull(executor.CallerRuns))},
		"the pool's is Block":      {with(), []executor.Option{executor.WithRejectPolicy(executor.Block)}},
		"a handler chooses": {with(), []executor.Option{
			executor.WithRejectHandler(func(executor.Task) executor.RejectPolicy { return executor.Block }),
		}},
		"it is in a batch": {run: func(t *testing.T, p *executor.Pool) error {
			g := executor.NewGroup(t.Context(), p)
			for range tasks {
				require.NoError(t, g.Go(t.Context(), Taking(latency)))
			}
			return g.Wait()
		}},
		"it waited for its key": {run: func(t *testing.T, p *executor.Pool) error {
			line := BulkheadOn(t, p, 1, tasks)
			Accepted(t, line, Taking(latency), executor.OnFull(executor.Block))
			return each(func(t *testing.T, _ *executor.Pool) future { return Accepted(t, line, Taking(latency)) })(t, p)
		}},
		"it waited for a dependency": {run: func(t *testing.T, p *executor.Pool) error {
			first := Accepted(t, FixedPool(t, 1), Taking(latency))
			return AwaitErr(Accepted(t, p, Noop, executor.DependsOn(first)))
		}},
	} {
		InBubble(t, name, func(t *testing.T) {
			p := sheddingPool(t, 20, c.opts...)
			overload(t, p)
			time.Sleep(20 * latency)
			require.NotZero(t, p.Stats().Discarded)
			watch := NewStopwatch()
			assert.NoError(t, c.run(t, p))
			assert.Less(t, watch.Elapsed(), 3*tasks*latency)
		})
	}
}

func TestABacklogOfTasksThatBlockDoesNotStarveTheOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := sheddingPool(t, 100)
		for range 50 {
			Accepted(t, p, Taking(latency), executor.OnFull(executor.Block))
		}
		time.Sleep(5 * latency)
		watch := NewStopwatch()
		assert.NoError(t, SubmitAndWait(t.Context(), p, Noop))
		assert.LessOrEqual(t, watch.Elapsed(), 2*latency)
	})
}

func TestAbortIsTheDefaultPolicyOfASheddingQueueOnly(t *testing.T) {
	shedding := func() executor.Option { return executor.WithQueue(executor.NewSheddingQueue(0)) }
	block := executor.WithRejectPolicy(executor.Block)
	for name, c := range map[string]struct {
		opts []executor.Option
		want error
	}{
		"by default":          {[]executor.Option{shedding()}, executor.ErrFull},
		"a policy before it":  {[]executor.Option{block, shedding()}, context.DeadlineExceeded},
		"a policy after it":   {[]executor.Option{shedding(), block}, context.DeadlineExceeded},
		"another queue after": {[]executor.Option{shedding(), executor.WithQueue(executor.NewHandoffQueue())}, context.DeadlineExceeded},
	} {
		InBubble(t, name, func(t *testing.T) {
			p := FixedPool(t, 1, c.opts...)
			HoldWorkers(t, p, 1)
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			assert.ErrorIs(t, p.ExecuteContext(ctx, Forbidden(t)), c.want)
		})
	}
}

func TestANewcomerIsRefusedIfNoTaskMayBeShed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := sheddingPool(t, 1)
		release := HoldWorkers(t, p, 1)
		kept := Accepted(t, p, Noop, executor.OnFull(executor.Block))
		assert.ErrorIs(t, p.Execute(func() {}), executor.ErrFull)
		AssertDropped(t, Accepted(t, p, Noop, executor.OnFull(executor.DiscardOldest)), executor.ErrDiscarded)
		release()
		assert.NoError(t, AwaitErr(kept))
	})
}

func TestACoalescedTaskIsShedByItsOwnPolicy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := sheddingPool(t, 1)
		release := HoldWorkers(t, p, 1)
		line := BulkheadOn(t, p, 1, 1)
		Accepted(t, line, Forbidden(t), executor.Coalesce())
		kept := Accepted(t, line, Noop, executor.Coalesce(), executor.OnFull(executor.Block))
		assert.ErrorIs(t, p.Execute(func() {}), executor.ErrFull)
		release()
		assert.NoError(t, AwaitErr(kept))
	})
}

func TestShutdownNowHandsBackTheTasksThatWouldHaveBeenShed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := sheddingPool(t, 2)
		HoldWorkers(t, p, 1)
		var ran Recorder[int]
		futures := addAll(t, p, &ran, 1, 2, 3)
		time.Sleep(3 * latency)
		assert.Len(t, p.ShutdownNow(), 2)
		AssertDropped(t, futures[1], executor.ErrShutdown)
	})
}
