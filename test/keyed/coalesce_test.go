package keyed_test

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	. "github.com/executor/executor/internal/pooltest"
)

func TestAnyNumberOfRequestsDuringARunCauseOneMoreRunWithTheLatestClosure(t *testing.T) {
	OnTinyQueues(t, 2, func(t *testing.T, p *executor.Pool) {
		for _, e := range []executor.Executor{KeysOn[int](t, p, 1, 1).For(1), BulkheadOn(t, p, 1, 1)} {
			running := Accepted(t, e, Taking(time.Second), executor.Coalesce())
			synctest.Wait()
			var ran Recorder[int]
			var futures []*executor.Future[struct{}]
			for i := range 10 { // the line is full, and they need no room
				futures = append(futures, Accepted(t, e, Adding(&ran, i), executor.Coalesce(), executor.OnFull(executor.Abort)))
			}
			for _, f := range futures[:9] {
				AssertDropped(t, f, executor.ErrDiscarded)
			}
			Elapse(time.Second)
			RequireSucceeded(t, running, futures[9])
			require.Equal(t, []int{9}, ran.All())
		}
		require.EqualValues(t, 18, RequireAllEnded(t, p).Discarded)
	})
}

func TestCoalesceReplacesOnlyTheLatestTaskOfItsOwnKeyAndOnlyIfThatHasIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 1)
		k := KeysOn[int](t, p, 1, 10)
		p.Pause()
		var order Recorder[string]
		Accepted(t, k.For(1), Adding(&order, "not the latest"), executor.Coalesce())
		other := Accepted(t, k.For(2), Noop, executor.Coalesce())
		Accepted(t, k.For(1), Adding(&order, "plain"))
		Accepted(t, k.For(1), Forbidden(t), executor.Coalesce())
		Accepted(t, k.For(1), Adding(&order, "replacement"), executor.Coalesce())
		Accepted(t, k.For(1), Adding(&order, "plain again"))
		p.Resume()
		RequireSucceeded(t, other)
		require.Equal(t, []string{"not the latest", "plain", "replacement", "plain again"}, order.All())
	})
}

func TestATaskThatCoalescesTakesTheOldOnesPlaceInAFullQueueOrOuterLine(t *testing.T) {
	for _, place := range []string{"FIFO", "priority", "outer line"} {
		InBubble(t, place, func(t *testing.T) {
			queue := executor.NewFIFOQueue(3)
			if place == "priority" {
				queue = executor.NewPriorityQueue(3)
			}
			p := FixedPool(t, 1, executor.WithQueue(queue), executor.WithMaxQueued(3), executor.WithRejectPolicy(executor.Abort))
			var outer executor.Executor = p
			if place == "outer line" {
				outer = BulkheadOn(t, p, 1, 3)
			}
			key, release := KeysIn[int](t, outer, 1, 0).For(1), HoldWorkers(t, outer, 1)
			var order Recorder[string]
			Accepted(t, outer, Adding(&order, "ahead"))
			Accepted(t, key, Forbidden(t), executor.Coalesce())
			Accepted(t, outer, Adding(&order, "behind"))
			Accepted(t, key, Adding(&order, "replacement"), executor.Coalesce())
			require.Equal(t, 3, p.Stats().Queued)
			release()
			synctest.Wait()
			require.Equal(t, []string{"ahead", "replacement", "behind"}, order.All())
		})
	}
}

func TestATaskThatCoalescesHasItsOwnContextAndOptions(t *testing.T) {
	ForEachQueue(t, 5, func(t *testing.T, queue executor.Option) {
		p := FixedPool(t, 1, queue)
		l := BulkheadOn(t, p, 1, 1)
		p.Pause()
		old, endOld := context.WithCancel(t.Context())
		var done Recorder[error]
		Granted(l.Submit(old, Forbidden(t), executor.Coalesce(), executor.MaxWait(time.Second), executor.OnDone(done.Add)))
		ctx, cancel := context.WithCancel(t.Context())
		f := Granted(l.Submit(ctx, Forbidden(t), executor.Coalesce()))
		endOld()
		Elapse(time.Minute)
		require.Len(t, done.All(), 1)
		RequireNeverRan(t, done.All()[0], executor.ErrDiscarded)
		require.Equal(t, executor.TaskQueued, f.State())
		cancel()
		RequireNeverRan(t, ErrorNow(t, f), context.Canceled)
		require.Zero(t, l.Stats())
	})
}

func TestATaskThatIsRefusedReplacesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 1)
		l, release := BulkheadOn(t, p, 1, 1), HoldWorkers(t, p, 1)
		old := Accepted(t, l, Noop, executor.Coalesce())
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		require.ErrorIs(t, l.ExecuteContext(ended, Forbidden(t), executor.Coalesce()), context.Canceled)
		require.ErrorIs(t, l.ExecuteContext(t.Context(), Forbidden(t), executor.Coalesce(), executor.Timeout(0)), executor.ErrInvalid)
		p.Shutdown()
		require.ErrorIs(t, l.ExecuteContext(t.Context(), Forbidden(t), executor.Coalesce()), executor.ErrShutdown)
		release()
		RequireSucceeded(t, old)
	})
}

func TestATaskThatReplacesOneBetweenAttemptsDoesNotWaitOutItsDelay(t *testing.T) {
	for _, running := range []int{1, 2} {
		InBubble(t, fmt.Sprint("Running ", running), func(t *testing.T) {
			p, w := FixedPool(t, 2), NewStopwatch()
			key := KeysOn[int](t, p, running, 0).For(1)
			old := Accepted(t, key, Failing(ErrTask), executor.Coalesce(), RetryEvery(time.Hour))
			Elapse(time.Second)
			f := Accepted(t, key, w.Flaky(1), executor.Coalesce(), RetryEvery(time.Second))
			RequireRanAndFailed(t, ErrorNow(t, old), executor.ErrDiscarded, ErrTask)
			require.NoError(t, AwaitErr(f))
			require.Equal(t, Times(time.Second, 1, 2), w.All(), "it counts its attempts from one")
			require.EqualValues(t, 1, RequireAllEnded(t, p).Failed)
		})
	}
}

func TestACoalesceTaskThatFailsWhileALaterOneWaitsIsNotRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 2)
		key := KeysOn[int](t, p, 1, 1).For(1)
		old := Accepted(t, key, func(context.Context) error { time.Sleep(time.Second); return ErrTask }, executor.Coalesce(), RetryEvery(time.Hour))
		synctest.Wait()
		later := Accepted(t, key, Noop, executor.Coalesce())
		Elapse(time.Second)
		RequireRanAndFailed(t, ErrorNow(t, old), executor.ErrDiscarded, ErrTask)
		RequireSucceeded(t, later)
		require.EqualValues(t, 1, RequireAllEnded(t, p).Failed)
	})
}

func TestACoalesceTaskIsRetriedIfTheLaterOneIsPlainOrHasLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		key, w := KeysOn[int](t, FixedPool(t, 2), 1, 2).For(1), NewStopwatch()
		f := Accepted(t, key, func(ctx context.Context) error { time.Sleep(time.Second); return w.Flaky(1)(ctx) }, executor.Coalesce(), RetryEvery(0))
		synctest.Wait()
		Accepted(t, key, Noop)
		require.True(t, Accepted(t, key, Forbidden(t), executor.Coalesce()).Cancel())
		require.NoError(t, AwaitErr(f))
		require.Len(t, w.All(), 2)
	})
}

func TestCoalescingSkipsNoTokenAndWastesNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, w := paced(t, FixedPool(t, 1), 1, 0.5, 1), NewStopwatch()
		for range 15 {
			Accepted(t, l, w.Flaky(1), executor.Coalesce(), RetryEvery(time.Hour))
			Elapse(300 * time.Millisecond)
		}
		require.Equal(t, Times(time.Second, 0, 2, 4), w.All())
	})
}

func TestATaskThatIsCoalescedAwayIsNotLogged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		logged, p := CaptureSlog(t), FixedPool(t, 1)
		l := BulkheadOn(t, p, 1, 1)
		require.NoError(t, l.ExecuteContext(t.Context(), Failing(ErrTask), executor.Coalesce(), RetryEvery(time.Hour)))
		synctest.Wait()
		p.Pause()
		for range 3 {
			require.NoError(t, l.ExecuteContext(t.Context(), Noop, executor.Coalesce()))
		}
		require.NoError(t, p.Close())
		require.Empty(t, logged())
	})
}

func TestTheLastRequestForEachKeyAlwaysRunsThoughRequestsRaceTheRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const requests = 2000
		p := FixedPool(t, 3)
		k := KeysOn[int](t, p, 1, 1)
		var reconciled [4]int // each is guarded by its key's order
		var producers sync.WaitGroup
		for key := range reconciled {
			producers.Go(func() {
				for version := 1; version <= requests; version++ {
					Accepted(t, k.For(key), func(ctx context.Context) error {
						if version%3 == 2 && executor.Attempt(ctx) == 1 {
							return ErrTask
						}
						assert.Greater(t, version, reconciled[key])
						reconciled[key] = version
						return nil
					}, executor.Coalesce(), RetryEvery(time.Duration(version%2)), executor.OnFull(executor.Abort))
					runtime.Gosched()
				}
			})
		}
		producers.Wait()
		require.NoError(t, p.Close())
		require.Equal(t, [4]int{requests, requests, requests, requests}, reconciled)
		RequireAllEnded(t, p)
	})
}

func TestATaskOfAGroupThatIsCoalescedAwayIsADropOfThatGroup(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 1)
		l := BulkheadOn(t, p, 1, 1)
		g := executor.NewGroup(t.Context(), l, executor.ContinueOnError(), executor.MaxInFlight(2), executor.EachTask(executor.Coalesce()))
		p.Pause()
		var ran Recorder[int]
		for i := range 5 {
			require.NoError(t, g.Go(t.Context(), Adding(&ran, i)))
		}
		p.Resume()
		RequireNeverRan(t, g.Wait(), executor.ErrDiscarded)
		require.Equal(t, []int{4}, ran.All())
	})
}

func TestSubmittersThatWaitForAPlaceCoalesceWithTheFirstThatGetsOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := BulkheadOn(t, FixedPool(t, 1), 1, 1)
		HoldWorkers(t, l, 1)
		plain := Accepted(t, l, Noop)
		var results []<-chan error
		for range 3 {
			results = append(results, GoCall(func() error { return Refusal(l.Submit(t.Context(), Noop, executor.Coalesce())) }))
		}
		require.Equal(t, 3, l.Stats().Blocked)
		plain.Cancel()
		for _, result := range results {
			require.NoError(t, ResultNow(t, result))
		}
		require.Equal(t, executor.KeyStats{Running: 1, Waiting: 1}, l.Stats())
	})
}
