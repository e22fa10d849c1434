package held_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	. "github.com/executor/executor/internal/pooltest"
)

// pending returns a future of another pool, and the function that resolves it.
func pending(t *testing.T) (f future, resolve func(error)) {
	result := make(chan error, 1)
	f = Accepted(t, FixedPool(t, 1), func(ctx context.Context) error {
		select {
		case err := <-result:
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	})
	return f, func(err error) { result <- err; synctest.Wait() }
}

func increment(_ context.Context, n int) (int, error) { return n + 1, nil }

func stackDepth() int { return runtime.Callers(0, make([]uintptr, 1000)) }

func TestDependsOnHoldsATaskUntilEachDependencyOnAnyPoolHasResolved(t *testing.T) {
	OnEachExecutor(t, 1, func(t *testing.T, e executor.Executor, p Owner) {
		w := NewStopwatch()
		timer := Granted(executor.Schedule(t.Context(), TimerPool(t, 1), 3*time.Second, func(context.Context) (string, error) { return "", nil }))
		other := Accepted(t, FixedPool(t, 1), Taking(2*time.Second))
		own := Accepted(t, e, Taking(time.Second))
		f := Accepted(t, e, w.Task(), executor.DependsOn(timer, own, own), executor.DependsOn(other, executor.Resolved(1.5, nil)))
		Elapse(2 * time.Second)
		require.Equal(t, executor.TaskQueued, f.State())
		require.Equal(t, []int{1, 0}, []int{p.Stats().Queued, p.Stats().Active})
		RequireSucceeded(t, Accepted(t, e, Noop))
		require.NoError(t, AwaitErr(f))
		require.Equal(t, Times(time.Second, 3), w.All())
	})
}

func TestATaskWhoseDependenciesHaveResolvedOrThatHasNoneRunsAtOnce(t *testing.T) {
	OnEachExecutor(t, 1, func(t *testing.T, e executor.Executor, _ Owner) {
		done := Accepted(t, e, Noop)
		RequireSucceeded(t, done)
		RequireSucceeded(t, Accepted(t, e, Noop, executor.DependsOn(done)), Accepted(t, e, Noop, executor.DependsOn()))
	})
}

func TestAFailedDependencyDropsTheTaskAtOnceWithItsError(t *testing.T) {
	var log HandlerLog
	var dropped Recorder[error]
	OnEachExecutor(t, 1, func(t *testing.T, e executor.Executor, p Owner) {
		heard, hooked := len(log.Errs.All()), len(dropped.All())
		p.Pause()
		slow, _ := pending(t)
		failing, resolve := pending(t)
		f := Accepted(t, e, Forbidden(t), executor.DependsOn(slow, failing))
		require.NoError(t, e.ExecuteContext(t.Context(), Forbidden(t), executor.DependsOn(failing)))
		resolve(ErrTask)
		AssertDropped(t, f, ErrTask)
		RequireNeverRan(t, ErrorNow(t, Accepted(t, e, Forbidden(t), executor.DependsOn(slow, failing))), ErrTask)
		RequireNeverRan(t, ErrorNow(t, Accepted(t, e, Forbidden(t), executor.DependsOn(executor.Resolved(0, ErrFirst)))), ErrFirst)
		require.Len(t, log.Errs.All(), heard+1)
		require.Len(t, dropped.All(), hooked+4)
		require.EqualValues(t, 4, RequireAllEnded(t, p).Canceled)
	}, log.Option(), executor.WithHooks(executor.Hooks{Dropped: func(_ executor.Task, err error) { dropped.Add(err) }}))
}

func TestADependencysFateDoesNotPassForItsDependents(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 1)
		for _, fate := range []error{executor.ErrDiscarded, executor.ErrGoexit, &executor.PanicError{Value: "boom"}} {
			RequireNeverRan(t, ErrorNow(t, Accepted(t, p, Forbidden(t), executor.DependsOn(executor.Resolved(0, fate)))), fate)
		}
		require.EqualValues(t, 3, RequireAllEnded(t, p).Canceled)
	})
}

func TestATaskThatWaitsForADependencyLeavesAtOnceAndLeavesTheDependencyAlone(t *testing.T) {
	OnEachExecutor(t, 1, func(t *testing.T, e executor.Executor, p Owner) {
		dep, resolve := pending(t)
		after := executor.DependsOn(dep)
		ctx, cancel := context.WithCancel(t.Context())
		cancelled, abandoned := Accepted(t, e, Forbidden(t), after), Granted(e.Submit(ctx, Forbidden(t), after))
		late, handedBack := Accepted(t, e, Forbidden(t), after, executor.MaxWait(time.Second)), Accepted(t, e, Forbidden(t), after)

		require.True(t, cancelled.Cancel())
		AssertDropped(t, cancelled, context.Canceled)
		cancel()
		RequireNeverRan(t, ErrorNow(t, abandoned), context.Canceled)
		Elapse(time.Second)
		AssertDropped(t, late, executor.ErrFull)
		require.Len(t, p.ShutdownNow(), 1)
		AssertDropped(t, handedBack, executor.ErrShutdown)
		require.NoError(t, p.Close())

		resolve(nil)
		RequireSucceeded(t, dep)
		require.EqualValues(t, 4, RequireAllEnded(t, p).Canceled)
	})
}

func TestShutdownWaitsForATaskWhoseDependencyIsOnAnotherPool(t *testing.T) {
	for _, outcome := range []error{nil, ErrTask} {
		InBubble(t, fmt.Sprint(outcome), func(t *testing.T) {
			p := FixedPool(t, 1)
			dep, resolve := pending(t)
			f := Accepted(t, p, Noop, executor.DependsOn(dep))
			closed := GoCall(p.Close)
			Elapse(time.Hour)
			require.Empty(t, closed)
			resolve(outcome)
			require.NoError(t, ResultNow(t, closed))
			require.ErrorIs(t, ErrorNow(t, f), outcome)
		})
	}
}

func TestShutdownNowHandsBackAWholeChainWithEachDependencyFirst(t *testing.T) {
	OnEachExecutor(t, 1, func(t *testing.T, e executor.Executor, p Owner) {
		p.Pause()
		var order Recorder[int]
		var last executor.Awaitable = executor.Resolved(0, nil)
		for i := range 20 {
			last = Accepted(t, e, Adding(&order, i), executor.DependsOn(last))
		}
		for _, task := range p.ShutdownNow() {
			require.NoError(t, task.Run(t.Context()))
		}
		require.Equal(t, slices.Collect(Below(20)), order.All())
	})
}

func TestOnAKeyATaskWaitsForItsDependenciesOutsideTheLineAndThenJoinsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k := KeysOn[int](t, FixedPool(t, 2), 1, 1)
		dep, resolve := pending(t)
		var order Recorder[string]
		Accepted(t, k.For(1), Adding(&order, "dependent"), executor.DependsOn(dep))
		require.Zero(t, k.Stats())
		release := HoldWorkers(t, k.For(1), 1)
		Accepted(t, k.For(1), Adding(&order, "in line"))
		resolve(nil)
		require.Equal(t, executor.KeyStats{Running: 1, Waiting: 2}, k.Stats(), "a full line does not refuse it")
		release()
		synctest.Wait()
		require.Equal(t, []string{"in line", "dependent"}, order.All())
	})
}

func TestATimerWithADependencyRunsWhenBothHaveCome(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, w := TimerPool(t, 2), NewStopwatch()
		dep := Granted(s.Schedule(t.Context(), 2*time.Second, Noop))
		for _, delay := range Times(time.Second, 1, 3) {
			Granted(s.Schedule(t.Context(), delay, w.Task(), executor.DependsOn(dep)))
		}
		Elapse(time.Minute)
		require.Equal(t, Times(time.Second, 2, 3), w.All())
	})
}

func TestADependentWaitsForTheLastAttemptOfARetryAndForTheEndOfASeries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, w := FixedPool(t, 1), NewStopwatch()
		retried := Accepted(t, p, NewStopwatch().Flaky(2), RetryEvery(time.Second))
		series := Granted(TimerPool(t, 1).ScheduleOn(t.Context(), OnlyAfter(time.Second, 5*time.Second), Noop))
		Accepted(t, p, w.Task(), executor.DependsOn(retried))
		Accepted(t, p, w.Flaky(1), executor.DependsOn(series), RetryEvery(time.Second))
		Elapse(time.Minute)
		require.Equal(t, Times(time.Second, 2, 5, 6), w.All())
	})
}

func TestANestedWaitRunsTheDependenciesThatHaveNotStartedAndNoOtherTask(t *testing.T) {
	for _, fan := range []string{"Get", "a group"} {
		t.Run(fan, func(t *testing.T) {
			OnEachExecutor(t, 1, func(t *testing.T, e executor.Executor, _ Owner) {
				var order Recorder[string]
				add := func(name string, deps ...executor.Awaitable) future {
					return Accepted(t, e, Adding(&order, name), executor.DependsOn(deps...))
				}
				RequireSucceeded(t, Accepted(t, e, func(ctx context.Context) error {
					defer order.Add("the wait returned")
					add("unrelated")
					root := add("root")
					left, right := add("side", root), add("side", root)
					if fan == "Get" {
						return Refusal(add("top", left, right).Get(ctx))
					}
					g := executor.NewGroup(ctx, e)
					return errors.Join(g.Go(ctx, Adding(&order, "top"), executor.DependsOn(left, right)), g.Wait())
				}))
				require.Equal(t, []string{"root", "side", "side", "top", "the wait returned", "unrelated"}, order.All())
			})
		})
	}
}

func TestAWaitRunsOnlyTheDependenciesOnAPoolInWhichItIsNested(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		home, away := FixedPool(t, 1), FixedPool(t, 1)
		Accepted(t, away, Taking(time.Minute))
		atHome, abroad := NewStopwatch(), NewStopwatch()
		f := Accepted(t, home, func(ctx context.Context) error {
			var last executor.Awaitable = executor.Resolved(0, nil)
			for range 2 {
				last = Accepted(t, home, atHome.Task(), executor.DependsOn(last))
				last = Accepted(t, away, abroad.Task(), executor.DependsOn(last))
			}
			return Refusal(last.(future).Get(ctx))
		})
		Elapse(time.Minute)
		RequireSucceeded(t, f)
		require.Equal(t, Times(time.Minute, 0, 1), atHome.All())
		require.Equal(t, Times(time.Minute, 1, 1), abroad.All())
	})
}

func TestANestedWaitRunsALaterDependencyWhileAnEarlierOneRunsElsewhere(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 1)
		f := Accepted(t, p, func(ctx context.Context) error {
			own := Accepted(t, p, Noop)
			elsewhere := Accepted(t, FixedPool(t, 1), func(ctx context.Context) error { return Refusal(own.Get(ctx)) })
			synctest.Wait()
			return SubmitAndWait(ctx, p, Noop, executor.DependsOn(elsewhere, own))
		})
		time.Sleep(time.Second)
		RequireSucceeded(t, f)
	})
}

func TestThenPassesOnTheValueOrDropsWithTheError(t *testing.T) {
	OnEachExecutor(t, 1, func(t *testing.T, e executor.Executor, _ Owner) {
		ctx := t.Context()
		first := Granted(executor.Submit(ctx, FixedPool(t, 1), func(context.Context) (int, error) { time.Sleep(time.Second); return 41, nil }))
		var done Recorder[error]
		text := Granted(executor.Then(ctx, e, Granted(executor.Then(ctx, e, first, increment)), func(_ context.Context, n int) (string, error) {
			return strconv.Itoa(n), nil
		}, executor.OnDone(done.Add)))
		require.Equal(t, "42", Granted(text.Get(ctx)))
		require.Equal(t, []error{nil}, done.All())

		n, err := Granted(executor.Then(ctx, e, executor.Resolved(7, ErrTask), increment)).Get(ctx)
		RequireNeverRan(t, err, ErrTask)
		require.Zero(t, n)
	})
}

func TestAResolvedFutureIsDoneFromTheStart(t *testing.T) {
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for _, want := range []error{nil, ErrTask} {
		f := executor.Resolved("cached", want)
		require.Equal(t, executor.TaskDone, f.State())
		require.False(t, f.Cancel())
		<-f.Done()
		v, err := f.Get(ended)
		require.Equal(t, "cached", v)
		require.Equal(t, want, err)
	}
}

func TestOneResolvedFutureServesOneBubbleAfterAnother(t *testing.T) {
	cached := executor.Resolved(1, nil)
	for range 2 {
		synctest.Test(t, func(t *testing.T) {
			<-cached.Done()
			require.Equal(t, 2, Granted(Granted(executor.Then(t.Context(), FixedPool(t, 1), cached, increment)).Get(t.Context())))
		})
	}
}

// chain adds n links of Then to f, taking the executors in turn. The last link notes the depth of the stack on which it ends.
func chain(f *executor.Future[int], n int, depth *int, executors ...executor.Executor) *executor.Future[int] {
	for i := range n - 1 {
		f = Granted(executor.Then(context.Background(), executors[i%len(executors)], f, increment))
	}
	return Granted(executor.Then(context.Background(), executors[0], f, increment, executor.OnDone(func(error) { *depth = stackDepth() })))
}

func roomyPool(t *testing.T, workers int) *executor.Pool {
	return FixedPool(t, workers, executor.WithQueueCap(executor.Unbounded))
}

var chainLinks = flag.Int("chain.links", 100_000, "length of the longest chain of Then")

func TestALongChainFailsWithAShortErrorAndNoDeepStack(t *testing.T) {
	for name, c := range map[string]struct{ links, pools int }{"on one pool": {scaled(*chainLinks), 1}, "across two pools": {10_000, 2}} {
		InBubble(t, name, func(t *testing.T) {
			var pools []executor.Executor
			for range c.pools {
				pools = append(pools, roomyPool(t, 1))
			}
			first := Granted(executor.Submit(t.Context(), pools[0], func(context.Context) (int, error) { time.Sleep(time.Second); return 0, ErrTask }))
			var depth int
			err := Refusal(chain(first, c.links, &depth, pools...).Get(t.Context()))
			RequireNeverRan(t, err, ErrTask)
			require.Less(t, len(err.Error()), 200)
			require.Less(t, depth, 100)
		})
	}
}

func TestANestedWaitRunsALongChainOnAShallowStack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const links = 10_000
		p := roomyPool(t, 1)
		var depth int
		f := Granted(executor.Submit(t.Context(), p, func(ctx context.Context) (int, error) {
			return chain(executor.Resolved(0, nil), links, &depth, p).Get(ctx)
		}))
		require.Equal(t, links, Granted(f.Get(t.Context())))
		require.Less(t, depth, 100)
	})
}

func TestADependencyThatResolvesDuringTheSubmitIsNotMissed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, other := roomyPool(t, 2), roomyPool(t, 2)
		for i := range 2000 {
			outcome := []error{nil, ErrTask}[i%2]
			f := Accepted(t, p, Noop, executor.DependsOn(Accepted(t, other, Failing(outcome)), Accepted(t, p, Noop)))
			if i%5 == 0 && f.Cancel() {
				continue
			}
			require.ErrorIs(t, AwaitErr(f), outcome)
		}
		require.NoError(t, p.Close())
		RequireAllEnded(t, p)
	})
}

func TestResetMovesATimerThatStillWaitsForADependency(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, w := TimerPool(t, 1), NewStopwatch()
		dep, resolve := pending(t)
		f := Granted(s.Schedule(t.Context(), time.Hour, w.Task(), executor.DependsOn(dep)))
		require.True(t, f.Reset(time.Minute))
		require.Equal(t, time.Minute, f.Delay())
		resolve(nil)
		Elapse(2 * time.Hour)
		require.Equal(t, Times(time.Minute, 1), w.All())
	})
}

func TestShutdownDropsATimerThatIsNotYetDueThoughADependencyHoldsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := TimerPool(t, 1)
		dep, resolve := pending(t)
		due := Accepted(t, s, Noop, executor.DependsOn(dep))
		later := Granted(s.Schedule(t.Context(), time.Hour, Forbidden(t), executor.DependsOn(dep)))
		s.Shutdown()
		RequireNeverRan(t, ErrorNow(t, later), executor.ErrShutdown)
		resolve(nil)
		RequireSucceeded(t, due)
		require.Equal(t, executor.StateTerminated, s.State())
	})
}

func TestShutdownNowHandsBackADependencyInALineBeforeItsDependent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 1)
		inner := BulkheadIn(t, BulkheadOn(t, p, 1, 5), 1, 5)
		HoldWorkers(t, inner, 1)
		Accepted(t, p, Noop, executor.Named("dependent"), executor.DependsOn(Accepted(t, inner, Noop, executor.Named("dependency"))))
		var names []string
		for _, task := range p.ShutdownNow() {
			names = append(names, task.Name())
		}
		require.Equal(t, []string{"dependency", "dependent"}, names)
	})
}

func TestAThenThatIsHandedBackRunsOnlyIfItsDependencySucceeded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 1)
		p.Pause()
		var got Recorder[int]
		note := func(_ context.Context, n int) (int, error) { got.Add(n); return n, nil }
		Granted(executor.Then(t.Context(), p, Granted(executor.Then(t.Context(), p, executor.Resolved(7, nil), note)), note))
		tasks := p.ShutdownNow()
		require.NoError(t, tasks[0].Run(t.Context()))
		require.ErrorIs(t, tasks[1].Run(t.Context()), executor.ErrShutdown)
		require.Equal(t, []int{7}, got.All())
	})
}

func TestTheDefaultHandlerLogsATaskWhoseDependencyWasDiscarded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		logged := CaptureSlog(t)
		p, _, release := SaturatedPool(t)
		discarded := Accepted(t, p, Forbidden(t), executor.OnFull(executor.Discard))
		require.NoError(t, p.ExecuteContext(t.Context(), Forbidden(t), executor.DependsOn(discarded)))
		release()
		require.NoError(t, p.Close())
		require.Len(t, logged(), 1)
	})
}

func TestASeriesWithADependencyStartsOnceThatHasResolved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, w := TimerPool(t, 1), NewStopwatch()
		dep := Granted(s.Schedule(t.Context(), 5*time.Second, Noop))
		Granted(s.ScheduleWithFixedDelay(t.Context(), 0, 10*time.Second, w.Task(), executor.DependsOn(dep)))
		Elapse(30 * time.Second)
		require.Equal(t, Times(time.Second, 5, 15, 25), w.All())
	})
}
