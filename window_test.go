package executor_test

import (
	"context"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

// Each of these tests puts an event into a window of a few instructions, which a
// storm seldom hits. Right code passes whether or not the event lands there.

// goUpToALock calls fn on a new goroutine, and gives it time to reach a lock that the caller holds.
func goUpToALock(fn func() error) <-chan error {
	started, result := make(chan struct{}), make(chan error, 1)
	go func() {
		close(started)
		result <- fn()
	}()
	<-started
	for range 100 {
		runtime.Gosched()
	}
	return result
}

func TestASubmitThatShutdownOvertakesIsRefused(t *testing.T) {
	for range 10 {
		synctest.Test(t, func(t *testing.T) {
			p := fixedPool(t, 1)
			holdWorkers(t, p, 1)
			var result <-chan error
			executor.WhileLocked(p, func() {
				result = goUpToALock(func() error { return p.Execute(func() {}) })
				executor.ShutdownLocked(p)
			})
			require.ErrorIs(t, <-result, executor.ErrShutdown)
		})
	}
}

func TestAWaitIsNoLongerNestedOnceItsTaskReturnsUnderIt(t *testing.T) {
	for range 10 {
		synctest.Test(t, func(t *testing.T) {
			p := fixedPool(t, 1)
			release := holdWorkers(t, p, 1)
			var awaited *executor.Future[struct{}]
			var result <-chan error
			host := accepted(t, p, func(ctx context.Context) error {
				ctx = context.WithoutCancel(ctx)
				executor.WhileLocked(p, func() {
					result = goUpToALock(func() error { return refusal(awaited.Get(ctx)) })
				})
				return nil
			})
			accepted(t, p, taking(time.Second))
			awaited = accepted(t, p, failing(errFirst))
			release()
			require.NoError(t, awaitErr(host))
			require.Same(t, errFirst, <-result)
		})
	}
}

func TestGoIsRefusedFromTheMomentThatWaitFindsTheGroupEmpty(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := fixedPool(t, 1)
		for range 50 {
			g := executor.NewGroup(t.Context(), p)
			for range 3 {
				require.NoError(t, g.Go(t.Context(), taking(time.Second)))
			}
			executor.BeginWait(g)
			require.ErrorIs(t, g.Go(t.Context(), noop), executor.ErrInvalid)
			require.NoError(t, g.Wait())
		}
	})
}

func TestABlockedSubmitterWhoseContextEndsJustBeforeThereIsRoomIsRefused(t *testing.T) {
	for name, tight := range map[string]func(*testing.T) executor.Executor{
		"queue": func(t *testing.T) executor.Executor { return fixedPool(t, 1, executor.WithQueueCap(1)) },
		"line":  func(t *testing.T) executor.Executor { return bulkheadOn(t, fixedPool(t, 1), 1, 1) },
	} {
		inBubble(t, name, func(t *testing.T) {
			e := tight(t)
			holdWorkers(t, e, 1)
			for range 20 {
				queued := accepted(t, e, noop)
				ctx, cancel := context.WithCancel(t.Context())
				result := goCall(func() error { return refusal(e.Submit(ctx, noop, executor.Detached())) })
				cancel()
				queued.Cancel()
				require.ErrorIs(t, <-result, context.Canceled)
			}
		})
	}
}

func TestATaskThatComesAsTheKeepAliveEndsRunsAndDisturbsNoLaterOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := buildPool(t, executor.NewCached, executor.WithKeepAlive(time.Second))
		for range 200 {
			for range 4 {
				require.NoError(t, p.ExecuteContext(t.Context(), taking(time.Second)))
			}
			time.Sleep(2 * time.Second)
			require.Zero(t, p.Stats().Queued+p.Stats().Active)
		}
		require.Zero(t, workersAfter(p, time.Second))
	})
}

func TestAWorkerThatIsAboutToParkTakesNoTaskAboveALoweredMax(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := fixedPool(t, 1)
		holdWorkers(t, p, 1)
		for range 50 {
			require.NoError(t, p.Resize(2, 2))
			require.NoError(t, awaitErr(accepted(t, p, taking(time.Second))))
			require.NoError(t, p.Resize(1, 1))
			f := granted(p.Submit(t.Context(), noop))
			synctest.Wait()
			require.True(t, f.Cancel())
		}
	})
}

func TestAwaitIdleSeesAnIdleMomentHoweverShort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := fixedPool(t, 1)
		f := accepted(t, p, taking(time.Second))
		for range 50 {
			idle := goCall(func() error { return p.AwaitIdle(t.Context()) })
			require.NoError(t, awaitErr(f))
			f = accepted(t, p, taking(time.Second))
			synctest.Wait()
			require.Len(t, idle, 1)
		}
	})
}

// slowOrder takes its time over Pop.
type slowOrder struct {
	sliceOrder
	delay time.Duration
}

func (o *slowOrder) Pop() executor.Task {
	time.Sleep(o.delay)
	return o.sliceOrder.Pop()
}

// The clock is real, since a bubble's stands still while the timer waits for the pool's lock.
func TestATaskPastItsMaxWaitDoesNotStartThoughItsTimerIsLate(t *testing.T) {
	const maxWait = 20 * time.Millisecond
	p := fixedPool(t, 1, executor.WithQueue(executor.NewCustomQueue(1, &slowOrder{delay: 2 * maxWait})))
	release := holdWorkers(t, p, 1)
	f, err := p.Submit(t.Context(), forbidden(t), executor.MaxWait(maxWait))
	if release(); err == nil {
		err = awaitErr(f)
	}
	require.ErrorIs(t, err, executor.ErrFull)
}

// slowContext takes a second to register a function, and counts those that are registered.
type slowContext struct {
	foreignContext
	registered, stopped int
}

func (c *slowContext) AfterFunc(func()) (stop func() bool) {
	time.Sleep(time.Second)
	c.registered++
	return func() bool { c.stopped++; return true }
}

func TestATaskThatEndsBeforeItsSubmitReturnsLeavesNothingOnItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := fixedPool(t, 1)
		time.AfterFunc(time.Millisecond, holdWorkers(t, p, 1))
		ctx := &slowContext{foreignContext: foreignContext{t.Context()}}
		require.NoError(t, p.ExecuteContext(ctx, noop))
		require.Equal(t, 1, ctx.registered)
		require.Equal(t, 1, ctx.stopped)
	})
}

func TestATasksContextHasAnErrorAsSoonAsAParentOfAForeignTypeHas(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := fixedPool(t, 1)
		for range 20 {
			parent, cancel := context.WithCancel(t.Context())
			f := granted(p.Submit(foreignContext{parent}, func(ctx context.Context) error {
				ctx.Done()
				cancel()
				return ctx.Err()
			}))
			require.ErrorIs(t, awaitErr(f), context.Canceled)
		}
	})
}

func TestATaskDoesNotPassThoseForWhichAWorkerIsStillWaking(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := fixedPool(t, 2)
		p.Prestart()
		for range 20 {
			synctest.Wait()
			accepted(t, p, taking(time.Second))
			accepted(t, p, taking(time.Second))
			last := granted(p.Submit(neverEnding(), taking(time.Second)))
			synctest.Wait()
			require.Equal(t, executor.TaskQueued, last.State())
			require.NoError(t, awaitErr(last))
		}
	})
}

func TestASeriesEndsAtOnceIfItsContextEndsWhileItIsBeingRearmed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, w := timerPool(t, 1), newStopwatch()
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		granted(s.Schedule(ctx, longestDelay, forbidden(t))) // a context with several tasks stays watched between runs
		f := granted(s.ScheduleOn(ctx, calendarFunc(func(from time.Time) time.Time {
			if len(w.all()) == 3 {
				cancel()
				time.Sleep(time.Second)
			}
			return from.Add(time.Hour)
		}), w.task()))
		elapse(3*time.Hour + time.Second)
		requireEndedAfterRunning(t, f, context.Canceled)
	})
}

func TestGoIsRefusedFromTheMomentThatTheGroupsContextEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := fixedPool(t, 1)
		holdWorkers(t, p, 1)
		for range 20 {
			ctx, cancel := context.WithCancel(t.Context())
			g := executor.NewGroup(ctx, p)
			require.NoError(t, g.Go(t.Context(), forbidden(t)))
			cancel()
			require.ErrorIs(t, g.Go(t.Context(), forbidden(t)), context.Canceled)
			require.ErrorIs(t, g.Wait(), context.Canceled)
		}
	})
}
