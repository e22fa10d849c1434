package batch_test

import (
	"context"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	. "github.com/executor/executor/internal/pooltest"
)

func TestAGroupLargerThanTheQueuePacesItselfWhateverThePolicy(t *testing.T) {
	check := func(t *testing.T, e executor.Executor, p Owner, workers int) {
		g, c, w := executor.NewGroup(t.Context(), e), new(Crowd), NewStopwatch()
		for range 12 {
			require.NoError(t, g.Go(t.Context(), c.Visit))
			require.LessOrEqual(t, p.Stats().Queued, workers+2)
		}
		require.NoError(t, g.Wait())
		require.Equal(t, workers, c.Peak())
		require.Equal(t, 12*time.Second/time.Duration(workers), w.Elapsed(), "no worker idles")
		require.EqualValues(t, 12, RequireAllEnded(t, p).Succeeded)
	}
	for name, workers := range map[string]int{"one worker": 1, "three workers": 3} {
		t.Run(name, func(t *testing.T) {
			OnTinyExecutors(t, workers, func(t *testing.T, e executor.Executor, p Owner) { check(t, e, p, workers) })
		})
	}
	for name, policy := range map[string]executor.Option{
		"CallerRuns":    executor.WithRejectPolicy(executor.CallerRuns),
		"Discard":       executor.WithRejectPolicy(executor.Discard),
		"DiscardOldest": executor.WithRejectPolicy(executor.DiscardOldest),
		"a handler":     executor.WithRejectHandler(func(executor.Task) executor.RejectPolicy { return executor.Abort }),
	} {
		InBubble(t, name, func(t *testing.T) {
			p := FixedPool(t, 1, policy, executor.WithQueueCap(1))
			check(t, p, p, 1)
		})
	}
}

func TestTheFirstErrorOfAGroupCancelsTheRestAndWaitOutlastsThem(t *testing.T) {
	var log HandlerLog
	OnTinyExecutors(t, 2, func(t *testing.T, e executor.Executor, p Owner) {
		g, w := executor.NewGroup(t.Context(), e), NewStopwatch()
		require.NoError(t, g.Go(t.Context(), func(ctx context.Context) error {
			<-ctx.Done()
			assert.Same(t, ErrFirst, context.Cause(ctx))
			time.Sleep(time.Minute)
			return ErrSecond
		}))
		require.NoError(t, g.Go(t.Context(), func(context.Context) error { time.Sleep(time.Second); return ErrFirst }))
		synctest.Wait()
		var err error
		for err == nil { // these queue, and then one waits for room
			err = g.Go(t.Context(), Forbidden(t))
		}
		require.ErrorIs(t, err, ErrFirst)
		require.Equal(t, time.Second, w.Elapsed())
		require.ErrorIs(t, g.Go(t.Context(), Forbidden(t)), ErrFirst)
		require.Same(t, ErrFirst, g.Wait())
		require.Equal(t, 61*time.Second, w.Elapsed())
		require.EqualValues(t, 2, RequireAllEnded(t, p).Failed)
	}, log.Option())
	require.Empty(t, log.Errs.All(), "the group heard of them")
}

func TestContinueOnErrorCancelsNothingAndJoinsAllErrors(t *testing.T) {
	var log HandlerLog
	OnTinyExecutors(t, 1, func(t *testing.T, e executor.Executor, p Owner) {
		alerts := len(log.Errs.All())
		g := executor.NewGroup(t.Context(), e, executor.ContinueOnError())
		for _, fn := range []func(context.Context) error{
			Failing(ErrFirst),
			func(context.Context) error { panic(ErrSecond) },
			func(context.Context) error { runtime.Goexit(); return nil },
			Taking(time.Second),
		} {
			require.NoError(t, g.Go(t.Context(), fn))
		}
		err := g.Wait()
		for _, want := range []error{ErrFirst, ErrSecond, executor.ErrGoexit} {
			require.ErrorIs(t, err, want)
		}
		require.EqualValues(t, 1, RequireAllEnded(t, p).Succeeded)
		require.Len(t, log.Errs.All(), alerts+2, "the handler still gets the panic and the Goexit")
	}, log.Option())
}

func TestGroupWaitOutlastsTheTasksThatTasksAdded(t *testing.T) {
	OnTinyExecutors(t, 1, func(t *testing.T, e executor.Executor, p Owner) {
		g := executor.NewGroup(t.Context(), e, executor.MaxInFlight(1))
		var visit func(depth int) func(context.Context) error
		visit = func(depth int) func(context.Context) error {
			return func(ctx context.Context) error {
				for i := 0; i < 3 && depth < 3; i++ {
					if err := g.Go(ctx, visit(depth+1)); err != nil {
						return err
					}
				}
				return Taking(time.Second)(ctx) // its context does not end with that of the task that added it
			}
		}
		require.NoError(t, g.Go(t.Context(), visit(0)))
		require.NoError(t, g.Wait())
		require.EqualValues(t, 1+3+9+27, RequireAllEnded(t, p).Succeeded)
	})
}

func TestMaxInFlightMakesGoWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, c := FixedPool(t, 8), new(Crowd)
		g, w := executor.NewGroup(t.Context(), p, executor.MaxInFlight(3)), NewStopwatch()
		var results []<-chan error
		for range 9 {
			results = append(results, GoCall(func() error { return g.Go(t.Context(), c.Visit) }))
		}
		stats := p.Stats()
		require.Equal(t, []int{3, 0, 6}, []int{stats.Active, stats.Queued, stats.Blocked})
		require.NoError(t, g.Wait())
		for _, result := range results {
			require.NoError(t, <-result)
		}
		require.Equal(t, 3, c.Peak())
		require.Equal(t, 3*time.Second, w.Elapsed())
	})
}

func TestAGroupsTasksRunUnderItsContextAndNotThatOfGo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		type key struct{}
		g := executor.NewGroup(context.WithValue(t.Context(), key{}, "group"), FixedPool(t, 1))
		caller, cancel := context.WithCancel(context.WithValue(t.Context(), key{}, "caller"))
		var values Recorder[any]
		for range 2 {
			require.NoError(t, g.Go(caller, func(ctx context.Context) error {
				values.Add(ctx.Value(key{}))
				return Taking(time.Second)(ctx)
			}))
		}
		cancel()
		require.NoError(t, g.Wait())
		require.Equal(t, []any{"group", "group"}, values.All())
	})
}

func TestTheContextOfGoBoundsTheWaitForRoomAndTheRefusalIsTheGroupsError(t *testing.T) {
	for name, limit := range map[string]int{"in the pool": 100, "in the group": 1} {
		t.Run(name, func(t *testing.T) {
			OnTinyExecutors(t, 1, func(t *testing.T, e executor.Executor, p Owner) {
				g, w := executor.NewGroup(t.Context(), e, executor.MaxInFlight(limit)), NewStopwatch()
				ctx, cancel := context.WithTimeout(t.Context(), time.Second)
				defer cancel()
				var err error
				for err == nil {
					err = g.Go(ctx, Taking(time.Hour))
				}
				require.ErrorIs(t, err, context.DeadlineExceeded)
				require.ErrorIs(t, g.Wait(), context.DeadlineExceeded)
				require.Equal(t, time.Second, w.Elapsed())
				require.EqualValues(t, 1, RequireAllEnded(t, p).Rejected)
			})
		})
	}
}

func TestAGroupWhoseContextEndsNeedsNoWorkerToFinish(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 1)
		HoldWorkers(t, p, 1)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		g := executor.NewGroup(ctx, p)
		for range 5 {
			require.NoError(t, g.Go(t.Context(), Forbidden(t)))
		}
		RequireNeverRan(t, g.Wait(), context.DeadlineExceeded)
		require.Zero(t, p.Stats().Queued)
	})
}

func TestShutdownRefusesTheGoThatWaitsAndFailsTheGroup(t *testing.T) {
	for name, stop := range map[string]func(Owner){"Shutdown": Owner.Shutdown, "ShutdownNow": func(p Owner) { p.ShutdownNow() }} {
		t.Run(name, func(t *testing.T) {
			OnTinyExecutors(t, 1, func(t *testing.T, e executor.Executor, p Owner) {
				g := executor.NewGroup(t.Context(), e, executor.ContinueOnError())
				var accepted, done atomic.Int32
				refused := GoCall(func() error {
					for ; ; accepted.Add(1) {
						if err := g.Go(t.Context(), Taking(time.Second), executor.OnDone(func(error) { done.Add(1) })); err != nil {
							return err
						}
					}
				})
				stop(p)
				require.ErrorIs(t, <-refused, executor.ErrShutdown)
				require.ErrorIs(t, g.Wait(), executor.ErrShutdown)
				require.Equal(t, accepted.Load(), done.Load())
				require.NoError(t, p.Close())
				RequireAllEnded(t, p)
			})
		})
	}
}

func TestGoIsRefusedOnceWaitHasReturned(t *testing.T) {
	g := executor.NewGroup(t.Context(), FixedPool(t, 1))
	require.NoError(t, g.Wait())
	require.ErrorIs(t, g.Go(t.Context(), Forbidden(t)), executor.ErrInvalid)
	require.ErrorIs(t, g.Go(t.Context(), nil), executor.ErrInvalid)
	require.NoError(t, g.Wait(), "its answer is final")
}

func TestAGoThatRacesWaitIsRefusedOrWaitedFor(t *testing.T) {
	p := FixedPool(t, 2)
	for range 500 {
		g := executor.NewGroup(t.Context(), p)
		var ran atomic.Bool
		result := make(chan error)
		go func() { result <- g.Go(t.Context(), func(context.Context) error { ran.Store(true); return nil }) }()
		runtime.Gosched()
		require.NoError(t, g.Wait())
		ranByThen := ran.Load()
		require.Equal(t, <-result == nil, ranByThen)
	}
}

func TestEachTaskAppliesToEveryTaskBeforeTheOptionsOfGo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var names Recorder[string]
		var done Recorder[error]
		p := FixedPool(t, 1, executor.WithHooks(executor.Hooks{
			AfterExecute: func(_ context.Context, task executor.Task, _ executor.Outcome) { names.Add(task.Name()) },
		}))
		g := executor.NewGroup(t.Context(), p, executor.ContinueOnError(),
			executor.EachTask(executor.Named("each"), executor.Timeout(time.Second)), executor.EachTask(executor.OnDone(done.Add)))
		require.NoError(t, g.Go(t.Context(), Taking(time.Hour)))
		require.NoError(t, g.Go(t.Context(), Taking(time.Hour), executor.Named("own")))
		require.ErrorIs(t, g.Wait(), context.DeadlineExceeded)
		require.Equal(t, []string{"each", "own"}, names.All())
		require.Equal(t, []error{context.DeadlineExceeded, context.DeadlineExceeded}, done.All())
	})
}

func TestBadArgumentsOfAGroupComeBackFromGoAndWait(t *testing.T) {
	p, ctx := FixedPool(t, 1), t.Context()
	var noContext context.Context
	for names, g := range map[string]*executor.Group{
		"context is nil":     executor.NewGroup(noContext, p),
		"executor is nil":    executor.NewGroup(ctx, nil),
		"executor is nil or": executor.NewGroup(ctx, (*executor.Limited)(nil)),
		"option 0 is nil":    executor.NewGroup(ctx, p, nil),
		"MaxInFlight is 0":   executor.NewGroup(ctx, p, executor.MaxInFlight(0)),
		"Timeout is 0s":      executor.NewGroup(ctx, p, executor.EachTask(executor.Timeout(0))),
		"zero value":         new(executor.Group),
	} {
		for _, err := range []error{g.Go(ctx, Forbidden(t)), g.Wait()} {
			assert.ErrorIs(t, err, executor.ErrInvalid)
			assert.ErrorContains(t, err, names)
		}
	}
	for names, add := range map[string]func(*executor.Group) error{
		"function is nil": func(g *executor.Group) error { return g.Go(ctx, nil) },
		"context is nil":  func(g *executor.Group) error { return g.Go(noContext, Forbidden(t)) },
	} {
		g := executor.NewGroup(ctx, p)
		for _, err := range []error{add(g), g.Wait()} {
			assert.ErrorIs(t, err, executor.ErrInvalid)
			assert.ErrorContains(t, err, names)
		}
	}
	require.Zero(t, p.Stats().Accepted+p.Stats().Rejected)
}

func TestALongLivedGroupForgetsItsFinishedTasks(t *testing.T) {
	const n = 100_000
	p := FixedPool(t, 2)
	g := executor.NewGroup(t.Context(), p)
	before := HeapInUse()
	for range n {
		require.NoError(t, g.Go(t.Context(), Noop))
	}
	require.NoError(t, p.AwaitIdle(t.Context()))
	require.Less(t, HeapInUse()-before, int64(n), "under a byte for each")
	require.NoError(t, g.Wait())
}

func TestANestedWaitIsNotHeldUpByAnOutsideGoThatWaitsForRoom(t *testing.T) {
	for name, waitAfter := range map[string]time.Duration{"Go blocks first": time.Second, "Wait parks first": 0} {
		InBubble(t, name, func(t *testing.T) {
			p := FixedPool(t, 2, executor.WithQueueCap(1))
			groups, first := make(chan *executor.Group), make(chan struct{})
			outer := Accepted(t, p, func(ctx context.Context) error {
				g := executor.NewGroup(ctx, p)
				assert.NoError(t, g.Go(ctx, func(context.Context) error { <-first; return nil })) // on the other worker
				groups <- g
				time.Sleep(waitAfter)
				return g.Wait()
			})
			g := <-groups
			synctest.Wait()
			require.NoError(t, p.Execute(func() {})) // fills the queue
			// Only the waiting task's worker can run this, and until then neither worker makes room.
			require.NoError(t, g.Go(t.Context(), func(context.Context) error { close(first); return nil }))
			require.NoError(t, AwaitErr(outer))
		})
	}
}

func TestAfterShutdownNowAGroupCancelsWithItsCauseWhicheverTaskFailsFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var groupCtx context.Context
		p := FixedPool(t, 1, executor.WithHooks(executor.Hooks{
			AfterExecute: func(_ context.Context, task executor.Task, _ executor.Outcome) { groupCtx = task.Context() },
		}))
		g := executor.NewGroup(t.Context(), p)
		require.NoError(t, g.Go(t.Context(), func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }))
		synctest.Wait()
		p.ShutdownNow()
		require.ErrorIs(t, g.Wait(), context.Canceled)
		assert.Equal(t, executor.ErrShutdown, context.Cause(groupCtx))
	})
}
