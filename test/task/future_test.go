package task_test

import (
	"context"
	"errors"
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

func TestGetReturnsWhatTheTaskReturnedToEveryCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, err := executor.Submit(t.Context(), FixedPool(t, 1), func(context.Context) (string, error) {
			time.Sleep(time.Second)
			return "partial", ErrTask
		})
		require.NoError(t, err)
		get := func() {
			v, err := f.Get(t.Context())
			assert.Equal(t, "partial", v)
			assert.Equal(t, ErrTask, err)
		}
		var callers sync.WaitGroup
		for range 5 {
			callers.Go(get)
		}
		callers.Wait()
		get()
	})
}

func TestAReadyResultWinsOverAnEndedContext(t *testing.T) {
	f := Accepted(t, FixedPool(t, 1), Noop)
	<-f.Done()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for range 100 {
		_, err := f.Get(ctx)
		require.NoError(t, err)
	}
}

func TestGivingUpOnGetLeavesTheTaskAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 1)
		slow := func(ctx context.Context) error {
			time.Sleep(time.Minute)
			return ctx.Err()
		}
		futures := []*executor.Future[struct{}]{Accepted(t, p, slow), Accepted(t, p, slow)} // running, queued
		for _, f := range futures {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			_, err := f.Get(ctx)
			cancel()
			assert.Equal(t, context.DeadlineExceeded, err)
		}
		for _, f := range futures {
			assert.NoError(t, AwaitErr(f))
		}
	})
}

func TestAWaitThatEndsAsTheResultArrivesDisturbsNoLaterWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 1)
		for range 300 {
			ctx, cancel := context.WithCancel(t.Context())
			f := Accepted(t, p, func(context.Context) error { time.Sleep(time.Nanosecond); cancel(); return nil })
			_, _ = f.Get(ctx)
			require.NoError(t, p.Execute(func() { time.Sleep(time.Nanosecond) }))
			require.NoError(t, p.AwaitIdle(t.Context()))
			require.Zero(t, p.Stats().Active)
		}
	})
}

func TestStateAndDoneFollowTheTask(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 1)
		release := HoldWorkers(t, p, 1)
		f := Accepted(t, p, func(context.Context) error { time.Sleep(time.Second); return nil })
		first, second := f.Done(), f.Done()
		check := func(want executor.TaskState) {
			synctest.Wait()
			assert.Equal(t, want, f.State())
			for _, done := range []<-chan struct{}{first, second, f.Done()} {
				select {
				case <-done:
					assert.Equal(t, executor.TaskDone, want, "Done is closed")
				default:
					assert.NotEqual(t, executor.TaskDone, want, "Done is open")
				}
			}
		}
		check(executor.TaskQueued)
		release()
		check(executor.TaskRunning)
		time.Sleep(time.Second)
		check(executor.TaskDone)
		assert.False(t, f.Cancel())
		check(executor.TaskDone)
		assert.NoError(t, AwaitErr(f))
	})
}

func TestCancelReportsTrueOnlyToTheCallThatKeptTheTaskFromStarting(t *testing.T) {
	p := FixedPool(t, 2)
	for range 1000 {
		var ran atomic.Bool
		f := Accepted(t, p, func(context.Context) error { ran.Store(true); return nil })
		rival := make(chan bool)
		go func() { rival <- f.Cancel() }()
		mine, theirs := f.Cancel(), <-rival
		err := AwaitErr(f)
		require.False(t, mine && theirs)
		require.Equal(t, mine || theirs, !ran.Load())
		require.Equal(t, mine || theirs, errors.Is(err, executor.ErrNotRun))
	}
}

func TestACancelledTasksFutureResolvesOnlyAfterItsBodyReturns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, err := executor.Submit(t.Context(), FixedPool(t, 1), func(ctx context.Context) (int, error) {
			<-ctx.Done()
			time.Sleep(time.Hour)
			return 7, nil
		})
		require.NoError(t, err)
		synctest.Wait()
		assert.False(t, f.Cancel())
		time.Sleep(time.Hour - 1)
		assert.Equal(t, executor.TaskRunning, f.State())
		v, err := f.Get(t.Context())
		assert.NoError(t, err)
		assert.Equal(t, 7, v)
	})
}

func TestATaskCarriesItsOptionsAndIsEqualFromPushToTheLastHook(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var seen Recorder[executor.Task]
		handler := func(task executor.Task, _ error) { seen.Add(task) }
		p := FixedPool(t, 1, executor.WithErrorHandler(handler),
			executor.WithQueue(executor.NewCustomQueue(1, &FaultyOrder{OnPush: seen.Add})),
			executor.WithHooks(executor.Hooks{
				BeforeExecute: func(ctx context.Context, task executor.Task) context.Context { seen.Add(task); return ctx },
				AfterExecute:  func(_ context.Context, task executor.Task, _ executor.Outcome) { seen.Add(task) },
			}))
		p.Prestart()
		require.NoError(t, p.ExecuteContext(t.Context(), func(context.Context) error { return ErrTask },
			executor.Named("resize"), executor.Tag([]int{1}), executor.Priority(-3)))
		require.NoError(t, p.AwaitIdle(t.Context()))
		require.NoError(t, p.Execute(func() { panic("boom") }))
		require.NoError(t, p.Close())

		tasks := seen.All()
		require.Len(t, tasks, 8)
		named, bare := tasks[0], tasks[4]
		assert.True(t, slices.Equal([]executor.Task{named, bare}, slices.Compact(tasks)))
		assert.Equal(t, []any{"resize", []int{1}, -3, t.Context()}, []any{named.Name(), named.Tag(), named.Priority(), named.Context()})
		assert.Equal(t, []any{"", nil, 0, context.Background()}, []any{bare.Name(), bare.Tag(), bare.Priority(), bare.Context()})
		assert.ErrorIs(t, named.Run(t.Context()), executor.ErrInvalid, "it was not handed back")
	})
}

func TestTheZeroTaskIsSafe(t *testing.T) {
	var task executor.Task
	assert.Empty(t, task.Name())
	assert.Nil(t, task.Tag())
	assert.Zero(t, task.Priority())
	assert.Equal(t, context.Background(), task.Context())
	assert.ErrorIs(t, task.Run(t.Context()), executor.ErrInvalid)
}
