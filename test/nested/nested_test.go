package nested_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	. "github.com/executor/executor/internal/pooltest"
	"github.com/executor/executor/internal/seeded"
)

// A deadlock in these tests shows as synctest's panic that all goroutines are blocked.

// fanOut runs fn n times on e, and waits for them all.
type fanOut func(ctx context.Context, e executor.Executor, n int, fn func(context.Context) error) error

func mapFanOut(mapper IntMapper) fanOut {
	return func(ctx context.Context, e executor.Executor, n int, fn func(context.Context) error) error {
		_, errs := Gather(mapper(ctx, e, Below(n), func(ctx context.Context, _ int) (int, error) { return 0, fn(ctx) }, executor.MaxInFlight(3)))
		return errors.Join(errs...)
	}
}

// fanOuts is every way to wait for tasks.
var fanOuts = []struct {
	name string
	run  fanOut
}{
	{"Get", func(ctx context.Context, e executor.Executor, n int, fn func(context.Context) error) (err error) {
		var futures []*executor.Future[struct{}]
		for range n {
			f, refused := e.Submit(ctx, fn, executor.OnFull(executor.Block))
			if err = errors.Join(err, refused); refused == nil {
				futures = append(futures, f)
			}
		}
		for _, f := range slices.Backward(futures) {
			err = errors.Join(err, Refusal(f.Get(ctx)))
		}
		return err
	}},
	{"Group", func(ctx context.Context, e executor.Executor, n int, fn func(context.Context) error) error {
		g := executor.NewGroup(ctx, e, executor.MaxInFlight(2))
		for range n {
			_ = g.Go(ctx, fn) // Wait returns it
		}
		return g.Wait()
	}},
	{"InvokeAll", func(ctx context.Context, e executor.Executor, n int, fn func(context.Context) error) error {
		return Refusal(executor.InvokeAll(ctx, e, slices.Repeat(IntTasks{func(ctx context.Context) (int, error) { return 0, fn(ctx) }}, n)))
	}},
	{"InvokeAny", func(ctx context.Context, e executor.Executor, n int, fn func(context.Context) error) error {
		var left atomic.Int32
		left.Store(int32(n))
		return Refusal(executor.InvokeAny(ctx, e, slices.Repeat(IntTasks{func(ctx context.Context) (int, error) {
			if err := fn(ctx); err != nil || left.Add(-1) > 0 { // only the last succeeds
				return 0, errors.Join(err, ErrFirst)
			}
			return 0, nil
		}}, n)))
	}},
	{"Map", mapFanOut(executor.Map[int, int])},
	{"MapUnordered", mapFanOut(executor.MapUnordered[int, int])},
}

func TestAHundredTasksThatEachWaitForTenAllFinish(t *testing.T) {
	for _, workers := range []int{16, 1} {
		for _, fan := range fanOuts {
			InBubble(t, fmt.Sprint(fan.name, " on ", workers), func(t *testing.T) {
				p, c := FixedPool(t, workers, executor.WithQueueCap(8)), new(Crowd)
				require.NoError(t, fanOuts[0].run(t.Context(), p, 100, func(ctx context.Context) error { return fan.run(ctx, p, 10, c.Visit) }))
				stats := RequireAllEnded(t, p)
				require.EqualValues(t, 1100, stats.Succeeded+stats.Failed)
				require.Equal(t, workers, stats.Largest)
				require.LessOrEqual(t, c.Peak(), workers)
			})
		}
	}
}

func TestEveryKindOfWaitNestsOnEveryExecutorWithOneWorker(t *testing.T) {
	for _, fan := range fanOuts {
		t.Run(fan.name, func(t *testing.T) {
			OnTinyExecutors(t, 1, func(t *testing.T, e executor.Executor, p Owner) {
				c := new(Crowd)
				require.NoError(t, SubmitAndWait(t.Context(), e, func(ctx context.Context) error {
					return fan.run(ctx, e, 5, func(ctx context.Context) error { return fan.run(ctx, e, 4, c.Visit) })
				}))
				stats := RequireAllEnded(t, p)
				require.EqualValues(t, 1+5+20, stats.Succeeded+stats.Failed)
				require.Equal(t, 1, c.Peak())
			})
		})
	}
}

func TestANestedSubmitPassesTheBoundsThatHoldBackOutsiders(t *testing.T) {
	for _, bound := range []string{"capacity", "Waiting"} {
		InBubble(t, bound, func(t *testing.T) {
			p := FixedPool(t, 1, executor.WithQueueCap(1))
			e := map[string]executor.Executor{"capacity": p, "Waiting": BulkheadOn(t, p, 1, 1)}[bound]
			var order Recorder[int]
			Granted(e.Submit(t.Context(), func(ctx context.Context) error {
				derived, cancel := context.WithTimeout(ctx, time.Hour)
				defer cancel()
				for i := range 5 {
					assert.NoError(t, e.ExecuteContext(derived, Adding(&order, i), executor.Detached()))
				}
				assert.ErrorIs(t, e.ExecuteContext(ctx, Forbidden(t), executor.OnFull(executor.Abort)), executor.ErrFull, "it would not have waited")
				return Taking(time.Second)(ctx)
			}))
			synctest.Wait()
			outsider := GoCall(func() error { return e.ExecuteContext(t.Context(), Adding(&order, 5)) })
			require.Empty(t, outsider)
			require.Equal(t, 5, p.Stats().Queued)
			Elapse(time.Second)
			require.Equal(t, []int{0, 1, 2, 3, 4, 5}, order.All(), "each starts in its turn")
		})
	}
}

func TestACallIsNotNestedUnderATaskThatHasReturnedOrIsOnAnotherPool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, other := FixedPool(t, 1, executor.WithQueueCap(1)), FixedPool(t, 1)
		var stale context.Context
		require.NoError(t, SubmitAndWait(t.Context(), p, func(ctx context.Context) error { stale = context.WithoutCancel(ctx); return nil }))
		HoldWorkers(t, p, 1)
		queued := Granted(p.Submit(t.Context(), Forbidden(t)))
		try := func(ctx context.Context) error {
			assert.ErrorIs(t, p.ExecuteContext(ctx, Forbidden(t), executor.MaxWait(time.Second)), executor.ErrFull)
			ctx, cancel := context.WithTimeout(ctx, time.Second)
			defer cancel()
			return Refusal(queued.Get(ctx))
		}
		require.Equal(t, context.DeadlineExceeded, try(stale))
		require.Equal(t, context.DeadlineExceeded, SubmitAndWait(t.Context(), other, try))
		require.True(t, queued.Cancel())
	})
}

func TestACallIsStillNestedByWayOfAnotherPoolOrOfATaskThatHasReturned(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, other := FixedPool(t, 1, executor.WithQueueCap(0)), FixedPool(t, 1)
		require.NoError(t, SubmitAndWait(t.Context(), p, func(ctx context.Context) error {
			var child context.Context
			return errors.Join(
				SubmitAndWait(ctx, other, func(ctx context.Context) error { return SubmitAndWait(ctx, p, Noop) }),
				SubmitAndWait(ctx, p, func(ctx context.Context) error { child = context.WithoutCancel(ctx); return nil }),
				SubmitAndWait(child, p, Noop))
		}))
		require.EqualValues(t, 4, p.Stats().Succeeded)
	})
}

func TestANestedWaitRunsTheAwaitedTaskAndNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var order Recorder[string]
		p := BuildPool(t, executor.NewSingle, executor.WithHooks(executor.Hooks{
			AfterExecute: func(_ context.Context, task executor.Task, _ executor.Outcome) { order.Add(task.Name()) },
		}))
		Granted(p.Submit(t.Context(), func(ctx context.Context) error {
			Granted(p.Submit(t.Context(), Noop, executor.Named("ahead")))
			return SubmitAndWait(ctx, p, func(context.Context) error {
				stats := p.Stats()
				assert.Equal(t, []int{1, 2, 1}, []int{stats.Workers, stats.Active, stats.Queued})
				return nil
			}, executor.Named("awaited"))
		}, executor.Named("waiter")))
		synctest.Wait()
		require.Equal(t, []string{"awaited", "waiter", "ahead"}, order.All())
	})
}

func TestANestedWaitReturnsNoSoonerThanTheTaskThatItRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, w := FixedPool(t, 1), NewStopwatch()
		require.NoError(t, SubmitAndWait(t.Context(), p, func(ctx context.Context) error {
			f := Granted(p.Submit(t.Context(), Taking(time.Minute)))
			ctx, cancel := context.WithTimeout(ctx, time.Second)
			defer cancel()
			return Refusal(f.Get(ctx))
		}))
		require.Equal(t, time.Minute, w.Elapsed())
	})
}

func TestANestedWaitForATaskThatRunsElsewhereCanGiveUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 2)
		f := Granted(p.Submit(t.Context(), Taking(time.Minute)))
		err := SubmitAndWait(t.Context(), p, func(ctx context.Context) error { return Refusal(f.Get(ctx)) }, executor.Timeout(time.Second))
		require.Equal(t, context.DeadlineExceeded, err)
		require.Equal(t, executor.TaskRunning, f.State())
	})
}

func TestATaskOnALentWorkerEndsLikeAnyOther(t *testing.T) {
	OnTinyExecutors(t, 1, func(t *testing.T, e executor.Executor, p Owner) {
		block := executor.OnFull(executor.Block)
		var inner *executor.Future[struct{}]
		outer := SubmitAndWait(t.Context(), e, func(ctx context.Context) error {
			assert.ErrorAs(t, SubmitAndWait(ctx, e, func(context.Context) error { panic("lent") }, block), new(*executor.PanicError))
			assert.Equal(t, context.DeadlineExceeded, SubmitAndWait(ctx, e, Taking(time.Hour), block, executor.Timeout(time.Second)))
			assert.NoError(t, ctx.Err(), "the lender is unharmed")
			inner = Granted(e.Submit(ctx, func(context.Context) error { runtime.Goexit(); return nil }, block))
			return errors.Join(ErrFirst, Refusal(inner.Get(ctx)))
		})
		require.Equal(t, executor.ErrGoexit, outer, "Goexit ends the lender too")
		require.Equal(t, executor.ErrGoexit, ErrorNow(t, inner))
		require.NoError(t, SubmitAndWait(t.Context(), e, Noop))
		require.Equal(t, 1, RequireAllEnded(t, p).Workers)
	}, new(HandlerLog).Option())
}

func TestATaskOnACallerLendsThatGoroutine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 1, executor.WithQueueCap(0))
		HoldWorkers(t, p, 1)
		require.NoError(t, SubmitAndWait(t.Context(), p, func(ctx context.Context) error { return SubmitAndWait(ctx, p, Noop) },
			executor.OnFull(executor.CallerRuns)))
		require.EqualValues(t, 2, p.Stats().Succeeded)
	})
}

func TestAWorkerIsLentToOneCallAtATime(t *testing.T) {
	OnTinyQueues(t, 1, func(t *testing.T, p *executor.Pool) {
		c, w := new(Crowd), NewStopwatch()
		require.NoError(t, SubmitAndWait(t.Context(), p, func(ctx context.Context) error {
			results := make(chan error)
			for range 3 {
				go func() { results <- SubmitAndWait(ctx, p, c.Visit) }()
			}
			return errors.Join(<-results, <-results, <-results)
		}))
		require.Equal(t, 1, c.Peak())
		require.Equal(t, 3*time.Second, w.Elapsed())
	})
}

func TestALoanThatOutlastsItsLenderKeepsTheWorkerAndTheSlot(t *testing.T) {
	for _, kept := range []string{"worker", "slot"} {
		InBubble(t, kept, func(t *testing.T) {
			var e executor.Executor = FixedPool(t, 1)
			if kept == "slot" {
				e = BulkheadOn(t, FixedPool(t, 4), 1, 5)
			}
			w := NewStopwatch()
			require.NoError(t, SubmitAndWait(t.Context(), e, func(ctx context.Context) error {
				go func() { assert.NoError(t, SubmitAndWait(context.WithoutCancel(ctx), e, Taking(time.Minute))) }()
				return Taking(time.Second)(ctx)
			}))
			require.Equal(t, time.Second, w.Elapsed())
			require.NoError(t, SubmitAndWait(t.Context(), e, w.Task()))
			require.Equal(t, Times(time.Minute, 1), w.All())
		})
	}
}

func TestANestedWaitRunsThoseAheadInTheLineFirst(t *testing.T) {
	OnTinyQueues(t, 1, func(t *testing.T, p *executor.Pool) {
		k := KeysOn[string](t, p, 1, executor.Unbounded)
		var order Recorder[string]
		require.NoError(t, SubmitAndWait(t.Context(), p, func(ctx context.Context) error {
			add := func(name string) *executor.Future[struct{}] {
				return Granted(k.For(name[:1]).Submit(ctx, Adding(&order, name), executor.Detached()))
			}
			add("b1")
			add("a1")
			add("a2")
			awaited := add("a3")
			add("a4")
			err := Refusal(awaited.Get(ctx))
			assert.Equal(t, []string{"a1", "a2", "a3"}, order.All())
			return err
		}))
	})
}

func TestALinesLimitHoldsOnALentWorker(t *testing.T) {
	OnTinyQueues(t, 2, func(t *testing.T, p *executor.Pool) {
		k, w := KeysOn[string](t, p, 1, 5), NewStopwatch()
		Granted(k.For("busy").Submit(t.Context(), func(context.Context) error {
			time.Sleep(time.Minute)
			return p.Resize(1, 1) // this worker leaves, so only the lent one can go on
		}))
		require.NoError(t, SubmitAndWait(t.Context(), k.For("other"), func(ctx context.Context) error {
			return SubmitAndWait(ctx, k.For("busy"), w.Task())
		}))
		require.Equal(t, Times(time.Minute, 1), w.All())
	})
}

func TestASlotIsLentByItsHolderAndTheAwaitedTaskPassesTheLine(t *testing.T) {
	OnTinyQueues(t, 1, func(t *testing.T, p *executor.Pool) {
		l := BulkheadOn(t, p, 1, 1)
		var order Recorder[string]
		Granted(l.Submit(t.Context(), func(ctx context.Context) error {
			Granted(l.Submit(t.Context(), Adding(&order, "ahead")))
			assert.NoError(t, SubmitAndWait(ctx, l, Adding(&order, "child")))
			return SubmitAndWait(ctx, p, func(ctx context.Context) error { return SubmitAndWait(ctx, l, Adding(&order, "grandchild")) })
		}))
		synctest.Wait()
		require.Equal(t, []string{"child", "grandchild", "ahead"}, order.All())
	})
}

func TestALentSlotIsOneSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, w := BulkheadOn(t, FixedPool(t, 4), 2, 5), NewStopwatch()
		Granted(l.Submit(t.Context(), Taking(time.Second)))
		Granted(l.Submit(t.Context(), func(ctx context.Context) error { return SubmitAndWait(ctx, l, Taking(time.Hour)) }))
		synctest.Wait()
		for range 2 {
			Granted(l.Submit(t.Context(), w.Task(time.Second)))
		}
		Elapse(time.Minute)
		require.Equal(t, Times(time.Second, 1, 2), w.All())
	})
}

func TestTasksThatWaitOnEachOthersLinesStayStuckUntilAContextEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k := KeysOn[bool](t, FixedPool(t, 2), 1, 1)
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		cross := func(key bool) *executor.Future[struct{}] {
			return Granted(k.For(key).Submit(ctx, func(ctx context.Context) error {
				time.Sleep(time.Second)
				return SubmitAndWait(ctx, k.For(!key), Forbidden(t))
			}))
		}
		for _, f := range []*executor.Future[struct{}]{cross(false), cross(true)} {
			require.ErrorIs(t, Refusal(f.Get(t.Context())), context.DeadlineExceeded)
		}
	})
}

func TestANestedGroupWaitRunsATaskThatIsAddedWhileItSleeps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 2)
		require.NoError(t, SubmitAndWait(t.Context(), p, func(ctx context.Context) error {
			g := executor.NewGroup(ctx, p)
			started, added := make(chan struct{}), make(chan struct{})
			assert.NoError(t, g.Go(ctx, func(ctx context.Context) error {
				close(started)
				time.Sleep(time.Second)
				err := g.Go(ctx, func(context.Context) error { close(added); return nil })
				<-added // lends nothing
				return err
			}))
			<-started
			return g.Wait()
		}))
	})
}

func TestANestedWaitForATimerRunsItWhenItIsDue(t *testing.T) {
	nested := func(t *testing.T, start func(*executor.ScheduledPool) SeriesFuture) (f SeriesFuture) {
		s := TimerPool(t, 1)
		f = start(s)
		outer := Granted(s.Submit(t.Context(), func(ctx context.Context) error { return Refusal(f.Get(ctx)) }))
		t.Cleanup(func() { require.NoError(t, ErrorNow(t, outer)) })
		synctest.Wait()
		return f
	}
	for name, resetTo := range map[string]time.Duration{"reset to sooner": time.Second, "reset to later": time.Hour} {
		InBubble(t, name, func(t *testing.T) {
			w := NewStopwatch()
			f := nested(t, func(s *executor.ScheduledPool) SeriesFuture {
				return Granted(s.Schedule(t.Context(), time.Minute, w.Task()))
			})
			require.True(t, f.Reset(resetTo))
			Elapse(2 * time.Hour)
			require.Equal(t, []time.Duration{resetTo}, w.All())
		})
	}
	InBubble(t, "each run of a series", func(t *testing.T) {
		w, want := NewStopwatch(), Times(time.Minute, 5, 6, 60)
		nested(t, func(s *executor.ScheduledPool) SeriesFuture {
			return Granted(s.ScheduleOn(t.Context(), OnlyAfter(want...), w.Task()))
		})
		Elapse(2 * time.Hour)
		require.Equal(t, want, w.All())
	})
}

func TestNestedWorkIsAcceptedAfterShutdownAndRefusedAfterShutdownNow(t *testing.T) {
	OnTinyExecutors(t, 1, func(t *testing.T, e executor.Executor, p Owner) {
		require.NoError(t, SubmitAndWait(t.Context(), e, func(ctx context.Context) error {
			p.Shutdown()
			assert.ErrorIs(t, e.ExecuteContext(t.Context(), Forbidden(t)), executor.ErrShutdown)
			for _, fan := range fanOuts {
				assert.NoError(t, fan.run(ctx, e, 4, Noop), fan.name)
			}
			p.ShutdownNow()
			for _, ctx := range []context.Context{ctx, context.WithoutCancel(ctx)} {
				assert.ErrorIs(t, e.ExecuteContext(ctx, Forbidden(t)), executor.ErrShutdown)
			}
			return nil
		}))
		require.NoError(t, p.Close())
		require.EqualValues(t, 1+4*len(fanOuts), RequireAllEnded(t, p).Accepted)
	})
}

func TestNestedWorkAddedAfterShutdownGetsWorkersAgain(t *testing.T) {
	OnTinyQueues(t, 3, func(t *testing.T, p *executor.Pool) {
		p.Prestart()
		c := new(Crowd)
		Granted(p.Submit(t.Context(), func(ctx context.Context) error {
			time.Sleep(time.Second) // the idle workers have left
			for range 6 {
				assert.NoError(t, p.ExecuteContext(ctx, c.Visit, executor.Detached()))
			}
			return nil
		}))
		require.NoError(t, p.Close())
		require.EqualValues(t, 7, RequireAllEnded(t, p).Succeeded)
		require.Equal(t, 3, c.Peak())
	})
}

func TestAfterShutdownANestedScheduleIsAcceptedOnlyIfItIsDueAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := TimerPool(t, 1, executor.WithDelayedAfterShutdown(true), executor.WithPeriodicAfterShutdown(true))
		require.NoError(t, SubmitAndWait(t.Context(), s, func(ctx context.Context) error {
			s.Shutdown()
			assert.ErrorIs(t, s.ExecuteAfter(ctx, 1, Forbidden(t)), executor.ErrShutdown)
			assert.ErrorIs(t, Refusal(s.ScheduleAtFixedRate(ctx, 0, 1, Forbidden(t))), executor.ErrShutdown)
			return s.ExecuteAfter(ctx, 0, Noop, executor.Detached())
		}))
		require.NoError(t, s.Close())
		require.EqualValues(t, 2, s.Stats().Succeeded)
	})
}

// nestedStorm grows random trees of tasks that wait for their children.
type nestedStorm struct {
	// A task uses the executor that it runs on or a later one, so no two wait on each other's lines.
	executors []executor.Executor
	leaves    Crowd
	planned   atomic.Uint64
}

func (s *nestedStorm) grow(ctx context.Context, seed uint64, from, depth int) error {
	rng := rand.New(rand.NewPCG(seed, 0))
	if depth == 0 {
		s.leaves.Change(1)
		defer s.leaves.Change(-1)
		time.Sleep(time.Duration(rng.IntN(3)))
		return nil
	}
	n, on := 1+rng.IntN(4), from+rng.IntN(len(s.executors)-from)
	s.planned.Add(uint64(n))
	var seeds atomic.Uint64
	seeds.Store(rng.Uint64())
	return fanOuts[rng.IntN(len(fanOuts))].run(ctx, s.executors[on], n, func(ctx context.Context) error {
		return s.grow(ctx, seeds.Add(1), on, depth-1)
	})
}

func TestAStormOfNestedWaitsOnTinyPoolsNeverDeadlocks(t *testing.T) {
	seed := seeded.Seed(t)
	for round := range uint64(120) {
		rng := rand.New(rand.NewPCG(seed, round))
		synctest.Test(t, func(t *testing.T) {
			var (
				storm   nestedStorm
				p       Owner
				workers = 1 + rng.IntN(3)
			)
			if kind := rng.IntN(len(TinyQueues) + 1); kind == len(TinyQueues) {
				s := TimerPool(t, workers, executor.WithQueueCap(1))
				p, storm.executors = s, []executor.Executor{s}
			} else {
				pool := FixedPool(t, workers, executor.WithQueue(TinyQueues[kind].Make()))
				k := KeysOn[int](t, pool, 1, rng.IntN(2))
				p, storm.executors = pool, []executor.Executor{pool, BulkheadOn(t, pool, 1+rng.IntN(2), rng.IntN(2)), k.For(0), k.For(1)}
			}
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			results := make(chan error)
			for range 3 {
				seed := rng.Uint64()
				go func() { results <- storm.grow(ctx, seed, 0, 4) }()
			}
			for range 5 {
				time.Sleep(time.Duration(rng.IntN(5)))
				p.Pause()
				time.Sleep(time.Duration(rng.IntN(2)))
				p.Resume()
			}
			upsets := []func(){cancel, p.Shutdown, func() { p.ShutdownNow() }}
			upset := rng.IntN(2 * len(upsets))
			if upset < len(upsets) {
				upsets[upset]()
			}
			err := errors.Join(<-results, <-results, <-results)
			require.NoError(t, p.Close())
			stats := RequireAllEnded(t, p)
			require.LessOrEqual(t, storm.leaves.Peak(), workers, "round %d", round)
			if upset >= len(upsets) {
				require.NoError(t, err, "round %d", round)
				require.Equal(t, storm.planned.Load(), stats.Succeeded+stats.Failed, "round %d", round)
			}
		})
	}
}

func TestAWorkerWhoseLoanOutlastsItsTaskTakesNothingFromABacklog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, w := FixedPool(t, 1), NewStopwatch()
		release := HoldWorkers(t, p, 1)
		var lent *executor.Future[struct{}]
		Accepted(t, p, func(ctx context.Context) error {
			GoCall(func() error { return Refusal(lent.Get(ctx)) })
			return nil
		})
		next := Accepted(t, p, w.Task())
		lent = Accepted(t, p, w.Task(time.Second))
		release()
		require.NoError(t, AwaitErr(next))
		require.Equal(t, Times(time.Second, 0, 1), w.All())
	})
}

func TestANestedWaitForASeriesRunsTheRunThatIsArmedWhileItSleeps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, w := TimerPool(t, 2), NewStopwatch()
		want := Times(time.Second, 1, 10)
		series := Granted(s.ScheduleOn(t.Context(), OnlyAfter(want...), w.Task(3*time.Second)))
		waiting := Granted(s.Schedule(t.Context(), 2*time.Second, func(ctx context.Context) error { return Refusal(series.Get(ctx)) }))
		Granted(s.Schedule(t.Context(), 3*time.Second, Taking(time.Hour)))
		require.NoError(t, Refusal(waiting.Get(t.Context())))
		require.Equal(t, want, w.All())
	})
}
