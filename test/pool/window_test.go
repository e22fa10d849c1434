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

// Each of these tests puts an event into a window of a few instructions, which a
// storm seldom hits. Right code passes whether or not the event lands there.

func TestABlockedSubmitterWhoseContextEndsJustBeforeThereIsRoomIsRefused(t *testing.T) {
	for name, tight := range map[string]func(*testing.T) executor.Executor{
		"queue": func(t *testing.T) executor.Executor { return FixedPool(t, 1, executor.WithQueueCap(1)) },
		"line":  func(t *testing.T) executor.Executor { return BulkheadOn(t, FixedPool(t, 1), 1, 1) },
	} {
		InBubble(t, name, func(t *testing.T) {
			e := tight(t)
			HoldWorkers(t, e, 1)
			for range 20 {
				queued := Accepted(t, e, Noop)
				ctx, cancel := context.WithCancel(t.Context())
				result := GoCall(func() error { return Refusal(e.Submit(ctx, Noop, executor.Detached())) })
				cancel()
				queued.Cancel()
				require.ErrorIs(t, <-result, context.Canceled)
			}
		})
	}
}

func TestATaskThatComesAsTheKeepAliveEndsRunsAndDisturbsNoLaterOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := BuildPool(t, executor.NewCached, executor.WithKeepAlive(time.Second))
		for range 200 {
			for range 4 {
				require.NoError(t, p.ExecuteContext(t.Context(), Taking(time.Second)))
			}
			time.Sleep(2 * time.Second)
			require.Zero(t, p.Stats().Queued+p.Stats().Active)
		}
		require.Zero(t, workersAfter(p, time.Second))
	})
}

func TestAWorkerThatIsAboutToParkTakesNoTaskAboveALoweredMax(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 1)
		HoldWorkers(t, p, 1)
		for range 50 {
			require.NoError(t, p.Resize(2, 2))
			require.NoError(t, AwaitErr(Accepted(t, p, Taking(time.Second))))
			require.NoError(t, p.Resize(1, 1))
			f := Granted(p.Submit(t.Context(), Noop))
			synctest.Wait()
			require.True(t, f.Cancel())
		}
	})
}

func TestAwaitIdleSeesAnIdleMomentHoweverShort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 1)
		f := Accepted(t, p, Taking(time.Second))
		for range 50 {
			idle := GoCall(func() error { return p.AwaitIdle(t.Context()) })
			require.NoError(t, AwaitErr(f))
			f = Accepted(t, p, Taking(time.Second))
			synctest.Wait()
			require.Len(t, idle, 1)
		}
	})
}

// slowOrder takes its time over Pop.
type slowOrder struct {
	SliceOrder
	delay time.Duration
}

func (o *slowOrder) Pop() executor.Task {
	time.Sleep(o.delay)
	return o.SliceOrder.Pop()
}

// The clock is real, since a bubble's stands still while the timer waits for the pool's lock.
func TestATaskPastItsMaxWaitDoesNotStartThoughItsTimerIsLate(t *testing.T) {
	const maxWait = 20 * time.Millisecond
	p := FixedPool(t, 1, executor.WithQueue(executor.NewCustomQueue(1, &slowOrder{delay: 2 * maxWait})))
	release := HoldWorkers(t, p, 1)
	f, err := p.Submit(t.Context(), Forbidden(t), executor.MaxWait(maxWait))
	if release(); err == nil {
		err = AwaitErr(f)
	}
	require.ErrorIs(t, err, executor.ErrFull)
}

// slowContext takes a second to register a function, and counts those that are registered.
type slowContext struct {
	ForeignContext
	registered, stopped int
}

func (c *slowContext) AfterFunc(func()) (stop func() bool) {
	time.Sleep(time.Second)
	c.registered++
	return func() bool { c.stopped++; return true }
}

func TestATaskThatEndsBeforeItsSubmitReturnsLeavesNothingOnItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 1)
		time.AfterFunc(time.Millisecond, HoldWorkers(t, p, 1))
		ctx := &slowContext{ForeignContext: ForeignContext{Context: t.Context()}}
		require.NoError(t, p.ExecuteContext(ctx, Noop))
		require.Equal(t, 1, ctx.registered)
		require.Equal(t, 1, ctx.stopped)
	})
}

func TestATasksContextHasAnErrorAsSoonAsAParentOfAForeignTypeHas(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 1)
		for range 20 {
			parent, cancel := context.WithCancel(t.Context())
			f := Granted(p.Submit(ForeignContext{Context: parent}, func(ctx context.Context) error {
				ctx.Done()
				cancel()
				return ctx.Err()
			}))
			require.ErrorIs(t, AwaitErr(f), context.Canceled)
		}
	})
}

func TestATaskDoesNotPassThoseForWhichAWorkerIsStillWaking(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 2)
		p.Prestart()
		for range 20 {
			synctest.Wait()
			Accepted(t, p, Taking(time.Second))
			Accepted(t, p, Taking(time.Second))
			last := Granted(p.Submit(NeverEnding(), Taking(time.Second)))
			synctest.Wait()
			require.Equal(t, executor.TaskQueued, last.State())
			require.NoError(t, AwaitErr(last))
		}
	})
}

func TestASeriesEndsAtOnceIfItsContextEndsWhileItIsBeingRearmed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, w := TimerPool(t, 1), NewStopwatch()
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		Granted(s.Schedule(ctx, LongestDelay, Forbidden(t))) // a context with several tasks stays watched between runs
		f := Granted(s.ScheduleOn(ctx, CalendarFunc(func(from time.Time) time.Time {
			if len(w.All()) == 3 {
				cancel()
				time.Sleep(time.Second)
			}
			return from.Add(time.Hour)
		}), w.Task()))
		Elapse(3*time.Hour + time.Second)
		RequireEndedAfterRunning(t, f, context.Canceled)
	})
}

func TestGoIsRefusedFromTheMomentThatTheGroupsContextEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 1)
		HoldWorkers(t, p, 1)
		for range 20 {
			ctx, cancel := context.WithCancel(t.Context())
			g := executor.NewGroup(ctx, p)
			require.NoError(t, g.Go(t.Context(), Forbidden(t)))
			cancel()
			require.ErrorIs(t, g.Go(t.Context(), Forbidden(t)), context.Canceled)
			require.ErrorIs(t, g.Wait(), context.Canceled)
		}
	})
}
