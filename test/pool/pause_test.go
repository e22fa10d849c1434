package pool_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	. "github.com/executor/executor/internal/pooltest"
)

func TestAPausedPoolAcceptsTasksAndStartsNoneUntilResumeOrShutdown(t *testing.T) {
	for name, end := range map[string]func(Owner){"Resume": Owner.Resume, "Shutdown": Owner.Shutdown} {
		t.Run(name, func(t *testing.T) {
			OnTinyExecutors(t, 2, func(t *testing.T, e executor.Executor, p Owner) {
				w := NewStopwatch()
				p.Resume() // does nothing
				p.Pause()
				p.Pause()
				for range 2 {
					Granted(e.Submit(t.Context(), w.Task(time.Second, time.Second)))
				}
				Elapse(time.Hour)
				require.Equal(t, 2, p.Stats().Queued)
				end(p)
				Elapse(time.Hour)
				require.Equal(t, Times(time.Hour, 1, 1), w.All())
			})
		})
	}
}

func TestPauseLetsRunningTasksFinishAndHoldsBackTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, w := FixedPool(t, 1), NewStopwatch()
		l := BulkheadOn(t, p, 1, 1)
		running := Granted(l.Submit(t.Context(), Taking(time.Second)))
		Granted(l.Submit(t.Context(), w.Task()))
		require.NoError(t, p.Execute(func() { w.Add(w.Elapsed()) }))
		p.Pause()
		Elapse(time.Hour)
		require.NoError(t, ErrorNow(t, running))
		idle := GoCall(func() error { return p.AwaitIdle(t.Context()) })
		require.Empty(t, idle)
		p.Resume()
		require.NoError(t, <-idle)
		require.Equal(t, Times(time.Hour, 1, 1), w.All())
	})
}

func TestAPausedPoolRunsNothingOnACaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, w := FixedPool(t, 1, executor.WithQueueCap(0), executor.WithRejectPolicy(executor.CallerRuns)), NewStopwatch()
		HoldWorkers(t, p, 1)
		p.Pause()
		result := GoCall(func() error { return p.ExecuteContext(t.Context(), w.Task()) })
		Elapse(time.Hour)
		p.Resume()
		require.NoError(t, <-result)
		require.Equal(t, Times(time.Hour, 1), w.All(), "the caller ran it, as the worker is still held")
	})
}

func TestAPausedPoolRunsNothingOnALentWorker(t *testing.T) {
	OnTinyQueues(t, 1, func(t *testing.T, p *executor.Pool) {
		w := NewStopwatch()
		outer := Granted(p.Submit(t.Context(), func(ctx context.Context) error {
			p.Pause()
			return SubmitAndWait(ctx, p, w.Task())
		}))
		Elapse(time.Hour)
		p.Resume()
		require.NoError(t, ErrorNow(t, outer))
		require.Equal(t, Times(time.Hour, 1), w.All())
	})
}

func TestAPausedPoolStillDropsAndHandsBackTasks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 1)
		p.Pause()
		hasty := Granted(p.Submit(t.Context(), Forbidden(t), executor.MaxWait(time.Second)))
		Granted(p.Submit(t.Context(), Forbidden(t)))
		Elapse(time.Second)
		RequireNeverRan(t, ErrorNow(t, hasty), executor.ErrFull)
		require.Len(t, p.ShutdownNow(), 1)
		require.NoError(t, p.AwaitTermination(t.Context()))
	})
}

func TestPauseDoesNothingAfterShutdown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 1)
		release := HoldWorkers(t, p, 1)
		queued := Granted(p.Submit(t.Context(), Noop))
		p.Shutdown()
		p.Pause()
		release()
		require.NoError(t, ErrorNow(t, queued))
	})
}

func TestAPauseLongerThanTheKeepAliveStrandsNoTask(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 2, executor.WithCoreTimeout(true), executor.WithKeepAlive(time.Second))
		p.Pause()
		f := Granted(p.Submit(t.Context(), Noop))
		Elapse(time.Hour)
		p.Resume()
		require.NoError(t, ErrorNow(t, f))
	})
}

func TestTimersThatFallDueInAPauseRunOnceAtResumeAndLaterOnesOnTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, w := TimerPool(t, 2), NewStopwatch()
		Granted(s.ScheduleAtFixedRate(t.Context(), 0, 10*time.Second, w.Task()))
		Granted(s.Schedule(t.Context(), 5*time.Second, w.Task()))
		Granted(s.Schedule(t.Context(), 47*time.Second, w.Task()))
		synctest.Wait()
		s.Pause()
		Elapse(45 * time.Second)
		s.Resume()
		Elapse(10 * time.Second)
		require.Equal(t, Times(time.Second, 0, 45, 45, 47, 50), w.All())
	})
}

func TestAWorkerThatWaitsOutAPauseStaysWhileASlotPassesFromACancelledTask(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 1, executor.WithCoreTimeout(true), executor.WithKeepAlive(time.Second))
		l := BulkheadOn(t, p, 1, 1)
		p.Pause()
		first := Accepted(t, l, Forbidden(t), executor.OnDone(func(error) { time.Sleep(time.Minute) }))
		Accepted(t, l, Forbidden(t))
		Elapse(time.Minute)
		go first.Cancel()
		require.Equal(t, 1, workersAfter(p, 30*time.Second))
		require.Equal(t, 1, workersAfter(p, time.Hour))
	})
}

func TestPausedTellsWhetherAPauseIsInForce(t *testing.T) {
	for _, p := range []interface {
		Owner
		Paused() bool
	}{FixedPool(t, 1), TimerPool(t, 1)} {
		require.False(t, p.Paused())
		p.Pause()
		p.Pause()
		require.True(t, p.Paused())
		p.Resume()
		require.False(t, p.Paused())
		p.Pause()
		p.Shutdown()
		require.False(t, p.Paused())
		p.Pause()
		require.False(t, p.Paused())
	}
}
