package nested_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	. "github.com/executor/executor/internal/pooltest"
)

// onEveryWorker runs one task on each of e's workers, so that none is free, and requires that all succeed.
func onEveryWorker(t *testing.T, e executor.Executor, workers int, task func(context.Context) error) {
	t.Helper()
	var futures []*executor.Future[struct{}]
	for range workers {
		futures = append(futures, Accepted(t, e, func(ctx context.Context) error {
			time.Sleep(time.Second)
			return task(ctx)
		}))
	}
	Elapse(time.Second)
	RequireSucceeded(t, futures...)
}

func TestATaskOnALoanMayWaitForItsLendersGroup(t *testing.T) {
	OnEachExecutor(t, 4, func(t *testing.T, e executor.Executor, _ Owner) {
		var ran atomic.Int32
		onEveryWorker(t, e, 4, func(ctx context.Context) error {
			g := executor.NewGroup(ctx, e)
			if err := g.Go(ctx, func(context.Context) error { ran.Add(1); return nil }); err != nil {
				return err
			}
			return SubmitAndWait(ctx, e, func(context.Context) error { return g.Wait() })
		})
		require.EqualValues(t, 4, ran.Load())
	})
}

func TestATaskOnALoanLendsInTurnThoughItWaitsWithAnOuterContext(t *testing.T) {
	for _, fan := range fanOuts {
		for _, depth := range []int{1, 5} {
			t.Run(fmt.Sprint(fan.name, "/", depth), func(t *testing.T) {
				OnEachExecutor(t, 4, func(t *testing.T, e executor.Executor, _ Owner) {
					// An inner task that another worker takes is on no loan. The pool cannot tell
					// which slot it holds, so in a full bulkhead it may find none to lend.
					levels := depth
					if _, noSlots := e.(Owner); !noSlots {
						levels = 1
					}
					var ran atomic.Int32
					onEveryWorker(t, e, 4, func(outer context.Context) error {
						task := func(context.Context) error {
							return fan.run(outer, e, 3, func(context.Context) error { ran.Add(1); return nil })
						}
						for range levels {
							inner := task
							task = func(context.Context) error { return SubmitAndWait(outer, e, inner) }
						}
						return task(outer)
					})
					require.EqualValues(t, 12, ran.Load())
				})
			})
		}
	}
}

func TestGoroutinesBesideATaskShareOneLoanThoughTheirTasksWaitWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 1)
		var crowd Crowd
		f := Accepted(t, p, func(outer context.Context) error {
			var beside sync.WaitGroup
			for range 5 {
				beside.Go(func() {
					assert.NoError(t, SubmitAndWait(outer, p, func(context.Context) error { return SubmitAndWait(outer, p, crowd.Visit) }))
				})
			}
			beside.Wait()
			return nil
		})
		Elapse(5 * time.Second)
		RequireSucceeded(t, f)
		require.Equal(t, 1, crowd.Peak())
	})
}

func TestANestedWaitInAWideLineRunsNoUnrelatedTask(t *testing.T) {
	for _, needs := range []string{"the waiter's result", "the waiter's lock"} {
		t.Run(needs, func(t *testing.T) {
			ForEachQueue(t, 10, func(t *testing.T, queue executor.Option) {
				p := FixedPool(t, 2, queue)
				l, lock := BulkheadOn(t, p, 2, 10), make(chan struct{}, 1)
				Accepted(t, l, Taking(time.Second))
				waiter := Accepted(t, p, func(ctx context.Context) error {
					lock <- struct{}{}
					defer func() { <-lock }()
					time.Sleep(time.Millisecond)
					return SubmitAndWait(ctx, l, Noop)
				})
				synctest.Wait()
				unrelated := Accepted(t, l, func(ctx context.Context) error {
					if needs == "the waiter's result" {
						return Refusal(waiter.Get(ctx))
					}
					select {
					case lock <- struct{}{}:
					case <-ctx.Done():
					}
					return ctx.Err()
				})
				Elapse(time.Second)
				RequireSucceeded(t, waiter, unrelated)
			})
		})
	}
}

func TestATaskThatLosesItsSlotToAnAwaitedOneGoesBackToTheHeadOfTheLine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 2)
		l := BulkheadOn(t, p, 2, 10)
		HoldWorkers(t, l, 1)
		var order Recorder[string]
		Accepted(t, p, func(ctx context.Context) error {
			for _, name := range []string{"had the slot", "second", "third"} {
				Accepted(t, l, Adding(&order, name))
			}
			return SubmitAndWait(ctx, l, Adding(&order, "awaited"))
		})
		synctest.Wait()
		require.Equal(t, []string{"awaited", "had the slot", "second", "third"}, order.All())
	})
}

func TestMaxInFlightLimitsABatchInsideATask(t *testing.T) {
	limit := executor.MaxInFlight(2)
	for name, batch := range map[string]func(context.Context, executor.Executor, func(context.Context) error) error{
		"InvokeAll": func(ctx context.Context, e executor.Executor, fn func(context.Context) error) error {
			return Refusal(executor.InvokeAll(ctx, e, slices.Repeat(IntTasks{Valued(fn)}, 100), limit))
		},
		"InvokeAny": func(ctx context.Context, e executor.Executor, fn func(context.Context) error) error {
			fails := Valued(func(ctx context.Context) error { return errors.Join(fn(ctx), ErrTask) })
			if _, err := executor.InvokeAny(ctx, e, slices.Repeat(IntTasks{fails}, 100), limit); !errors.Is(err, ErrTask) {
				return fmt.Errorf("InvokeAny returned %w", err)
			}
			return nil
		},
		"Group": func(ctx context.Context, e executor.Executor, fn func(context.Context) error) error {
			g := executor.NewGroup(ctx, e, limit)
			for range 100 {
				_ = g.Go(ctx, fn) // Wait returns it
			}
			return g.Wait()
		},
		"Map": func(ctx context.Context, e executor.Executor, fn func(context.Context) error) error {
			_, errs := Gather(executor.Map(ctx, e, Below(100), func(ctx context.Context, _ int) (int, error) { return 0, fn(ctx) }, limit))
			return errors.Join(errs...)
		},
	} {
		t.Run(name, func(t *testing.T) {
			OnEachExecutor(t, 32, func(t *testing.T, e executor.Executor, _ Owner) {
				var crowd Crowd
				w := NewStopwatch()
				require.NoError(t, SubmitAndWait(t.Context(), e, func(ctx context.Context) error { return batch(ctx, e, crowd.Visit) }))
				require.Equal(t, 2, crowd.Peak())
				require.Equal(t, 50*time.Second, w.Elapsed())
			})
		})
	}
}

func TestMaxInFlightDoesNotHoldBackTasksThatTheBatchsOwnTasksAdd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := executor.NewGroup(t.Context(), FixedPool(t, 8), executor.MaxInFlight(1))
		var crowd Crowd
		require.NoError(t, g.Go(t.Context(), func(ctx context.Context) error {
			for range 5 {
				assert.NoError(t, g.Go(ctx, crowd.Visit))
			}
			return crowd.Visit(ctx)
		}))
		require.NoError(t, g.Wait())
		require.Equal(t, 6, crowd.Peak())
	})
}

func TestMaxInFlightNeverChangesTheOrderOfAKeyOrASinglePool(t *testing.T) {
	addSix := func(ctx context.Context, t *testing.T, e executor.Executor, order *Recorder[int]) *executor.Group {
		g := executor.NewGroup(context.WithoutCancel(ctx), e, executor.MaxInFlight(1))
		for i := 0; i < 6; i += 2 {
			assert.NoError(t, g.Go(ctx, Adding(order, i)))
			Accepted(t, e, Adding(order, i+1))
		}
		return g
	}
	for name, build := range map[string]func(*testing.T) (host, ordered executor.Executor){
		"key": func(t *testing.T) (host, ordered executor.Executor) {
			key := KeysOn[int](t, FixedPool(t, 4), 1, 10).For(1)
			return key, key
		},
		"single": func(t *testing.T) (host, ordered executor.Executor) {
			p := BuildPool(t, executor.NewSingle)
			return p, p
		},
	} {
		InBubble(t, name, func(t *testing.T) {
			host, ordered := build(t)
			var order Recorder[int]
			var g *executor.Group
			RequireSucceeded(t, Accepted(t, host, func(ctx context.Context) error { g = addSix(ctx, t, ordered, &order); return nil }))
			require.NoError(t, g.Wait())
			require.Equal(t, slices.Collect(Below(6)), order.All())
		})
	}
}

func TestACallIsNestedAcrossAnotherPoolsLoans(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		home, away := FixedPool(t, 1), FixedPool(t, 1)
		task := Noop
		for _, p := range []*executor.Pool{home, away, away, away} {
			inner := task
			task = func(ctx context.Context) error { return SubmitAndWait(ctx, p, inner) }
		}
		RequireSucceeded(t, Accepted(t, home, task))
	})
}
