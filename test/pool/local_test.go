package pool_test

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	. "github.com/executor/executor/internal/pooltest"
)

// connections numbers the values of a WorkerLocal from 1, and notes those that are closed.
type connections struct {
	*executor.WorkerLocal[int]
	opened atomic.Int32
	closed Recorder[int]
	used   Recorder[int]
}

func newConnections() *connections {
	c := new(connections)
	c.WorkerLocal = executor.NewWorkerLocal(func(context.Context) (int, error) { return int(c.opened.Add(1)), nil }, c.closed.Add)
	return c
}

// use is a task that notes the value that it gets.
func (c *connections) use(ctx context.Context) error {
	v, err := c.Get(ctx)
	c.used.Add(v)
	return err
}

func TestEachWorkerOpensItsValueAtFirstUseAndClosesItBeforeTermination(t *testing.T) {
	OnEachExecutor(t, 3, func(t *testing.T, e executor.Executor, p Owner) {
		c := newConnections()
		RequireSucceeded(t, Accepted(t, e, Noop))
		require.Zero(t, c.opened.Load())
		var inUse [4]atomic.Bool
		for range 30 {
			Accepted(t, e, func(ctx context.Context) error {
				v := Granted(c.Get(ctx))
				assert.Equal(t, v, Granted(c.Get(context.WithValue(ctx, ValueKey{}, 1))))
				assert.False(t, inUse[v].Swap(true), "two tasks share a value")
				defer inUse[v].Store(false)
				return Taking(time.Second)(ctx)
			})
		}
		Elapse(10 * time.Second)
		require.Empty(t, c.closed.All())
		require.NoError(t, p.Close())
		require.ElementsMatch(t, []int{1, 2, 3}, c.closed.All())
	})
}

func TestTerminationWaitsForASlowCloseThatMayCallThePool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, w := FixedPool(t, 1), NewStopwatch()
		local := executor.NewWorkerLocal(func(context.Context) (executor.Stats, error) { return p.Stats(), nil },
			func(executor.Stats) { p.Stats(); time.Sleep(time.Minute) })
		RequireSucceeded(t, Accepted(t, p, func(ctx context.Context) error { return Refusal(local.Get(ctx)) }))
		require.NoError(t, p.Close())
		require.Equal(t, time.Minute, w.Elapsed())
	})
}

func TestAWorkerThatRetiresClosesEachOfItsValues(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, a, b := BuildPool(t, executor.NewCached), newConnections(), newConnections()
		for range 2 {
			RequireSucceeded(t, Accepted(t, p, func(ctx context.Context) error { return errors.Join(a.use(ctx), b.use(ctx)) }))
			Elapse(2 * time.Minute)
		}
		require.Equal(t, []int{1, 2}, a.closed.All())
		require.Equal(t, []int{1, 2}, b.closed.All())
	})
}

func TestAFailedOpenIsGetsErrorAndIsTriedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, opens := FixedPool(t, 1, new(HandlerLog).Option()), 0
		var closed Recorder[int]
		local := executor.NewWorkerLocal(func(ctx context.Context) (int, error) {
			assert.Equal(t, "the task's", ctx.Value(ValueKey{}))
			switch opens++; opens {
			case 1:
				return -1, ErrTask
			case 2:
				panic("boom")
			}
			return opens, nil
		}, closed.Add)
		get := func() error {
			return SubmitAndWait(context.WithValue(t.Context(), ValueKey{}, "the task's"), p, func(ctx context.Context) error { return Refusal(local.Get(ctx)) })
		}
		require.ErrorIs(t, get(), ErrTask)
		AssertPanicked(t, get(), "boom")
		require.NoError(t, errors.Join(get(), get(), p.Close()))
		require.Equal(t, []int{3}, closed.All())
	})
}

func TestATaskOnACallerOrALentWorkerGetsAValueOfItsOwnThatIsClosedWhenItEnds(t *testing.T) {
	InBubble(t, "lent", func(t *testing.T) {
		p, c := FixedPool(t, 1), newConnections()
		RequireSucceeded(t, Accepted(t, p, func(ctx context.Context) error {
			return errors.Join(c.use(ctx), SubmitAndWait(ctx, p, c.use), SubmitAndWait(ctx, p, c.use), c.use(ctx))
		}))
		require.Equal(t, []int{1, 2, 3, 1}, c.used.All())
		require.Equal(t, []int{2, 3}, c.closed.All())
	})
	InBubble(t, "caller", func(t *testing.T) {
		p, _, _ := SaturatedPool(t, executor.WithRejectPolicy(executor.CallerRuns))
		c := newConnections()
		RequireSucceeded(t, Accepted(t, p, c.use), Accepted(t, p, c.use))
		require.Equal(t, []int{1, 2}, c.used.All())
		require.Equal(t, []int{1, 2}, c.closed.All())
	})
}

func TestAWorkersValueIsClosedAfterATaskThatUsedItPanicked(t *testing.T) {
	for name, exit := range map[string]func(){"panic": func() { panic("boom") }, "Goexit": runtime.Goexit} {
		InBubble(t, name, func(t *testing.T) {
			p, c, bystander := FixedPool(t, 1, new(HandlerLog).Option()), newConnections(), newConnections()
			Accepted(t, p, bystander.use)
			Accepted(t, p, func(ctx context.Context) error { return errors.Join(c.use(ctx), ErrTask) })
			Accepted(t, p, func(ctx context.Context) error { defer exit(); return c.use(ctx) })
			RequireSucceeded(t, Accepted(t, p, c.use))
			require.Equal(t, []int{1, 1, 2}, c.used.All())
			require.Equal(t, []int{1}, c.closed.All())
			if name == "panic" {
				require.Empty(t, bystander.closed.All())
			}
			require.NoError(t, p.Close())
			require.Equal(t, []int{1}, bystander.closed.All())
		})
	}
}

func TestAPanicOrGoexitInCloseIsReportedAndTheOtherValuesAreClosed(t *testing.T) {
	for want, exit := range map[error]func(){ErrFirst: func() { panic(ErrFirst) }, executor.ErrGoexit: runtime.Goexit} {
		InBubble(t, want.Error(), func(t *testing.T) {
			var log HandlerLog
			p, before, after := FixedPool(t, 1, log.Option()), newConnections(), newConnections()
			faulty := executor.NewWorkerLocal(Valued(Noop), func(int) { exit() })
			RequireSucceeded(t, Accepted(t, p, func(ctx context.Context) error {
				return errors.Join(before.use(ctx), Refusal(faulty.Get(ctx)), after.use(ctx))
			}))
			require.NoError(t, ResultNow(t, GoCall(p.Close)))
			require.Len(t, log.Errs.All(), 1)
			require.ErrorIs(t, log.Errs.All()[0], want)
			require.Equal(t, []int{1, 1}, append(before.closed.All(), after.closed.All()...))
		})
	}
}

func TestGoroutinesOfOneTaskGetOneValueAndNoneIsLeftOpen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, c := FixedPool(t, 1), newConnections()
		c.WorkerLocal = executor.NewWorkerLocal(func(context.Context) (int, error) { time.Sleep(time.Second); return int(c.opened.Add(1)), nil }, c.closed.Add)
		require.NoError(t, SubmitAndWait(t.Context(), p, func(ctx context.Context) error {
			var beside sync.WaitGroup
			for range 5 {
				beside.Go(func() { assert.NoError(t, c.use(ctx)) })
			}
			beside.Wait()
			return nil
		}))
		require.NoError(t, p.Close())
		require.Len(t, slices.Compact(c.used.All()), 1)
		require.Len(t, c.closed.All(), int(c.opened.Load()))
	})
}

func TestAValueWhoseOpenOutlastsItsTaskAndWorkerIsClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 1)
		var closed Recorder[int]
		local := executor.NewWorkerLocal(Valued(Sleeping(time.Minute)), closed.Add)
		require.NoError(t, SubmitAndWait(t.Context(), p, func(ctx context.Context) error {
			go func() { _, _ = local.Get(ctx) }()
			return Taking(time.Second)(ctx)
		}))
		require.NoError(t, p.Close())
		Elapse(time.Minute)
		require.Len(t, closed.All(), 1)
	})
}

func TestOpenMayUseAnotherWorkerLocalAndCloseMayBeNil(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, c := FixedPool(t, 1), newConnections()
		statement := executor.NewWorkerLocal(c.Get, nil)
		require.Equal(t, 1, Granted(Granted(executor.Submit(t.Context(), p, statement.Get)).Get(t.Context())))
		require.NoError(t, p.Close())
		require.Equal(t, []int{1}, c.closed.All())
	})
}

func TestGetWithAnythingButARunningTasksContextIsErrInvalid(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, c := FixedPool(t, 1), newConnections()
		var finished context.Context
		RequireSucceeded(t, Accepted(t, p, func(ctx context.Context) error {
			finished = ctx
			AssertInvalid(t, Refusal(executor.NewWorkerLocal[int](nil, nil).Get(ctx)), "")
			AssertInvalid(t, Refusal(new(executor.WorkerLocal[int]).Get(ctx)), "")
			return c.use(ctx)
		}))
		HoldWorkers(t, p, 1)
		for _, ctx := range []context.Context{nil, t.Context(), p.Context(), finished, context.WithoutCancel(finished)} {
			AssertInvalid(t, Refusal(c.Get(ctx)), "")
		}
		require.EqualValues(t, 1, c.opened.Load())
	})
}

func TestAGetThatWaitsForAnotherGoroutinesOpenEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		local := executor.NewWorkerLocal(Valued(Sleeping(time.Minute)), nil)
		require.NoError(t, SubmitAndWait(t.Context(), FixedPool(t, 1), func(ctx context.Context) error {
			opening := GoCall(func() error { return Refusal(local.Get(ctx)) })
			impatient, cancel := context.WithTimeout(ctx, time.Second)
			defer cancel()
			assert.ErrorIs(t, Refusal(local.Get(impatient)), context.DeadlineExceeded)
			return <-opening
		}))
	})
}

func TestEachAttemptOfATaskUsesTheValueOfItsWorker(t *testing.T) {
	OnEachExecutor(t, 1, func(t *testing.T, e executor.Executor, p Owner) {
		c := newConnections()
		require.NoError(t, SubmitAndWait(t.Context(), e, func(ctx context.Context) error {
			return errors.Join(c.use(ctx), NewStopwatch().Flaky(2)(ctx))
		}, RetryEvery(time.Second)))
		require.NoError(t, p.Close())
		require.Equal(t, []int{1, 1, 1}, c.used.All())
		require.Equal(t, []int{1}, c.closed.All())
	})
}
