package pool_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/executor/executor"
	. "github.com/executor/executor/internal/pooltest"
)

func TestShutdownFinishesTheQueueWithoutWaitingOrCancelling(t *testing.T) {
	ForEachQueue(t, 8, func(t *testing.T, queue executor.Option) {
		var states Recorder[executor.State]
		var p *executor.Pool
		p = FixedPool(t, 2, queue, executor.WithHooks(executor.Hooks{Terminated: func() { states.Add(p.State()) }}))
		for range 6 {
			Accepted(t, p, func(ctx context.Context) error {
				time.Sleep(time.Second)
				return errors.Join(ctx.Err(), p.Context().Err())
			})
		}
		start := time.Now()
		states.Add(p.State())
		p.Shutdown()
		states.Add(p.State())
		require.NoError(t, p.AwaitTermination(t.Context()))
		states.Add(p.State())

		assert.Equal(t, 3*time.Second, time.Since(start))
		assert.Equal(t, []executor.State{executor.StateRunning, executor.StateShutdown, executor.StateTidying, executor.StateTerminated}, states.All())
		assert.Equal(t, executor.Stats{
			State: executor.StateTerminated, Core: 2, Max: 2, Largest: 2, QueueCap: 8, Accepted: 6, Succeeded: 6,
		}, p.Stats())
		assert.Equal(t, executor.ErrShutdown, context.Cause(p.Context()))
	})
}

func TestShutdownRefusesBlockedSubmittersAtOnce(t *testing.T) {
	for name, stop := range map[string]func(*executor.Pool){
		"Shutdown":    (*executor.Pool).Shutdown,
		"ShutdownNow": func(p *executor.Pool) { p.ShutdownNow() },
	} {
		InBubble(t, name, func(t *testing.T) {
			p, _, release := SaturatedPool(t)
			first := GoCall(func() error { return p.Execute(func() { t.Error("a refused task ran") }) })
			second := GoCall(func() error { return p.ExecuteContext(t.Context(), Forbidden(t)) })
			require.Equal(t, 2, p.Stats().Blocked)
			stop(p)
			assert.ErrorIs(t, <-first, executor.ErrShutdown)
			assert.ErrorIs(t, <-second, executor.ErrShutdown)
			release()
			assert.NoError(t, p.Close())
		})
	}
}

func TestShutdownNowCancelsWhatRunsAndHandsBackTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var handler HandlerLog
		p := FixedPool(t, 2, handler.Option())
		release := HoldWorkers(t, p, 1)
		running := Accepted(t, p, CauseOfEnd)
		var ran Recorder[any]
		var done Recorder[error]
		require.NoError(t, p.Execute(func() { ran.Add("bare") }))
		require.NoError(t, p.Execute(func() { panic("boom") }))
		typed, err := executor.Submit(t.Context(), p, func(ctx context.Context) (int, error) {
			ran.Add(ctx.Value(ValueKey{}))
			return 7, ErrTask
		}, executor.Named("typed"), executor.OnDone(done.Add))
		require.NoError(t, err)

		tasks := p.ShutdownNow()
		assert.Equal(t, executor.TaskDropped, typed.State())
		assert.Equal(t, executor.ErrShutdown, AwaitErr(running))
		assert.Equal(t, executor.ErrShutdown, context.Cause(p.Context()))
		assert.Empty(t, p.ShutdownNow())
		p.Shutdown()
		assert.Equal(t, executor.StateStop, p.State(), "one task has not returned")
		release()
		require.NoError(t, p.Close())

		require.Len(t, tasks, 3)
		assert.Empty(t, ran.All())
		assert.NoError(t, tasks[0].Run(t.Context()))
		AssertPanicked(t, tasks[1].Run(t.Context()), "boom")
		assert.Equal(t, "typed", tasks[2].Name())
		assert.Equal(t, ErrTask, tasks[2].Run(context.WithValue(t.Context(), ValueKey{}, "mine")))
		assert.Equal(t, []any{"bare", "mine"}, ran.All())

		v, err := typed.Get(t.Context())
		assert.Zero(t, v, "the future hears nothing of Run")
		assert.ErrorIs(t, err, executor.ErrNotRun)
		assert.ErrorIs(t, err, executor.ErrShutdown)
		assert.Equal(t, []error{err}, done.All())
		assert.Empty(t, handler.Errs.All())
		assert.EqualValues(t, 3, p.Stats().Canceled)
	})
}

func TestStopIsCloseIfThePoolDrainsInTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, queued, release := SaturatedPool(t)
		time.AfterFunc(time.Second, release)
		require.NoError(t, p.Stop(t.Context()))
		assert.Equal(t, executor.StateTerminated, p.State())
		assert.NoError(t, AwaitErr(queued))
	})
}

func TestStopGivesUpAtItsDeadlineWithoutWaitingForWhatRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var handler HandlerLog
		p := FixedPool(t, 2, handler.Option())
		HoldWorkers(t, p, 1)
		running, queued := Accepted(t, p, CauseOfEnd), Accepted(t, p, Forbidden(t))
		require.NoError(t, p.Execute(func() { t.Error("a dropped task ran") }))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()

		assert.Equal(t, context.DeadlineExceeded, p.Stop(ctx))
		assert.Equal(t, executor.StateStop, p.State())
		AssertDropped(t, queued, executor.ErrShutdown)
		assert.Equal(t, executor.ErrShutdown, AwaitErr(running))
		require.Len(t, handler.Errs.All(), 1, "nobody else hears of the task of Execute")
		assert.ErrorIs(t, handler.Errs.All()[0], executor.ErrShutdown)
	})
}

func TestAwaitIdleWaitsForQueuedAndRunningTasksAndLeavesThePoolOpen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 1)
		require.NoError(t, p.AwaitIdle(t.Context()))
		start := time.Now()
		for range 3 {
			require.NoError(t, p.Execute(func() { time.Sleep(time.Second) }))
		}
		other := GoCall(func() error { return p.AwaitIdle(t.Context()) })
		require.NoError(t, p.AwaitIdle(t.Context()))
		assert.NoError(t, <-other)
		assert.Equal(t, 3*time.Second, time.Since(start))
		assert.NoError(t, AwaitErr(Accepted(t, p, Noop)))
	})
}

func TestAWaitOnThePoolEndsWithItsContextUnlessItIsAlreadyOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 1)
		release := HoldWorkers(t, p, 1)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		assert.Equal(t, context.DeadlineExceeded, p.AwaitIdle(ctx))
		assert.Equal(t, context.DeadlineExceeded, p.AwaitTermination(ctx))
		assert.Equal(t, executor.StateRunning, p.State())
		release()
		require.NoError(t, p.Close())
		for range 50 {
			require.NoError(t, errors.Join(p.AwaitIdle(ctx), p.AwaitTermination(ctx), p.Stop(ctx)))
		}
	})
}

func TestStoppingAPoolManyTimesAndFromItsOwnTasksIsHarmless(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for range 100 {
			var terminated atomic.Int32
			p := FixedPool(t, 4, executor.WithHooks(executor.Hooks{Terminated: func() { terminated.Add(1) }}))
			start := make(chan struct{})
			var stoppers sync.WaitGroup
			for _, stop := range []func(){p.Shutdown, func() { p.ShutdownNow() }} {
				require.NoError(t, p.Execute(func() { <-start; stop() }))
				stoppers.Go(func() { <-start; stop() })
			}
			stoppers.Go(func() { <-start; assert.NoError(t, p.Close()) })
			stoppers.Go(func() { <-start; assert.NoError(t, p.Stop(t.Context())) })
			close(start)
			stoppers.Wait()
			p.ShutdownNow()
			require.Equal(t, executor.StateTerminated, p.State())
			require.EqualValues(t, 1, terminated.Load())
		}
	})
}

func TestEachSubmitThatRacesWithShutdownIsRefusedOrAccountedForOnce(t *testing.T) {
	const submitters, each = 4, 25
	for round := range 100 {
		p := BuildPool(t, executor.New, executor.WithWorkers(round%3, 2), executor.WithQueueCap(round%7))
		var fates [submitters * each]atomic.Int32 // runs, handed-back runs and refusals
		var refused atomic.Uint64
		var all sync.WaitGroup
		for s := range submitters {
			all.Go(func() {
				for i := s * each; i < (s+1)*each; i++ {
					if err := p.Execute(func() { fates[i].Add(1) }); err != nil {
						assert.ErrorIs(t, err, executor.ErrShutdown)
						fates[i].Add(1)
						refused.Add(1)
					}
					if i != round%len(fates) {
						continue
					}
					if round%2 == 0 {
						p.Shutdown()
						continue
					}
					for _, task := range p.ShutdownNow() {
						assert.NoError(t, task.Run(t.Context()))
					}
				}
			})
		}
		all.Wait()
		require.NoError(t, p.AwaitTermination(t.Context()))
		for i := range fates {
			require.EqualValues(t, 1, fates[i].Load(), "task %d of round %d", i, round)
		}
		s := p.Stats()
		require.Equal(t, refused.Load(), s.Rejected)
		require.Equal(t, submitters*each-s.Rejected, s.Accepted)
		require.Equal(t, s.Accepted, s.Succeeded+s.Canceled)
	}
}

func TestShortLivedPoolsLeaveNoGoroutine(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	for i := range 2000 {
		p, err := executor.New(executor.WithWorkers(i%3, 2))
		require.NoError(t, err)
		for range i % 4 {
			require.NoError(t, p.ExecuteContext(t.Context(), Noop))
		}
		require.NoError(t, p.Close())
	}
}

func TestAnIdlePoolBurnsNoCPU(t *testing.T) {
	// A century passes in a bubble only if nothing in it spins or polls.
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 4)
		HoldWorkers(t, p, 4)()
		time.Sleep(100 * 365 * 24 * time.Hour)
		assert.Equal(t, 4, p.Stats().Workers)
	})
}
