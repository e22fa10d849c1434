package held_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	. "github.com/executor/executor/internal/pooltest"
)

type future = *executor.Future[struct{}]

// betweenAttempts gives e a task that has failed once, and waits an hour for each further attempt.
func betweenAttempts(t *testing.T, e executor.Executor, opts ...executor.TaskOption) future {
	t.Helper()
	f := Accepted(t, e, Failing(ErrTask), append(opts, RetryEvery(time.Hour))...)
	synctest.Wait()
	return f
}

func TestRetryAsksAfterEachFailureAndWaitsAsLongAsItIsTold(t *testing.T) {
	OnEachExecutor(t, 2, func(t *testing.T, e executor.Executor, _ Owner) {
		w := NewStopwatch()
		var asked Recorder[string]
		f := Granted(executor.Submit(t.Context(), e, func(ctx context.Context) (int, error) {
			if w.Add(w.Elapsed()); executor.Attempt(ctx) < 4 {
				return -1, fmt.Errorf("failure %d", executor.Attempt(ctx))
			}
			return 42, nil
		}, executor.Retry(func(attempt int, err error) (time.Duration, bool) {
			asked.Add(fmt.Sprint(attempt, ": ", err))
			return time.Duration(attempt) * time.Second, true
		})))
		require.Equal(t, 42, Granted(f.Get(t.Context())))
		require.Equal(t, Times(time.Second, 0, 1, 3, 6), w.All())
		require.Equal(t, []string{"1: failure 1", "2: failure 2", "3: failure 3"}, asked.All())
	})
}

func TestARetriedTaskIsOneTaskAndOnlyItsLastAttemptIsHeardOf(t *testing.T) {
	thrice := executor.Retry(func(attempt int, _ error) (time.Duration, bool) { return time.Second, attempt < 3 })
	task := func(ctx context.Context) error {
		if executor.Attempt(ctx) < 3 {
			return ErrFirst
		}
		return ErrSecond
	}
	var log HandlerLog
	OnEachExecutor(t, 2, func(t *testing.T, e executor.Executor, p Owner) {
		before := len(log.Errs.All())
		var done Recorder[error]
		require.Same(t, ErrSecond, AwaitErr(Accepted(t, e, task, thrice, executor.OnDone(done.Add))))
		require.Equal(t, []error{ErrSecond}, done.All())

		g := executor.NewGroup(t.Context(), e, executor.EachTask(thrice))
		require.NoError(t, g.Go(t.Context(), task))
		require.Same(t, ErrSecond, g.Wait())

		require.NoError(t, e.ExecuteContext(t.Context(), task, thrice))
		require.NoError(t, AwaitErr(Accepted(t, e, NewStopwatch().Flaky(2), thrice)))
		synctest.Wait()
		require.Equal(t, []error{ErrSecond}, log.Errs.All()[before:])
		s := RequireAllEnded(t, p)
		require.Equal(t, []uint64{4, 3, 1}, []uint64{s.Accepted, s.Failed, s.Succeeded})
	}, log.Option())
}

func TestHooksAndTimeoutApplyToEachAttemptAndMaxWaitToTheFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var before Recorder[int]
		var tasks Recorder[executor.Task]
		var outcomes Recorder[executor.Outcome]
		p := FixedPool(t, 1, executor.WithHooks(executor.Hooks{
			BeforeExecute: func(ctx context.Context, _ executor.Task) context.Context {
				before.Add(executor.Attempt(ctx))
				return ctx
			},
			AfterExecute: func(_ context.Context, task executor.Task, o executor.Outcome) { tasks.Add(task); outcomes.Add(o) },
		}))
		f := Accepted(t, p, CauseOfEnd, executor.Timeout(2*time.Second), executor.MaxWait(time.Second),
			executor.Retry(func(attempt int, _ error) (time.Duration, bool) { return time.Minute, attempt < 3 }))
		RequireRanAndFailed(t, AwaitErr(f), context.DeadlineExceeded)
		require.Equal(t, []int{1, 2, 3}, before.All())
		require.Equal(t, slices.Repeat(tasks.All()[:1], 3), tasks.All())
		for _, o := range outcomes.All() {
			require.ErrorIs(t, o.Err, context.DeadlineExceeded)
			require.Equal(t, 2*time.Second, o.Ran)
		}

		p.Pause()
		late := Accepted(t, p, Forbidden(t), executor.MaxWait(time.Second), RetryEvery(0))
		Elapse(time.Second)
		AssertDropped(t, late, executor.ErrFull)
	})
}

func TestEachAttemptHasAContextOfItsOwnWithTheSubmittersValues(t *testing.T) {
	OnEachExecutor(t, 1, func(t *testing.T, e executor.Executor, _ Owner) {
		var earlier context.Context
		require.NoError(t, SubmitAndWait(context.WithValue(t.Context(), ValueKey{}, "kept"), e, func(ctx context.Context) error {
			assert.Equal(t, "kept", ctx.Value(ValueKey{}))
			if assert.NoError(t, ctx.Err()); earlier == nil {
				earlier = ctx
				return ErrTask
			}
			assert.Error(t, earlier.Err())
			return nil
		}, RetryEvery(time.Second)))
	})
}

func TestAttemptCountsFromOneInATaskAndIsZeroElsewhere(t *testing.T) {
	require.Zero(t, executor.Attempt(t.Context()))
	OnEachExecutor(t, 1, func(t *testing.T, e executor.Executor, _ Owner) {
		var seen Recorder[int]
		note := func(ctx context.Context) error { seen.Add(executor.Attempt(ctx)); return nil }
		require.NoError(t, SubmitAndWait(t.Context(), e, note))
		require.NoError(t, SubmitAndWait(t.Context(), e, func(ctx context.Context) error {
			if executor.Attempt(ctx) < 3 {
				return ErrTask
			}
			return errors.Join(note(context.WithValue(ctx, ValueKey{}, 1)), SubmitAndWait(ctx, e, note), note(ctx))
		}, RetryEvery(0)))
		require.Equal(t, []int{1, 3, 1, 3}, seen.All())
	})
}

func TestAPanicAGoexitOrAnEndFromOutsideIsNotRetried(t *testing.T) {
	neverAsked := executor.Retry(func(int, error) (time.Duration, bool) { t.Error("Retry was asked"); return 0, false })
	OnEachExecutor(t, 1, func(t *testing.T, e executor.Executor, p Owner) {
		require.NoError(t, SubmitAndWait(t.Context(), e, Noop, neverAsked))
		AssertPanicked(t, SubmitAndWait(t.Context(), e, func(context.Context) error { panic("boom") }, neverAsked), "boom")
		require.ErrorIs(t, SubmitAndWait(t.Context(), e, func(context.Context) error { runtime.Goexit(); return nil }, neverAsked), executor.ErrGoexit)

		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		for _, end := range []func(future){func(future) { cancel() }, func(f future) { f.Cancel() }, func(future) { p.ShutdownNow() }} {
			if ctx.Err() != nil {
				ctx = t.Context()
			}
			f := Granted(e.Submit(ctx, func(ctx context.Context) error { <-ctx.Done(); return ErrTask }, neverAsked))
			synctest.Wait()
			end(f)
			RequireRanAndFailed(t, ErrorNow(t, f), ErrTask)
		}
	}, new(HandlerLog).Option())
}

func TestAnErrorThatOnlyLooksLikeAPanicOrACancellationIsRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		errs := []error{&executor.PanicError{Value: "a child's"}, executor.ErrGoexit, context.Canceled, executor.ErrShutdown, executor.ErrNotRun, nil}
		require.NoError(t, SubmitAndWait(t.Context(), FixedPool(t, 1), func(ctx context.Context) error { return errs[executor.Attempt(ctx)-1] }, RetryEvery(0)))
	})
}

func TestAPanicOrGoexitInRetrysFunctionIsReportedAndEndsTheTaskWithItsLastError(t *testing.T) {
	for want, exit := range map[error]func(){ErrFirst: func() { panic(ErrFirst) }, executor.ErrGoexit: runtime.Goexit} {
		InBubble(t, want.Error(), func(t *testing.T) {
			var log HandlerLog
			p := FixedPool(t, 1, log.Option())
			key := KeysOn[int](t, p, 1, 1).For(1)
			f := Accepted(t, key, Failing(ErrTask), executor.Retry(func(int, error) (time.Duration, bool) { exit(); return 0, true }))
			require.Same(t, ErrTask, ErrorNow(t, f))
			require.Len(t, log.Errs.All(), 1)
			require.ErrorIs(t, log.Errs.All()[0], want)
			RequireSucceeded(t, Accepted(t, key, Noop))
			require.EqualValues(t, 1, RequireAllEnded(t, p).Failed)
		})
	}
}

func TestRetrysFunctionMayCallThePoolAndEvenEndItsTask(t *testing.T) {
	for _, reason := range []error{context.Canceled, executor.ErrShutdown} {
		t.Run(reason.Error(), func(t *testing.T) {
			OnEachExecutor(t, 1, func(t *testing.T, e executor.Executor, p Owner) {
				p.Pause()
				var f future
				f = Accepted(t, e, Failing(ErrTask), executor.Retry(func(int, error) (time.Duration, bool) {
					if p.Stats(); errors.Is(reason, executor.ErrShutdown) {
						p.ShutdownNow()
					} else {
						assert.False(t, f.Cancel())
					}
					return time.Hour, true
				}))
				p.Resume()
				RequireRanAndFailed(t, ErrorNow(t, f), ErrTask)
			})
		})
	}
}

func TestANegativeDelayIsNoneAndTheLargestNeverEnds(t *testing.T) {
	OnEachExecutor(t, 2, func(t *testing.T, e executor.Executor, _ Owner) {
		w := NewStopwatch()
		time.Sleep(time.Second)
		stuck := Accepted(t, e, w.Flaky(1), RetryEvery(LongestDelay))
		RequireSucceeded(t, Accepted(t, e, w.Flaky(2), RetryEvery(-time.Hour)))
		Elapse(100_000 * time.Hour)
		require.Equal(t, Times(time.Second, 1, 1, 1, 1), w.All())
		require.Equal(t, executor.TaskRunning, stuck.State())
	})
}

func TestATaskBetweenAttemptsIsQueuedHoldsNoWorkerAndIsPassed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := BuildPool(t, executor.NewSingle)
		f := betweenAttempts(t, p)
		require.Equal(t, executor.TaskRunning, f.State())
		s := p.Stats()
		require.Equal(t, []int{1, 0}, []int{s.Queued, s.Active})
		require.Zero(t, s.Failed)
		RequireSucceeded(t, Accepted(t, p, Noop))

		idle := GoCall(func() error { return p.AwaitIdle(t.Context()) })
		require.Empty(t, idle)
		f.Cancel()
		require.NoError(t, ResultNow(t, idle))
	})
}

func TestATaskThatIsGivenUpBetweenAttemptsFailsAtOnceWithItsLastErrorAndTheReason(t *testing.T) {
	for name, c := range map[string]struct {
		end    func(*testing.T, future, context.CancelFunc, Owner)
		reason error
	}{
		"Cancel":      {func(t *testing.T, f future, _ context.CancelFunc, _ Owner) { require.False(t, f.Cancel()) }, context.Canceled},
		"its context": {func(_ *testing.T, _ future, cancel context.CancelFunc, _ Owner) { cancel() }, context.Canceled},
		"ShutdownNow": {func(t *testing.T, _ future, _ context.CancelFunc, p Owner) { require.Len(t, p.ShutdownNow(), 1) }, executor.ErrShutdown},
	} {
		for when, wait := range map[string]time.Duration{"during the delay": time.Second, "when it is due": time.Hour} {
			t.Run(name+" "+when, func(t *testing.T) {
				OnEachExecutor(t, 1, func(t *testing.T, e executor.Executor, p Owner) {
					ctx, cancel := context.WithCancel(t.Context())
					defer cancel()
					var done Recorder[error]
					f := Granted(e.Submit(ctx, Failing(ErrTask), RetryEvery(time.Minute), executor.OnDone(done.Add)))
					synctest.Wait()
					p.Pause()
					Elapse(wait)
					require.Equal(t, executor.TaskRunning, f.State())
					c.end(t, f, cancel, p)
					RequireRanAndFailed(t, ErrorNow(t, f), ErrTask, c.reason)
					require.Equal(t, executor.TaskDone, f.State())
					require.Equal(t, []error{AwaitErr(f)}, done.All())
					require.EqualValues(t, 1, RequireAllEnded(t, p).Failed)
				}, executor.WithHooks(executor.Hooks{Dropped: func(executor.Task, error) { t.Error("a task that started was dropped") }}))
			})
		}
	}
}

func TestTheErrorHandlerHearsOfATaskThatEndsBetweenAttemptsUnlessItIsHandedBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log HandlerLog
		p, w := FixedPool(t, 1, log.Option()), NewStopwatch()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		require.NoError(t, p.ExecuteContext(ctx, Failing(ErrTask), RetryEvery(time.Hour)))
		require.NoError(t, p.ExecuteContext(ctx, w.Flaky(1), RetryEvery(time.Hour), executor.Detached()))
		Elapse(time.Minute)
		handedBack := p.ShutdownNow()
		require.Len(t, handedBack, 1)
		require.Len(t, log.Errs.All(), 1)
		RequireRanAndFailed(t, log.Errs.All()[0], ErrTask, context.DeadlineExceeded)
		_ = handedBack[0].Run(t.Context())
		require.Equal(t, Times(time.Minute, 0, 1), w.All(), "Run runs the body once")
	})
}

func TestARetriedTaskKeepsItsSlotInALineOfOneWhileItsWorkerServesOtherKeys(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k := KeysOn[string](t, FixedPool(t, 1), 1, 5)
		flaky, next := NewStopwatch(), NewStopwatch()
		Accepted(t, k.For("dead"), flaky.Flaky(2), RetryEvery(time.Second))
		last := Accepted(t, k.For("dead"), next.Task())
		RequireSucceeded(t, Accepted(t, k.For("healthy"), Noop))
		require.Equal(t, executor.KeyStats{Running: 1, Waiting: 1}, k.Stats())
		require.NoError(t, AwaitErr(last))
		require.Equal(t, Times(time.Second, 0, 1, 2), flaky.All())
		require.Equal(t, Times(time.Second, 2), next.All())
	})
}

func TestARetriedTaskGivesBackASlotOfAWiderLineAndRejoinsItAtItsHead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := BulkheadOn(t, FixedPool(t, 4), 2, 2)
		HoldWorkers(t, l, 1)
		flaky, others := NewStopwatch(), NewStopwatch()
		Accepted(t, l, flaky.Flaky(1), RetryEvery(time.Second))
		synctest.Wait()
		require.Equal(t, 1, l.Stats().Running)
		for range 3 { // they fill the line, which does not keep the retry out
			Accepted(t, l, others.Task(time.Minute, time.Minute), executor.OnFull(executor.Abort))
		}
		Elapse(time.Hour)
		require.Equal(t, Times(time.Minute, 0, 1), flaky.All())
		require.Equal(t, Times(time.Minute, 0, 1, 2), others.All())
	})
}

func TestANestedWaitRunsEachAttemptWhenItIsDue(t *testing.T) {
	OnEachExecutor(t, 1, func(t *testing.T, e executor.Executor, _ Owner) {
		single, batch := NewStopwatch(), NewStopwatch()
		f := Accepted(t, e, func(ctx context.Context) error {
			return errors.Join(SubmitAndWait(ctx, e, single.Flaky(2), RetryEvery(time.Second)),
				Refusal(executor.InvokeAll(ctx, e, IntTasks{Valued(batch.Flaky(2))}, executor.EachTask(RetryEvery(time.Second)))))
		})
		Elapse(4 * time.Second)
		RequireSucceeded(t, f)
		require.Equal(t, Times(time.Second, 0, 1, 2), single.All())
		require.Equal(t, Times(time.Second, 2, 3, 4), batch.All())
	})
}

func TestANestedWaitMayGiveUpBetweenAttemptsAndTheTaskGoesOn(t *testing.T) {
	OnEachExecutor(t, 1, func(t *testing.T, e executor.Executor, _ Owner) {
		w := NewStopwatch()
		var child future
		parent := Accepted(t, e, func(ctx context.Context) error {
			child = Accepted(t, e, w.Flaky(3), RetryEvery(2*time.Second))
			ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
			defer cancel()
			return Refusal(child.Get(ctx))
		})
		require.ErrorIs(t, AwaitErr(parent), context.DeadlineExceeded)
		require.Equal(t, 3*time.Second, w.Elapsed())
		require.NoError(t, AwaitErr(child))
		require.Equal(t, Times(time.Second, 0, 2, 4, 6), w.All())
	})
}

func TestCloseWaitsForEveryAttemptThoughTheWorkersRetireInBetween(t *testing.T) {
	for name, construct := range map[string]func(...executor.Option) (*executor.Pool, error){"fixed": executor.New, "cached": executor.NewCached} {
		InBubble(t, name, func(t *testing.T) {
			p, w := BuildPool(t, construct), NewStopwatch()
			f := Accepted(t, p, w.Flaky(3), RetryEvery(time.Hour))
			Elapse(90 * time.Minute)
			require.NoError(t, p.Close())
			RequireSucceeded(t, f)
			require.Equal(t, Times(time.Hour, 0, 1, 2, 3), w.All())
		})
	}
}

func TestStopEndsATaskThatIsBetweenAttemptsAtItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 1)
		f := betweenAttempts(t, p)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		require.ErrorIs(t, p.Stop(ctx), context.DeadlineExceeded)
		RequireRanAndFailed(t, ErrorNow(t, f), ErrTask, executor.ErrShutdown)
		require.Equal(t, executor.StateTerminated, p.State())
	})
}

func TestWithDelayedAfterShutdownSaysWhetherAScheduledPoolWaitsForTheNextAttempt(t *testing.T) {
	for _, waits := range []bool{false, true} {
		InBubble(t, fmt.Sprint(waits), func(t *testing.T) {
			s, w := TimerPool(t, 2, executor.WithDelayedAfterShutdown(waits)), NewStopwatch()
			between := Granted(s.Schedule(t.Context(), time.Second, w.Flaky(1), RetryEvery(time.Hour)))
			running := Granted(s.Schedule(t.Context(), 0, func(ctx context.Context) error {
				time.Sleep(2 * time.Second)
				return w.Flaky(1)(ctx)
			}, RetryEvery(time.Hour)))
			Elapse(time.Second)
			require.Equal(t, time.Hour, between.Delay())
			require.NoError(t, s.Close())
			for _, f := range []SeriesFuture{between, running} {
				if err := ErrorNow(t, f); waits {
					require.NoError(t, err)
				} else {
					RequireRanAndFailed(t, err, ErrTask, executor.ErrShutdown)
					require.Equal(t, 2*time.Second, w.Elapsed())
				}
			}
		})
	}
}

func TestAPausedPoolStartsNoAttempt(t *testing.T) {
	OnEachExecutor(t, 1, func(t *testing.T, e executor.Executor, p Owner) {
		w := NewStopwatch()
		f := Accepted(t, e, w.Flaky(1), RetryEvery(time.Second))
		synctest.Wait()
		p.Pause()
		Elapse(time.Minute)
		p.Resume()
		RequireSucceeded(t, f)
		require.Equal(t, Times(time.Minute, 0, 1), w.All())
	})
}

func TestAGroupsFailureEndsItsTasksThatAreBetweenAttempts(t *testing.T) {
	OnEachExecutor(t, 2, func(t *testing.T, e executor.Executor, p Owner) {
		g := executor.NewGroup(t.Context(), e)
		require.NoError(t, g.Go(t.Context(), Failing(ErrTask), RetryEvery(time.Hour)))
		synctest.Wait()
		require.NoError(t, g.Go(t.Context(), Failing(ErrFirst)))
		require.Same(t, ErrFirst, ResultNow(t, GoCall(g.Wait)))
		require.EqualValues(t, 2, RequireAllEnded(t, p).Failed)
	})
}

func TestMapKeepsItsOrderThroughRetries(t *testing.T) {
	OnTinyExecutors(t, 2, func(t *testing.T, e executor.Executor, _ Owner) {
		values, errs := Gather(executor.Map(t.Context(), e, Below(50), func(ctx context.Context, i int) (int, error) {
			if executor.Attempt(ctx) <= i%3 {
				return -1, ErrTask
			}
			return i, nil
		}, executor.EachTask(RetryEvery(time.Second))))
		require.Empty(t, errs)
		require.Equal(t, slices.Collect(Below(50)), values)
	})
}

func TestResetMovesTheNextAttemptOfATimer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, w := TimerPool(t, 1), NewStopwatch()
		f := Granted(s.Schedule(t.Context(), 0, w.Flaky(3), RetryEvery(time.Minute), executor.MaxWait(time.Second)))
		synctest.Wait()
		require.True(t, f.Reset(5*time.Second))
		Elapse(5 * time.Second)
		require.True(t, f.Reset(2*time.Minute))
		Elapse(2 * time.Minute)
		s.Pause()
		Elapse(time.Minute) // the attempt is due, and waits for a worker
		require.True(t, f.Reset(15*time.Second))
		Elapse(5 * time.Second)
		s.Resume()
		require.NoError(t, Refusal(f.Get(t.Context())))
		require.Equal(t, Times(time.Second, 0, 5, 125, 200), w.All())
	})
}

func TestRetriesWithNoDelayDoNotStarveOtherTasks(t *testing.T) {
	for name, build := range map[string]func(*testing.T) executor.Executor{
		"single":    func(t *testing.T) executor.Executor { return BuildPool(t, executor.NewSingle) },
		"wide line": func(t *testing.T) executor.Executor { return BulkheadOn(t, FixedPool(t, 1), 2, 5) },
		"scheduled": func(t *testing.T) executor.Executor { return TimerPool(t, 1) },
	} {
		InBubble(t, name, func(t *testing.T) {
			e := build(t)
			Accepted(t, e, func(ctx context.Context) error { return errors.Join(Taking(time.Second)(ctx), ErrTask) }, RetryEvery(0))
			other := Accepted(t, e, Noop)
			Elapse(time.Second)
			RequireSucceeded(t, other)
		})
	}
}

func TestAQueuedTaskWithRetryLeavesWhenItsContextEndsThoughNoWorkerIsFree(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 1)
		HoldWorkers(t, p, 1)
		ctx, cancel := context.WithCancel(t.Context())
		f := Granted(p.Submit(ctx, Forbidden(t), RetryEvery(time.Second)))
		cancel()
		RequireNeverRan(t, ErrorNow(t, f), context.Canceled)
	})
}
