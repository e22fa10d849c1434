package executor_test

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
)

// A deadlock in these tests shows as synctest's panic that all goroutines are blocked.

func submitAndWait(ctx context.Context, e executor.Executor, fn func(context.Context) error, opts ...executor.TaskOption) error {
	f, err := e.Submit(ctx, fn, opts...)
	if err != nil {
		return err
	}
	return refusal(f.Get(ctx))
}

// fanOut runs fn n times on e, and waits for them all.
type fanOut func(ctx context.Context, e executor.Executor, n int, fn func(context.Context) error) error

func mapFanOut(mapper intMapper) fanOut {
	return func(ctx context.Context, e executor.Executor, n int, fn func(context.Context) error) error {
		_, errs := gather(mapper(ctx, e, below(n), func(ctx context.Context, _ int) (int, error) { return 0, fn(ctx) }, executor.MaxInFlight(3)))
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
			err = errors.Join(err, refusal(f.Get(ctx)))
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
		return refusal(executor.InvokeAll(ctx, e, slices.Repeat(intTasks{func(ctx context.Context) (int, error) { return 0, fn(ctx) }}, n)))
	}},
	{"InvokeAny", func(ctx context.Context, e executor.Executor, n int, fn func(context.Context) error) error {
		var left atomic.Int32
		left.Store(int32(n))
		return refusal(executor.InvokeAny(ctx, e, slices.Repeat(intTasks{func(ctx context.Context) (int, error) {
			if err := fn(ctx); err != nil || left.Add(-1) > 0 { // only the last succeeds
				return 0, errors.Join(err, errFirst)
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
			inBubble(t, fmt.Sprint(fan.name, " on ", workers), func(t *testing.T) {
				p, c := fixedPool(t, workers, executor.WithQueueCap(8)), new(crowd)
				require.NoError(t, fanOuts[0].run(t.Context(), p, 100, func(ctx context.Context) error { return fan.run(ctx, p, 10, c.visit) }))
				stats := requireAllEnded(t, p)
				require.EqualValues(t, 1100, stats.Succeeded+stats.Failed)
				require.Equal(t, workers, stats.Largest)
				require.LessOrEqual(t, c.peak(), workers)
			})
		}
	}
}

func TestEveryKindOfWaitNestsOnEveryExecutorWithOneWorker(t *testing.T) {
	for _, fan := range fanOuts {
		t.Run(fan.name, func(t *testing.T) {
			onTinyExecutors(t, 1, func(t *testing.T, e executor.Executor, p owner) {
				c := new(crowd)
				require.NoError(t, submitAndWait(t.Context(), e, func(ctx context.Context) error {
					return fan.run(ctx, e, 5, func(ctx context.Context) error { return fan.run(ctx, e, 4, c.visit) })
				}))
				stats := requireAllEnded(t, p)
				require.EqualValues(t, 1+5+20, stats.Succeeded+stats.Failed)
				require.Equal(t, 1, c.peak())
			})
		})
	}
}

func TestANestedSubmitPassesTheBoundsThatHoldBackOutsiders(t *testing.T) {
	for _, bound := range []string{"capacity", "Waiting"} {
		inBubble(t, bound, func(t *testing.T) {
			p := fixedPool(t, 1, executor.WithQueueCap(1))
			e := map[string]executor.Executor{"capacity": p, "Waiting": bulkheadOn(t, p, 1, 1)}[bound]
			var order recorder[int]
			granted(e.Submit(t.Context(), func(ctx context.Context) error {
				derived, cancel := context.WithTimeout(ctx, time.Hour)
				defer cancel()
				for i := range 5 {
					assert.NoError(t, e.ExecuteContext(derived, noting(&order, i), executor.Detached()))
				}
				assert.ErrorIs(t, e.ExecuteContext(ctx, forbidden(t), executor.OnFull(executor.Abort)), executor.ErrFull, "it would not have waited")
				return taking(time.Second)(ctx)
			}))
			synctest.Wait()
			outsider := inBackground(func() error { return e.ExecuteContext(t.Context(), noting(&order, 5)) })
			require.Empty(t, outsider)
			require.Equal(t, 5, p.Stats().Queued)
			elapse(time.Second)
			require.Equal(t, []int{0, 1, 2, 3, 4, 5}, order.all(), "each starts in its turn")
		})
	}
}

func TestACallIsNotNestedUnderATaskThatHasReturnedOrIsOnAnotherPool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, other := fixedPool(t, 1, executor.WithQueueCap(1)), fixedPool(t, 1)
		var stale context.Context
		require.NoError(t, submitAndWait(t.Context(), p, func(ctx context.Context) error { stale = context.WithoutCancel(ctx); return nil }))
		holdWorkers(t, p, 1)
		queued := granted(p.Submit(t.Context(), forbidden(t)))
		try := func(ctx context.Context) error {
			assert.ErrorIs(t, p.ExecuteContext(ctx, forbidden(t), executor.MaxWait(time.Second)), executor.ErrFull)
			ctx, cancel := context.WithTimeout(ctx, time.Second)
			defer cancel()
			return refusal(queued.Get(ctx))
		}
		require.Equal(t, context.DeadlineExceeded, try(stale))
		require.Equal(t, context.DeadlineExceeded, submitAndWait(t.Context(), other, try))
		require.True(t, queued.Cancel())
	})
}

func TestACallIsStillNestedByWayOfAnotherPoolOrOfATaskThatHasReturned(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, other := fixedPool(t, 1, executor.WithQueueCap(0)), fixedPool(t, 1)
		require.NoError(t, submitAndWait(t.Context(), p, func(ctx context.Context) error {
			var child context.Context
			return errors.Join(
				submitAndWait(ctx, other, func(ctx context.Context) error { return submitAndWait(ctx, p, noop) }),
				submitAndWait(ctx, p, func(ctx context.Context) error { child = context.WithoutCancel(ctx); return nil }),
				submitAndWait(child, p, noop))
		}))
		require.EqualValues(t, 4, p.Stats().Succeeded)
	})
}

func TestANestedWaitRunsTheAwaitedTaskAndNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var order recorder[string]
		p := buildPool(t, executor.NewSingle, executor.WithHooks(executor.Hooks{
			AfterExecute: func(_ context.Context, task executor.Task, _ executor.Outcome) { order.add(task.Name()) },
		}))
		granted(p.Submit(t.Context(), func(ctx context.Context) error {
			granted(p.Submit(t.Context(), noop, executor.Named("ahead")))
			return submitAndWait(ctx, p, func(context.Context) error {
				stats := p.Stats()
				assert.Equal(t, []int{1, 2, 1}, []int{stats.Workers, stats.Active, stats.Queued})
				return nil
			}, executor.Named("awaited"))
		}, executor.Named("waiter")))
		synctest.Wait()
		require.Equal(t, []string{"awaited", "waiter", "ahead"}, order.all())
	})
}

func TestANestedWaitReturnsNoSoonerThanTheTaskThatItRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, w := fixedPool(t, 1), newStopwatch()
		require.NoError(t, submitAndWait(t.Context(), p, func(ctx context.Context) error {
			f := granted(p.Submit(t.Context(), taking(time.Minute)))
			ctx, cancel := context.WithTimeout(ctx, time.Second)
			defer cancel()
			return refusal(f.Get(ctx))
		}))
		require.Equal(t, time.Minute, w.elapsed())
	})
}

func TestANestedWaitForATaskThatRunsElsewhereCanGiveUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := fixedPool(t, 2)
		f := granted(p.Submit(t.Context(), taking(time.Minute)))
		err := submitAndWait(t.Context(), p, func(ctx context.Context) error { return refusal(f.Get(ctx)) }, executor.Timeout(time.Second))
		require.Equal(t, context.DeadlineExceeded, err)
		require.Equal(t, executor.TaskRunning, f.State())
	})
}

func TestATaskOnALentWorkerEndsLikeAnyOther(t *testing.T) {
	onTinyExecutors(t, 1, func(t *testing.T, e executor.Executor, p owner) {
		block := executor.OnFull(executor.Block)
		var inner *executor.Future[struct{}]
		outer := submitAndWait(t.Context(), e, func(ctx context.Context) error {
			assert.ErrorAs(t, submitAndWait(ctx, e, func(context.Context) error { panic("lent") }, block), new(*executor.PanicError))
			assert.Equal(t, context.DeadlineExceeded, submitAndWait(ctx, e, taking(time.Hour), block, executor.Timeout(time.Second)))
			assert.NoError(t, ctx.Err(), "the lender is unharmed")
			inner = granted(e.Submit(ctx, func(context.Context) error { runtime.Goexit(); return nil }, block))
			return errors.Join(errFirst, refusal(inner.Get(ctx)))
		})
		require.Equal(t, executor.ErrGoexit, outer, "Goexit ends the lender too")
		require.Equal(t, executor.ErrGoexit, errorNow(t, inner))
		require.NoError(t, submitAndWait(t.Context(), e, noop))
		require.Equal(t, 1, requireAllEnded(t, p).Workers)
	}, new(handlerLog).option())
}

func TestATaskOnACallerLendsThatGoroutine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := fixedPool(t, 1, executor.WithQueueCap(0))
		holdWorkers(t, p, 1)
		require.NoError(t, submitAndWait(t.Context(), p, func(ctx context.Context) error { return submitAndWait(ctx, p, noop) },
			executor.OnFull(executor.CallerRuns)))
		require.EqualValues(t, 2, p.Stats().Succeeded)
	})
}

func TestAWorkerIsLentToOneCallAtATime(t *testing.T) {
	onTinyQueues(t, 1, func(t *testing.T, p *executor.Pool) {
		c, w := new(crowd), newStopwatch()
		require.NoError(t, submitAndWait(t.Context(), p, func(ctx context.Context) error {
			results := make(chan error)
			for range 3 {
				go func() { results <- submitAndWait(ctx, p, c.visit) }()
			}
			return errors.Join(<-results, <-results, <-results)
		}))
		require.Equal(t, 1, c.peak())
		require.Equal(t, 3*time.Second, w.elapsed())
	})
}

func TestALoanThatOutlastsItsLenderKeepsTheWorkerAndTheSlot(t *testing.T) {
	for _, kept := range []string{"worker", "slot"} {
		inBubble(t, kept, func(t *testing.T) {
			var e executor.Executor = fixedPool(t, 1)
			if kept == "slot" {
				e = bulkheadOn(t, fixedPool(t, 4), 1, 5)
			}
			w := newStopwatch()
			require.NoError(t, submitAndWait(t.Context(), e, func(ctx context.Context) error {
				go func() { assert.NoError(t, submitAndWait(context.WithoutCancel(ctx), e, taking(time.Minute))) }()
				return taking(time.Second)(ctx)
			}))
			require.Equal(t, time.Second, w.elapsed())
			require.NoError(t, submitAndWait(t.Context(), e, w.task()))
			require.Equal(t, times(time.Minute, 1), w.all())
		})
	}
}

func TestANestedWaitRunsThoseAheadInTheLineFirst(t *testing.T) {
	onTinyQueues(t, 1, func(t *testing.T, p *executor.Pool) {
		k := keysOn[string](t, p, 1, executor.Unbounded)
		var order recorder[string]
		require.NoError(t, submitAndWait(t.Context(), p, func(ctx context.Context) error {
			add := func(name string) *executor.Future[struct{}] {
				return granted(k.For(name[:1]).Submit(ctx, noting(&order, name), executor.Detached()))
			}
			add("b1")
			add("a1")
			add("a2")
			awaited := add("a3")
			add("a4")
			err := refusal(awaited.Get(ctx))
			assert.Equal(t, []string{"a1", "a2", "a3"}, order.all())
			return err
		}))
	})
}

func TestALinesLimitHoldsOnALentWorker(t *testing.T) {
	onTinyQueues(t, 2, func(t *testing.T, p *executor.Pool) {
		k, w := keysOn[string](t, p, 1, 5), newStopwatch()
		granted(k.For("busy").Submit(t.Context(), func(context.Context) error {
			time.Sleep(time.Minute)
			return p.Resize(1, 1) // this worker leaves, so only the lent one can go on
		}))
		require.NoError(t, submitAndWait(t.Context(), k.For("other"), func(ctx context.Context) error {
			return submitAndWait(ctx, k.For("busy"), w.task())
		}))
		require.Equal(t, times(time.Minute, 1), w.all())
	})
}

func TestASlotIsLentByItsHolderAndTheAwaitedTaskPassesTheLine(t *testing.T) {
	onTinyQueues(t, 1, func(t *testing.T, p *executor.Pool) {
		l := bulkheadOn(t, p, 1, 1)
		var order recorder[string]
		granted(l.Submit(t.Context(), func(ctx context.Context) error {
			granted(l.Submit(t.Context(), noting(&order, "ahead")))
			assert.NoError(t, submitAndWait(ctx, l, noting(&order, "child")))
			return submitAndWait(ctx, p, func(ctx context.Context) error { return submitAndWait(ctx, l, noting(&order, "grandchild")) })
		}))
		synctest.Wait()
		require.Equal(t, []string{"child", "grandchild", "ahead"}, order.all())
	})
}

func TestALentSlotIsOneSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, w := bulkheadOn(t, fixedPool(t, 4), 2, 5), newStopwatch()
		granted(l.Submit(t.Context(), taking(time.Second)))
		granted(l.Submit(t.Context(), func(ctx context.Context) error { return submitAndWait(ctx, l, taking(time.Hour)) }))
		synctest.Wait()
		for range 2 {
			granted(l.Submit(t.Context(), w.task(time.Second)))
		}
		elapse(time.Minute)
		require.Equal(t, times(time.Second, 1, 2), w.all())
	})
}

func TestTasksThatWaitOnEachOthersLinesStayStuckUntilAContextEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k := keysOn[bool](t, fixedPool(t, 2), 1, 1)
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		cross := func(key bool) *executor.Future[struct{}] {
			return granted(k.For(key).Submit(ctx, func(ctx context.Context) error {
				time.Sleep(time.Second)
				return submitAndWait(ctx, k.For(!key), forbidden(t))
			}))
		}
		for _, f := range []*executor.Future[struct{}]{cross(false), cross(true)} {
			require.ErrorIs(t, refusal(f.Get(t.Context())), context.DeadlineExceeded)
		}
	})
}

func TestANestedGroupWaitRunsATaskThatIsAddedWhileItSleeps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := fixedPool(t, 2)
		require.NoError(t, submitAndWait(t.Context(), p, func(ctx context.Context) error {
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
	nested := func(t *testing.T, start func(*executor.ScheduledPool) seriesFuture) (f seriesFuture) {
		s := timerPool(t, 1)
		f = start(s)
		outer := granted(s.Submit(t.Context(), func(ctx context.Context) error { return refusal(f.Get(ctx)) }))
		t.Cleanup(func() { require.NoError(t, errorNow(t, outer)) })
		synctest.Wait()
		return f
	}
	for name, resetTo := range map[string]time.Duration{"reset to sooner": time.Second, "reset to later": time.Hour} {
		inBubble(t, name, func(t *testing.T) {
			w := newStopwatch()
			f := nested(t, func(s *executor.ScheduledPool) seriesFuture {
				return granted(s.Schedule(t.Context(), time.Minute, w.task()))
			})
			require.True(t, f.Reset(resetTo))
			elapse(2 * time.Hour)
			require.Equal(t, []time.Duration{resetTo}, w.all())
		})
	}
	inBubble(t, "each run of a series", func(t *testing.T) {
		w, want := newStopwatch(), times(time.Minute, 5, 6, 60)
		nested(t, func(s *executor.ScheduledPool) seriesFuture {
			return granted(s.ScheduleOn(t.Context(), onlyAfter(want...), w.task()))
		})
		elapse(2 * time.Hour)
		require.Equal(t, want, w.all())
	})
}

func TestNestedWorkIsAcceptedAfterShutdownAndRefusedAfterShutdownNow(t *testing.T) {
	onTinyExecutors(t, 1, func(t *testing.T, e executor.Executor, p owner) {
		require.NoError(t, submitAndWait(t.Context(), e, func(ctx context.Context) error {
			p.Shutdown()
			assert.ErrorIs(t, e.ExecuteContext(t.Context(), forbidden(t)), executor.ErrShutdown)
			for _, fan := range fanOuts {
				assert.NoError(t, fan.run(ctx, e, 4, noop), fan.name)
			}
			p.ShutdownNow()
			for _, ctx := range []context.Context{ctx, context.WithoutCancel(ctx)} {
				assert.ErrorIs(t, e.ExecuteContext(ctx, forbidden(t)), executor.ErrShutdown)
			}
			return nil
		}))
		require.NoError(t, p.Close())
		require.EqualValues(t, 1+4*len(fanOuts), requireAllEnded(t, p).Accepted)
	})
}

func TestNestedWorkAddedAfterShutdownGetsWorkersAgain(t *testing.T) {
	onTinyQueues(t, 3, func(t *testing.T, p *executor.Pool) {
		p.Prestart()
		c := new(crowd)
		granted(p.Submit(t.Context(), func(ctx context.Context) error {
			time.Sleep(time.Second) // the idle workers have left
			for range 6 {
				assert.NoError(t, p.ExecuteContext(ctx, c.visit, executor.Detached()))
			}
			return nil
		}))
		require.NoError(t, p.Close())
		require.EqualValues(t, 7, requireAllEnded(t, p).Succeeded)
		require.Equal(t, 3, c.peak())
	})
}

func TestAfterShutdownANestedScheduleIsAcceptedOnlyIfItIsDueAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := timerPool(t, 1, executor.WithDelayedAfterShutdown(true), executor.WithPeriodicAfterShutdown(true))
		require.NoError(t, submitAndWait(t.Context(), s, func(ctx context.Context) error {
			s.Shutdown()
			assert.ErrorIs(t, s.ExecuteAfter(ctx, 1, forbidden(t)), executor.ErrShutdown)
			assert.ErrorIs(t, refusal(s.ScheduleAtFixedRate(ctx, 0, 1, forbidden(t))), executor.ErrShutdown)
			return s.ExecuteAfter(ctx, 0, noop, executor.Detached())
		}))
		require.NoError(t, s.Close())
		require.EqualValues(t, 2, s.Stats().Succeeded)
	})
}

// nestedStorm grows random trees of tasks that wait for their children.
type nestedStorm struct {
	// A task uses the executor that it runs on or a later one, so no two wait on each other's lines.
	executors []executor.Executor
	leaves    crowd
	planned   atomic.Uint64
}

func (s *nestedStorm) grow(ctx context.Context, seed uint64, from, depth int) error {
	rng := rand.New(rand.NewPCG(seed, 0))
	if depth == 0 {
		s.leaves.change(1)
		defer s.leaves.change(-1)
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
	seed := testSeed(t)
	for round := range uint64(120) {
		rng := rand.New(rand.NewPCG(seed, round))
		synctest.Test(t, func(t *testing.T) {
			var (
				storm   nestedStorm
				p       owner
				workers = 1 + rng.IntN(3)
			)
			if kind := rng.IntN(len(tinyQueues) + 1); kind == len(tinyQueues) {
				s := timerPool(t, workers, executor.WithQueueCap(1))
				p, storm.executors = s, []executor.Executor{s}
			} else {
				pool := fixedPool(t, workers, executor.WithQueue(tinyQueues[kind].make()))
				k := keysOn[int](t, pool, 1, rng.IntN(2))
				p, storm.executors = pool, []executor.Executor{pool, bulkheadOn(t, pool, 1+rng.IntN(2), rng.IntN(2)), k.For(0), k.For(1)}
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
			stats := requireAllEnded(t, p)
			require.LessOrEqual(t, storm.leaves.peak(), workers, "round %d", round)
			if upset >= len(upsets) {
				require.NoError(t, err, "round %d", round)
				require.Equal(t, storm.planned.Load(), stats.Succeeded+stats.Failed, "round %d", round)
			}
		})
	}
}

func TestAWorkerWhoseLoanOutlastsItsTaskTakesNothingFromABacklog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, w := fixedPool(t, 1), newStopwatch()
		release := holdWorkers(t, p, 1)
		var lent *executor.Future[struct{}]
		accepted(t, p, func(ctx context.Context) error {
			inBackground(func() error { return refusal(lent.Get(ctx)) })
			return nil
		})
		next := accepted(t, p, w.task())
		lent = accepted(t, p, w.task(time.Second))
		release()
		require.NoError(t, awaitErr(next))
		require.Equal(t, times(time.Second, 0, 1), w.all())
	})
}

func TestANestedWaitForASeriesRunsTheRunThatIsArmedWhileItSleeps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, w := timerPool(t, 2), newStopwatch()
		want := times(time.Second, 1, 10)
		series := granted(s.ScheduleOn(t.Context(), onlyAfter(want...), w.task(3*time.Second)))
		waiting := granted(s.Schedule(t.Context(), 2*time.Second, func(ctx context.Context) error { return refusal(series.Get(ctx)) }))
		granted(s.Schedule(t.Context(), 3*time.Second, taking(time.Hour)))
		require.NoError(t, refusal(waiting.Get(t.Context())))
		require.Equal(t, want, w.all())
	})
}
