package executorriver_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	executorriver "github.com/executor/executor/contrib/river"
)

var row = &rivertype.JobRow{Kind: "mail", Priority: 1}

// pull works a job on a goroutine of its own, as River does, and lets it get as far as it can.
func pull(ctx context.Context, m rivertype.WorkerMiddleware, job *rivertype.JobRow, work func(context.Context) error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- m.Work(ctx, job, work) }()
	synctest.Wait()
	return result
}

func requireSnoozed(t *testing.T, err error) {
	t.Helper()
	var snooze *river.JobSnoozeError
	require.ErrorAs(t, err, &snooze)
	require.Equal(t, 250*time.Millisecond, snooze.Duration)
}

func TestAPulledJobIsATaskWithItsKindItsRowAndItsContext(t *testing.T) {
	type key struct{}
	var task executor.Task
	p := newPool(t, executor.WithHooks(executor.Hooks{
		AfterExecute: func(_ context.Context, t executor.Task, _ executor.Outcome) { task = t },
	}))
	var value any
	require.NoError(t, executorriver.Middleware(p).Work(context.WithValue(t.Context(), key{}, 7), row, func(ctx context.Context) error {
		value = ctx.Value(key{})
		return nil
	}))
	assert.Equal(t, 7, value)
	assert.Equal(t, "mail", task.Name())
	assert.Same(t, row, task.Tag())
}

func TestRiversPriorityOneRunsFirstAndEqualsALocalTasksDefault(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, executor.WithQueue(executor.NewPriorityQueue(10)))
		release := occupy(t, p)
		var order []string
		require.NoError(t, p.Execute(func() { order = append(order, "before") }))
		for _, priority := range []int{4, 2, 1, 3} {
			pull(t.Context(), executorriver.Middleware(p), &rivertype.JobRow{Priority: priority}, func(context.Context) error {
				order = append(order, fmt.Sprint(priority))
				return nil
			})
		}
		require.NoError(t, p.Execute(func() { order = append(order, "after") }))
		release()
		require.NoError(t, p.Close())
		assert.Equal(t, []string{"before", "1", "after", "2", "3", "4"}, order)
	})
}

func TestAJobsErrorIsReturnedAsItIsEvenIfItLooksLikeThePools(t *testing.T) {
	m := executorriver.Middleware(newPool(t))
	for _, want := range []error{
		errors.New("failed"), context.Canceled, executor.ErrFull, executor.ErrShutdown, executor.ErrNotRun,
		&executor.PanicError{Value: "of another task"}, river.JobCancel(nil), river.JobSnooze(time.Hour),
	} {
		got := m.Work(t.Context(), row, func(context.Context) error { return want })
		assert.True(t, got == want, "got %v, want %v", got, want) //nolint:errorlint // the very same error
	}
}

func TestAFullPoolSnoozesAJobAtOnceWhateverItsPolicy(t *testing.T) {
	for _, policy := range policies {
		bubble(t, policy.String(), func(t *testing.T) {
			p := newPool(t, executor.WithQueueCap(1), executor.WithRejectPolicy(policy))
			occupy(t, p)
			local, err := p.Submit(t.Context(), untilCancelled)
			require.NoError(t, err)
			requireSnoozed(t, executorriver.Middleware(p).Work(t.Context(), row, mustNotRun(t)))
			assert.Equal(t, executor.TaskQueued, local.State())
		})
	}
}

func TestAFullBulkheadSnoozesAJob(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, err := executor.NewLimited(newPool(t, executor.WithWorkers(4, 4)), executor.Limits{Running: 1})
		require.NoError(t, err)
		occupy(t, l)
		requireSnoozed(t, executorriver.Middleware(l).Work(t.Context(), row, mustNotRun(t)))
	})
}

func TestAPoolThatIsShutDownSnoozesAJob(t *testing.T) {
	p := newPool(t)
	p.Shutdown()
	requireSnoozed(t, executorriver.Middleware(p).Work(t.Context(), row, mustNotRun(t)))
}

func TestAPausedPoolSnoozesAJobUntilItIsResumed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		scheduled, err := executor.NewScheduled(1)
		require.NoError(t, err)
		defer scheduled.Close()
		for _, p := range []interface {
			executor.Executor
			Pause()
			Resume()
		}{newPool(t), scheduled} {
			m := executorriver.Middleware(p)
			p.Pause()
			result := pull(t.Context(), m, row, mustNotRun(t))
			require.Len(t, result, 1)
			requireSnoozed(t, <-result)
			p.Resume()
			assert.NoError(t, m.Work(t.Context(), row, func(context.Context) error { return nil }))
		}
	})
}

func TestOnFullBlockMakesAJobWaitForRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, executor.WithQueueCap(0))
		release := occupy(t, p)
		result := pull(t.Context(), executorriver.Middleware(p, executor.OnFull(executor.Block)), row, func(context.Context) error { return nil })
		require.Empty(t, result)
		release()
		require.NoError(t, <-result)
	})
}

func TestAQueuedJobThatIsDroppedIsSnoozed(t *testing.T) {
	for name, drop := range map[string]func(p *executor.Pool, cancel func()){
		"its context ends": func(_ *executor.Pool, cancel func()) { cancel() },
		"MaxWait passes":   func(*executor.Pool, func()) { time.Sleep(time.Minute) },
		"ShutdownNow":      func(p *executor.Pool, _ func()) { p.ShutdownNow() },
		"DiscardOldest":    func(p *executor.Pool, _ func()) { _ = p.Execute(func() {}) },
	} {
		bubble(t, name, func(t *testing.T) {
			p := newPool(t, executor.WithQueueCap(1), executor.WithRejectPolicy(executor.DiscardOldest))
			occupy(t, p)
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			result := pull(ctx, executorriver.Middleware(p, executor.MaxWait(time.Minute)), row, mustNotRun(t))
			require.Empty(t, result)
			drop(p, cancel)
			synctest.Wait()
			require.Len(t, result, 1)
			requireSnoozed(t, <-result)
		})
	}
}

func TestTheMiddlewareOutlastsARunningJobWhoseContextHasEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		result := pull(ctx, executorriver.Middleware(newPool(t)), row, func(ctx context.Context) error {
			<-ctx.Done()
			time.Sleep(time.Hour)
			return assert.AnError
		})
		cancel()
		synctest.Wait()
		assert.Empty(t, result)
		assert.Equal(t, assert.AnError, <-result)
	})
}

func TestARunningJobIsSnoozedOnlyIfItGivesUpForShutdownNow(t *testing.T) {
	stopped := func(t *testing.T, answer func(context.Context) error) error {
		p := newPool(t)
		result := pull(t.Context(), executorriver.Middleware(p), row, func(ctx context.Context) error {
			<-ctx.Done()
			return answer(ctx)
		})
		p.ShutdownNow()
		return <-result
	}
	synctest.Test(t, func(t *testing.T) {
		requireSnoozed(t, stopped(t, context.Context.Err))
		requireSnoozed(t, stopped(t, context.Cause))
		assert.NoError(t, stopped(t, func(context.Context) error { return nil }))
		assert.Equal(t, assert.AnError, stopped(t, func(context.Context) error { return assert.AnError }))
	})
}

func TestRunDoesNotWorkAPulledJobThatWasHandedBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t)
		occupy(t, p)
		result := pull(t.Context(), executorriver.Middleware(p), row, mustNotRun(t))
		tasks := p.ShutdownNow()
		require.Len(t, tasks, 1)
		assert.ErrorIs(t, tasks[0].Run(t.Context()), executor.ErrNotRun)
		requireSnoozed(t, <-result)
	})
}

func TestAPanicKeepsItsValueAndThePoolsHandlerGetsItsStack(t *testing.T) {
	var heard *executor.PanicError
	p := newPool(t, executor.WithErrorHandler(func(_ executor.Task, err error) { errors.As(err, &heard) }))
	assert.PanicsWithValue(t, assert.AnError, func() {
		_ = executorriver.Middleware(p).Work(t.Context(), row, func(context.Context) error { panic(assert.AnError) })
	})
	require.NotNil(t, heard)
	assert.Contains(t, string(heard.Stack), t.Name())
}

func TestAPanicInBeforeExecuteIsAPanicToo(t *testing.T) {
	p := newPool(t, executor.WithHooks(executor.Hooks{
		BeforeExecute: func(context.Context, executor.Task) context.Context { panic("hook") },
	}))
	assert.PanicsWithValue(t, "hook", func() { _ = executorriver.Middleware(p).Work(t.Context(), row, mustNotRun(t)) })
}

func TestGoexitFailsTheJobAndSparesRiversGoroutine(t *testing.T) {
	err := executorriver.Middleware(newPool(t)).Work(t.Context(), row, func(context.Context) error { runtime.Goexit(); return nil })
	assert.ErrorIs(t, err, executor.ErrGoexit)
}

func TestTwoMiddlewaresOnOneWorkerDoNotDeadlock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := executorriver.Middleware(newPool(t))
		assert.Equal(t, assert.AnError, m.Work(t.Context(), row, func(ctx context.Context) error {
			return m.Work(ctx, row, func(context.Context) error { return assert.AnError })
		}))
	})
}

func TestAnInvalidMiddlewareFailsTheJobInsteadOfSnoozingItForEver(t *testing.T) {
	for _, m := range []river.WorkerMiddlewareFunc{
		executorriver.Middleware(nil),
		executorriver.Middleware((*executor.Pool)(nil)),
		executorriver.Middleware(new(executor.Pool)),
		executorriver.Middleware(new(executor.ScheduledPool)),
		executorriver.Middleware(new(executor.Limited)),
		executorriver.Middleware(newPool(t), executor.Timeout(0)),
	} {
		assert.ErrorIs(t, m.Work(t.Context(), row, mustNotRun(t)), executor.ErrInvalid)
	}
}

func TestAJobThatWaitsForAChildWhichShutdownNowDropsIsSnoozed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t)
		result := pull(t.Context(), executorriver.Middleware(p), row, func(ctx context.Context) error {
			child, err := p.Submit(ctx, mustNotRun(t), executor.Detached())
			if err != nil {
				return err
			}
			// This holds ShutdownNow between two drops, while the job returns.
			assert.NoError(t, p.ExecuteContext(ctx, mustNotRun(t), executor.Detached(), executor.OnDone(func(error) { time.Sleep(time.Second) })))
			<-child.Done()
			_, err = child.Get(ctx)
			return err
		})
		p.ShutdownNow()
		requireSnoozed(t, <-result)
	})
}

// slowContext takes a second to answer Err once slow is set.
type slowContext struct {
	context.Context
	slow *atomic.Bool
}

func (c slowContext) Err() error {
	if c.slow.Load() {
		time.Sleep(time.Second)
	}
	return c.Context.Err()
}

// ShutdownNow refuses new tasks first, and then cancels the running ones in turn.
// A task with a slow context, on either side of the job, stretches that moment.
func TestAJobThatShutdownNowRefusesAChildBeforeCancellingItIsSnoozed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, ctx := newPool(t, executor.WithWorkers(3, 3)), slowContext{t.Context(), new(atomic.Bool)}
		require.NoError(t, p.ExecuteContext(ctx, untilCancelled))
		result := pull(t.Context(), executorriver.Middleware(p), row, func(ctx context.Context) error {
			time.Sleep(time.Millisecond)
			return p.ExecuteContext(ctx, mustNotRun(t))
		})
		require.NoError(t, p.ExecuteContext(ctx, untilCancelled))
		synctest.Wait()
		ctx.slow.Store(true)
		p.ShutdownNow()
		requireSnoozed(t, <-result)
	})
}
