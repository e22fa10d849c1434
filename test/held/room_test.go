package held_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	. "github.com/executor/executor/internal/pooltest"
)

// onEachHold runs test with each way to have a task held outside any line. hold submits such a task.
func onEachHold(t *testing.T, test func(t *testing.T, hold func(executor.Executor, ...executor.TaskOption) (future, error))) {
	for _, name := range []string{"Retry", "DependsOn"} {
		InBubble(t, name, func(t *testing.T) {
			holding := RetryEvery(time.Hour)
			if name == "DependsOn" {
				dep, _ := pending(t)
				holding = executor.DependsOn(dep)
			}
			test(t, func(e executor.Executor, opts ...executor.TaskOption) (future, error) {
				return e.Submit(t.Context(), Failing(ErrTask), append(opts, holding)...)
			})
		})
	}
}

// holdMany has n tasks held, one after another.
func holdMany(e executor.Executor, n int, hold func(executor.Executor, ...executor.TaskOption) (future, error)) (futures []future) {
	for range n {
		futures = append(futures, Granted(hold(e, executor.OnFull(executor.Abort))))
		synctest.Wait()
	}
	return futures
}

func TestHeldTasksAreBoundedByTheCapacityPlusMaxAndTakeNoRoomFromOthers(t *testing.T) {
	onEachHold(t, func(t *testing.T, hold func(executor.Executor, ...executor.TaskOption) (future, error)) {
		p := FixedPool(t, 2, executor.WithQueueCap(3), executor.WithRejectPolicy(executor.Abort))
		holdMany(p, 5, hold)
		require.ErrorIs(t, Refusal(hold(p)), executor.ErrFull)
		HoldWorkers(t, p, 2)
		for range 3 {
			Accepted(t, p, Noop)
		}
		require.ErrorIs(t, Refusal(p.Submit(t.Context(), Noop)), executor.ErrFull)
		require.Equal(t, 8, p.Stats().Queued)
	})
}

func TestASubmitterThatFindsTooManyHeldWaitsUnderBlockAndCallerRuns(t *testing.T) {
	for _, policy := range []executor.RejectPolicy{executor.Block, executor.CallerRuns} {
		t.Run(policy.String(), func(t *testing.T) {
			onEachHold(t, func(t *testing.T, hold func(executor.Executor, ...executor.TaskOption) (future, error)) {
				p := FixedPool(t, 1, executor.WithQueueCap(1), executor.WithRejectPolicy(policy))
				held := holdMany(p, 2, hold)
				submit := func() error { return Refusal(hold(p)) }
				first, second, third := GoCall(submit), GoCall(submit), GoCall(submit)
				require.Equal(t, 3, p.Stats().Blocked)
				RequireSucceeded(t, Accepted(t, p, Noop))

				held[0].Cancel()
				require.NoError(t, ResultNow(t, first))
				require.NoError(t, p.Reconfigure(executor.WithQueueCap(2)))
				require.NoError(t, ResultNow(t, second))
				p.Shutdown()
				if err := ResultNow(t, third); err != nil { // a retry is held only once it has failed, so more may have come in
					require.ErrorIs(t, err, executor.ErrShutdown)
				}
			})
		})
	}
}

func TestTheDiscardPoliciesDropTheNewTaskAndNoHeldOne(t *testing.T) {
	onEachHold(t, func(t *testing.T, hold func(executor.Executor, ...executor.TaskOption) (future, error)) {
		p := FixedPool(t, 1, executor.WithQueueCap(1))
		holdMany(p, 2, hold)
		for _, policy := range []executor.RejectPolicy{executor.Discard, executor.DiscardOldest} {
			AssertDropped(t, Granted(hold(p, executor.OnFull(policy))), executor.ErrDiscarded)
		}
		require.Equal(t, 2, p.Stats().Queued)
	})
}

func TestANestedSubmitPassesTheBoundOnHeldTasks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 1, executor.WithQueueCap(0), executor.WithMaxQueued(1))
		betweenAttempts(t, p)
		RequireSucceeded(t, Accepted(t, p, func(ctx context.Context) error { return SubmitAndWait(ctx, p, NewStopwatch().Flaky(1), RetryEvery(0)) }))
	})
}

func TestAHeldTaskWhoseTurnHasComeIsNeitherRefusedNorEvicted(t *testing.T) {
	ForEachQueue(t, 1, func(t *testing.T, queue executor.Option) {
		p := FixedPool(t, 1, queue, executor.WithRejectPolicy(executor.DiscardOldest))
		dep, resolve := pending(t)
		retried := Accepted(t, p, NewStopwatch().Flaky(1), RetryEvery(time.Second))
		synctest.Wait()
		dependent := Accepted(t, p, Noop, executor.DependsOn(dep))
		release := HoldWorkers(t, p, 1)
		victim := Accepted(t, p, Noop)
		Elapse(time.Second)
		resolve(nil)
		require.Equal(t, 3, p.Stats().Queued)
		last := Accepted(t, p, Noop)
		AssertDropped(t, victim, executor.ErrDiscarded)
		release()
		RequireSucceeded(t, retried, dependent, last)
	})
}

func TestRetriesThatKeepTheirKeysSlotDoNotCountAsHeldOutsideALine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 1, executor.WithQueueCap(1), executor.WithRejectPolicy(executor.Abort))
		k := KeysOn[int](t, p, 1, 0)
		for key := range 50 {
			betweenAttempts(t, k.For(key))
		}
		require.Equal(t, 50, p.Stats().Queued)
	})
}

func TestWithMaxQueuedBoundsTheWaitingTasksOfAllKeysTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 4, executor.WithMaxQueued(4), executor.WithRejectPolicy(executor.Abort))
		k := KeysOn[int](t, p, 1, executor.Unbounded)
		dep, _ := pending(t)
		for key := range 2 {
			HoldWorkers(t, k.For(key), 1)
			Accepted(t, k.For(key), Noop)
		}
		betweenAttempts(t, p)
		Accepted(t, p, Noop, executor.DependsOn(dep))

		require.ErrorIs(t, Refusal(k.For(0).Submit(t.Context(), Forbidden(t))), executor.ErrFull)
		require.ErrorIs(t, k.For(1).TryExecute(func() {}), executor.ErrFull)
		require.ErrorIs(t, Refusal(p.Submit(t.Context(), Forbidden(t), executor.DependsOn(dep))), executor.ErrFull)
		require.ErrorIs(t, Refusal(p.Submit(t.Context(), Forbidden(t), RetryEvery(0))), executor.ErrFull)
		require.ErrorIs(t, Refusal(k.For(9).Submit(t.Context(), Forbidden(t), RetryEvery(0))), executor.ErrFull)

		RequireSucceeded(t, Accepted(t, p, Noop), Accepted(t, k.For(9), Noop)) // they need not wait
		HoldWorkers(t, p, 2)
		require.ErrorIs(t, p.Execute(func() {}), executor.ErrFull)
		require.Equal(t, 4, p.Stats().Queued)
		require.Equal(t, executor.KeyStats{Running: 2, Waiting: 2}, k.Stats())
	})
}

func TestWithMaxQueuedBoundsAPlainQueueExactly(t *testing.T) {
	ForEachQueue(t, 100, func(t *testing.T, queue executor.Option) {
		p := FixedPool(t, 2, queue, executor.WithMaxQueued(10), executor.WithRejectPolicy(executor.Abort))
		HoldWorkers(t, p, 2)
		var submitters sync.WaitGroup
		for range 50 {
			submitters.Go(func() { _ = p.Execute(func() {}) })
		}
		submitters.Wait()
		require.Equal(t, 10, p.Stats().Queued)
		require.EqualValues(t, 40, p.Stats().Rejected)
	})
}

func TestWithMaxQueuedIsLiveAndWakesSubmittersAsTasksLeave(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 2)
		k := KeysOn[int](t, p, 1, executor.Unbounded)
		HoldWorkers(t, k.For(0), 1)
		release := HoldWorkers(t, k.For(1), 1)
		first, second := Accepted(t, k.For(0), Noop), Accepted(t, k.For(1), Noop)
		require.NoError(t, p.Reconfigure(executor.WithMaxQueued(1)))
		require.Equal(t, 2, p.Stats().Queued, "shrinking drops nothing")

		var results []<-chan error
		for range 3 {
			results = append(results, GoCall(func() error { return k.For(0).Execute(func() {}) }))
		}
		first.Cancel()
		synctest.Wait()
		require.Equal(t, 3, p.Stats().Blocked)
		release()
		RequireSucceeded(t, second)
		require.NoError(t, ResultNow(t, results[0]))
		require.Equal(t, 2, p.Stats().Blocked)
		require.NoError(t, p.Reconfigure(executor.WithMaxQueued(executor.Unbounded)))
		require.NoError(t, errors.Join(ResultNow(t, results[1]), ResultNow(t, results[2])))
	})
}

func TestPastWithMaxQueuedNoPolicyBreaksAKeysOrderOrEvictsAnotherKeysTask(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 2, executor.WithMaxQueued(1))
		k := KeysOn[int](t, p, 1, executor.Unbounded)
		HoldWorkers(t, k.For(0), 1)
		HoldWorkers(t, k.For(1), 1)
		waiting := Accepted(t, k.For(0), Noop)
		evicting := executor.OnFull(executor.DiscardOldest)
		AssertDropped(t, Accepted(t, k.For(1), Forbidden(t), evicting), executor.ErrDiscarded)
		AssertDropped(t, Accepted(t, p, Forbidden(t), evicting), executor.ErrDiscarded)
		require.Equal(t, executor.TaskQueued, waiting.State())

		Accepted(t, k.For(0), Noop, evicting)
		AssertDropped(t, waiting, executor.ErrDiscarded)
		require.Empty(t, GoCall(func() error { return Refusal(k.For(0).Submit(t.Context(), Noop, executor.OnFull(executor.CallerRuns))) }))
	})
}

func TestWithMaxQueuedOfZeroAcceptsOnlyWhatAFreeWorkerTakes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 1, executor.WithMaxQueued(0))
		release := HoldWorkers(t, p, 1)
		require.ErrorIs(t, p.TryExecute(func() {}), executor.ErrFull)
		blocked := GoCall(func() error { return SubmitAndWait(t.Context(), p, Noop) })
		require.Empty(t, blocked)
		release()
		require.NoError(t, ResultNow(t, blocked))
	})
}

func TestDiscardOldestPassesOverManyTasksWhoseTurnHasComeAndLosesNone(t *testing.T) {
	ForEachQueue(t, 1, func(t *testing.T, queue executor.Option) {
		p := FixedPool(t, 1, queue, executor.WithRejectPolicy(executor.DiscardOldest))
		k, release := KeysOn[int](t, p, 1, 1), HoldWorkers(t, p, 1)
		var spared []future
		for key := range 40 {
			first := Accepted(t, k.For(key), Forbidden(t))
			spared = append(spared, Accepted(t, k.For(key), Noop))
			first.Cancel()
		}
		victim := Accepted(t, p, Forbidden(t))
		last := Accepted(t, p, Noop)
		AssertDropped(t, victim, executor.ErrDiscarded)
		require.True(t, spared[0].Cancel())
		release()
		RequireSucceeded(t, append(spared[1:], last)...)
	})
}

func TestASubmitterThatWaitsForABoundIsLetInThoughNestedSubmitsKeepItReached(t *testing.T) {
	for name, bound := range map[string]executor.Option{"WithMaxQueued": executor.WithMaxQueued(2), "held tasks": executor.WithQueueCap(1)} {
		InBubble(t, name, func(t *testing.T) {
			p := FixedPool(t, 1, bound)
			var again func(context.Context) error
			again = func(ctx context.Context) error {
				if executor.Attempt(ctx) == 1 {
					return ErrTask
				}
				return Refusal(p.Submit(ctx, again, RetryEvery(time.Second), executor.Detached()))
			}
			RequireSucceeded(t, Accepted(t, p, func(ctx context.Context) error {
				for i := range 6 {
					Granted(p.Submit(ctx, again, RetryEvery(time.Duration(i+1)*time.Second/7), executor.Detached()))
				}
				return nil
			}))
			result := GoCall(func() error { return Refusal(p.Submit(t.Context(), Noop, RetryEvery(0))) })
			require.Empty(t, result)
			Elapse(time.Minute)
			require.NoError(t, ResultNow(t, result))
		})
	}
}

func TestASubmitterThatWaitsUnderWithMaxQueuedIsLetInThoughPlainTasksResubmitThemselves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 1, executor.WithMaxQueued(2))
		var again func(context.Context) error
		again = func(ctx context.Context) error {
			return errors.Join(Refusal(p.Submit(ctx, again, executor.Detached())), Taking(time.Second)(ctx))
		}
		RequireSucceeded(t, Accepted(t, p, func(ctx context.Context) error {
			for range 4 {
				Granted(p.Submit(ctx, again, executor.Detached()))
			}
			return nil
		}))
		result := GoCall(func() error { return Refusal(p.Submit(t.Context(), Noop)) })
		require.Empty(t, result)
		Elapse(time.Minute)
		require.NoError(t, ResultNow(t, result))
	})
}

func TestASubmitterThatHasWaitedOutItsLineIsLetInOnceWithMaxQueuedHasRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 2, executor.WithMaxQueued(1))
		b := BulkheadOn(t, p, 1, 0)
		dep, _ := pending(t)
		fillsTotal := Accepted(t, p, Noop, executor.DependsOn(dep))
		Accepted(t, b, func(ctx context.Context) error {
			time.Sleep(time.Second)
			return Refusal(b.Submit(ctx, Taking(time.Hour), executor.Detached()))
		})
		synctest.Wait()
		result := GoCall(func() error { return b.Execute(func() {}) })
		Elapse(time.Second) // the nested task starts from the line
		require.Empty(t, result)

		fillsTotal.Cancel()
		require.NoError(t, ResultNow(t, result))
	})
}

func TestASubmitterTakesTheFreePlaceInALineWhenTheOneAheadGoesToWaitForOtherRoom(t *testing.T) {
	onEachHold(t, func(t *testing.T, hold func(executor.Executor, ...executor.TaskOption) (future, error)) {
		p := FixedPool(t, 2, executor.WithQueueCap(2))
		b := BulkheadOn(t, p, 1, 1)
		holdMany(p, 3, hold)
		HoldWorkers(t, b, 1)
		inLine := Accepted(t, b, Noop)
		ahead := GoCall(func() error { return Refusal(b.Submit(t.Context(), Noop, RetryEvery(0))) })
		behind := GoCall(func() error { return b.Execute(func() {}) })
		require.NoError(t, p.Reconfigure(executor.WithMaxQueued(3)))
		inLine.Cancel()
		synctest.Wait()
		require.Equal(t, 2, p.Stats().Blocked)

		// Now the total has room, but the held tasks are at their bound.
		require.NoError(t, p.Reconfigure(executor.WithMaxQueued(executor.Unbounded), executor.WithQueueCap(1)))
		require.NoError(t, ResultNow(t, behind))
		require.Empty(t, ahead)
	})
}
