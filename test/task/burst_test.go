package task_test

import (
	"context"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	. "github.com/executor/executor/internal/pooltest"
)

// requireFewWarnings checks that n drops were logged as a few warnings that count them.
func requireFewWarnings(t *testing.T, records []LogRecord, n int) {
	t.Helper()
	require.LessOrEqual(t, len(records), 12)
	counted := 0
	for _, r := range records {
		require.Equal(t, "WARN", r.Level)
		counted += max(r.Count, 1)
	}
	require.Equal(t, n, counted)
}

func TestClosingOnPendingTimersLogsAFewWarningsThatCountThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		logged, s := CaptureSlog(t), TimerPool(t, 2)
		for range 1000 {
			require.NoError(t, s.ExecuteAfter(t.Context(), time.Hour, Forbidden(t)))
		}
		require.NoError(t, s.Close())
		requireFewWarnings(t, logged(), 1000)
	})
}

func TestABurstOfCancellationsIsLoggedAsAFewWarningsThatCountThem(t *testing.T) {
	for _, contexts := range []string{"one context", "a context each"} {
		t.Run(contexts, func(t *testing.T) {
			OnEachExecutor(t, 1, func(t *testing.T, e executor.Executor, p Owner) {
				logged := CaptureSlog(t)
				p.Pause()
				shared, cancel := context.WithCancel(t.Context())
				for range 1000 {
					ctx := shared
					if contexts == "a context each" {
						var stop context.CancelFunc
						ctx, stop = context.WithCancel(shared)
						defer stop()
					}
					require.NoError(t, e.ExecuteContext(ctx, Forbidden(t)))
				}
				cancel()
				synctest.Wait()
				require.NoError(t, p.Close())
				requireFewWarnings(t, logged(), 1000)
			})
		})
	}
}

func TestAQueueThatStopDropsIsLoggedAsAFewWarningsThatCountIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		logged, p := CaptureSlog(t), FixedPool(t, 1)
		Accepted(t, p, CauseOfEnd)
		for range 1000 {
			require.NoError(t, p.Execute(func() {}))
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		require.ErrorIs(t, p.Stop(ctx), context.DeadlineExceeded)
		require.NoError(t, p.Close())
		requireFewWarnings(t, logged(), 1000)
	})
}

func TestABurstOfDropsHidesNeitherAnotherReasonNorAnyFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		logged, p := CaptureSlog(t), FixedPool(t, 1)
		p.Pause()
		ctx, cancel := context.WithCancel(t.Context())
		for range 300 {
			require.NoError(t, p.ExecuteContext(ctx, Forbidden(t)))
			require.NoError(t, p.ExecuteContext(t.Context(), Forbidden(t), executor.MaxWait(time.Millisecond)))
			require.NoError(t, p.ExecuteContext(t.Context(), Failing(ErrTask)))
		}
		cancel()
		Elapse(time.Millisecond)
		require.NoError(t, p.Close())
		lines, tasks := map[error]int{}, map[error]int{}
		for _, r := range logged() {
			for _, reason := range []error{context.Canceled, executor.ErrFull, ErrTask} {
				if strings.Contains(r.Error, reason.Error()) {
					lines[reason]++
					tasks[reason] += max(r.Count, 1)
				}
			}
		}
		require.Equal(t, map[error]int{context.Canceled: 300, executor.ErrFull: 300, ErrTask: 300}, tasks)
		require.Equal(t, 300, lines[ErrTask])
		require.LessOrEqual(t, lines[executor.ErrFull], 12)
	})
}

func TestDroppingManyTasksAtOnceTakesABoundedNumberOfGoroutines(t *testing.T) {
	for reason, tasks := range map[string]int{"MaxWait": 10_000, "their context": 500, "ShutdownNow": 500} {
		t.Run(reason, func(t *testing.T) {
			var heard atomic.Int64
			slow := func(executor.Task, error) { heard.Add(1); time.Sleep(time.Second) }
			handling := executor.WithErrorHandler(slow)
			if reason == "ShutdownNow" {
				handling = executor.WithHooks(executor.Hooks{Dropped: slow})
			}
			OnEachExecutor(t, 1, func(t *testing.T, e executor.Executor, p Owner) {
				heard.Store(0)
				before := runtime.NumGoroutine()
				p.Pause()
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				for range tasks {
					require.NoError(t, e.ExecuteContext(ctx, Forbidden(t), executor.MaxWait(time.Minute)))
				}
				switch reason {
				case "MaxWait":
					time.Sleep(time.Minute)
				case "their context":
					cancel()
				default:
					go p.ShutdownNow()
				}
				most := 0
				for range 10 {
					Elapse(500 * time.Millisecond)
					most = max(most, runtime.NumGoroutine()-before)
				}
				Elapse(time.Duration(tasks) * time.Second)
				require.LessOrEqual(t, most, 100)
				require.EqualValues(t, tasks, heard.Load())
			}, handling)
		})
	}
}

func TestMaxWaitsThatRunOutOneAfterAnotherTakeABoundedNumberOfGoroutines(t *testing.T) {
	OnEachExecutor(t, 1, func(t *testing.T, e executor.Executor, p Owner) {
		before := runtime.NumGoroutine()
		p.Pause()
		for i := range 2000 {
			require.NoError(t, e.ExecuteContext(t.Context(), Forbidden(t), executor.MaxWait(time.Duration(i+1)*time.Microsecond)))
		}
		silent := Accepted(t, e, Forbidden(t), executor.MaxWait(3*time.Millisecond))
		Elapse(3 * time.Millisecond)
		assert.LessOrEqual(t, runtime.NumGoroutine()-before, 100)
		assert.Equal(t, executor.TaskDropped, silent.State(), "a slow handler holds up no task that does not need it")
		Elapse(time.Hour)
		require.EqualValues(t, 2001, RequireAllEnded(t, p).Canceled)
	}, executor.WithErrorHandler(func(executor.Task, error) { time.Sleep(time.Second) }))
}

func TestAFewDropsAreAllLoggedSoonThoughThePoolStaysOpen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		logged, p := CaptureSlog(t), FixedPool(t, 1)
		p.Pause()
		for round := range 2 {
			ctx, cancel := context.WithCancel(t.Context())
			for range 4 {
				require.NoError(t, p.ExecuteContext(ctx, Forbidden(t)))
			}
			cancel()
			Elapse(time.Minute)
			requireFewWarnings(t, logged(), 4*(round+1))
		}
	})
}
