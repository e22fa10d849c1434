package executor_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

func TestAPausedPoolAcceptsTasksAndStartsNoneUntilResumeOrShutdown(t *testing.T) {
	for name, end := range map[string]func(owner){"Resume": owner.Resume, "Shutdown": owner.Shutdown} {
		t.Run(name, func(t *testing.T) {
			onTinyExecutors(t, 2, func(t *testing.T, e executor.Executor, p owner) {
				w := newStopwatch()
				p.Resume() // does nothing
				p.Pause()
				p.Pause()
				for range 2 {
					granted(e.Submit(t.Context(), w.task(time.Second, time.Second)))
				}
				elapse(time.Hour)
				require.Equal(t, 2, p.Stats().Queued)
				end(p)
				elapse(time.Hour)
				require.Equal(t, times(time.Hour, 1, 1), w.all())
			})
		})
	}
}

func TestPauseLetsRunningTasksFinishAndHoldsBackTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, w := fixedPool(t, 1), newStopwatch()
		l := bulkheadOn(t, p, 1, 1)
		running := granted(l.Submit(t.Context(), taking(time.Second)))
		granted(l.Submit(t.Context(), w.task()))
		require.NoError(t, p.Execute(func() { w.add(w.elapsed()) }))
		p.Pause()
		elapse(time.Hour)
		require.NoError(t, errorNow(t, running))
		idle := inBackground(func() error { return p.AwaitIdle(t.Context()) })
		require.Empty(t, idle)
		p.Resume()
		require.NoError(t, <-idle)
		require.Equal(t, times(time.Hour, 1, 1), w.all())
	})
}

func TestAPausedPoolRunsNothingOnACaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, w := fixedPool(t, 1, executor.WithQueueCap(0), executor.WithRejectPolicy(executor.CallerRuns)), newStopwatch()
		holdWorkers(t, p, 1)
		p.Pause()
		result := inBackground(func() error { return p.ExecuteContext(t.Context(), w.task()) })
		elapse(time.Hour)
		p.Resume()
		require.NoError(t, <-result)
		require.Equal(t, times(time.Hour, 1), w.all(), "the caller ran it, as the worker is still held")
	})
}

func TestAPausedPoolRunsNothingOnALentWorker(t *testing.T) {
	onTinyQueues(t, 1, func(t *testing.T, p *executor.Pool) {
		w := newStopwatch()
		outer := granted(p.Submit(t.Context(), func(ctx context.Context) error {
			p.Pause()
			return submitAndWait(ctx, p, w.task())
		}))
		elapse(time.Hour)
		p.Resume()
		require.NoError(t, errorNow(t, outer))
		require.Equal(t, times(time.Hour, 1), w.all())
	})
}

func TestAPausedPoolStillDropsAndHandsBackTasks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := fixedPool(t, 1)
		p.Pause()
		hasty := granted(p.Submit(t.Context(), forbidden(t), executor.MaxWait(time.Second)))
		granted(p.Submit(t.Context(), forbidden(t)))
		elapse(time.Second)
		requireNeverRan(t, errorNow(t, hasty), executor.ErrFull)
		require.Len(t, p.ShutdownNow(), 1)
		require.NoError(t, p.AwaitTermination(t.Context()))
	})
}

func TestPauseDoesNothingAfterShutdown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := fixedPool(t, 1)
		release := holdWorkers(t, p, 1)
		queued := granted(p.Submit(t.Context(), noop))
		p.Shutdown()
		p.Pause()
		release()
		require.NoError(t, errorNow(t, queued))
	})
}

func TestAPauseLongerThanTheKeepAliveStrandsNoTask(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := fixedPool(t, 2, executor.WithCoreTimeout(true), executor.WithKeepAlive(time.Second))
		p.Pause()
		f := granted(p.Submit(t.Context(), noop))
		elapse(time.Hour)
		p.Resume()
		require.NoError(t, errorNow(t, f))
	})
}

func TestTimersThatFallDueInAPauseRunOnceAtResumeAndLaterOnesOnTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, w := timerPool(t, 2), newStopwatch()
		granted(s.ScheduleAtFixedRate(t.Context(), 0, 10*time.Second, w.task()))
		granted(s.Schedule(t.Context(), 5*time.Second, w.task()))
		granted(s.Schedule(t.Context(), 47*time.Second, w.task()))
		synctest.Wait()
		s.Pause()
		elapse(45 * time.Second)
		s.Resume()
		elapse(10 * time.Second)
		require.Equal(t, times(time.Second, 0, 45, 45, 47, 50), w.all())
	})
}

func TestAWorkerThatWaitsOutAPauseStaysWhileASlotPassesFromACancelledTask(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := fixedPool(t, 1, executor.WithCoreTimeout(true), executor.WithKeepAlive(time.Second))
		l := bulkheadOn(t, p, 1, 1)
		p.Pause()
		first := accepted(t, l, forbidden(t), executor.OnDone(func(error) { time.Sleep(time.Minute) }))
		accepted(t, l, forbidden(t))
		elapse(time.Minute)
		go first.Cancel()
		require.Equal(t, 1, workersAfter(p, 30*time.Second))
		require.Equal(t, 1, workersAfter(p, time.Hour))
	})
}
