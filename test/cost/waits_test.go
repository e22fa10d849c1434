//go:build invariants

package cost_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	. "github.com/executor/executor/internal/pooltest"
)

func TestTasksThatWaitThroughOneBulkheadAreWokenOneAtATime(t *testing.T) {
	for _, running := range []int{1, 4} {
		t.Run(fmt.Sprint("Running ", running), func(t *testing.T) {
			requireLinear(t, func(t *testing.T, n int) func() {
				p := roomyPool(t, n)
				l := BulkheadOn(t, p, running, executor.Unbounded)
				return func() {
					awaitAll(t, submitMany(t, p, n, func(ctx context.Context) error { return SubmitAndWait(ctx, l, Sleeping(time.Second)) }))
				}
			})
		})
	}
}

func TestGoroutinesThatShareATasksWorkerAreWokenOneAtATime(t *testing.T) {
	onEachPlace(t, requireLinear, func(t *testing.T, e executor.Executor, _ Owner, n int) func() {
		return func() {
			require.NoError(t, SubmitAndWait(t.Context(), e, func(ctx context.Context) error {
				var beside sync.WaitGroup
				for range n {
					beside.Go(func() { assert.NoError(t, SubmitAndWait(ctx, e, Sleeping(time.Second))) })
				}
				beside.Wait()
				return nil
			}))
		}
	})
}

func TestNestedWaitsForTimersAreWokenOneAtATime(t *testing.T) {
	requireLinear(t, func(t *testing.T, n int) func() {
		s := TimerPool(t, n)
		var delay atomic.Int64
		return func() {
			awaitAll(t, submitMany(t, s, n, func(ctx context.Context) error {
				return Refusal(Granted(s.Schedule(ctx, time.Duration(delay.Add(1)), Noop)).Get(ctx))
			}))
		}
	})
}

func TestANestedGroupWaitCostsNothingForUnrelatedBlockedSubmitters(t *testing.T) {
	requireLinear(t, func(t *testing.T, n int) func() {
		p := FixedPool(t, 2, executor.WithQueueCap(1))
		release := HoldWorkers(t, p, 2)
		var submitters sync.WaitGroup
		for range n {
			submitters.Go(func() {
				assert.NoError(t, SubmitAndWait(t.Context(), p, func(ctx context.Context) error {
					return Refusal(executor.InvokeAll(ctx, p, slices.Repeat(IntTasks{Valued(Sleeping(time.Second))}, 3)))
				}))
			})
		}
		return func() { release(); submitters.Wait() }
	})
}

func TestALevelOfNestingCostsTheSameAtAnyDepth(t *testing.T) {
	onEachPlace(t, requireLinear, func(t *testing.T, e executor.Executor, _ Owner, n int) func() {
		var descend func(context.Context) error
		descend = func(ctx context.Context) error {
			if n--; n == 0 {
				return nil
			}
			return SubmitAndWait(countedContext{ctx}, e, descend)
		}
		return func() { require.NoError(t, descend(t.Context())) }
	})
}

func TestANestedWaitCostsTheSameHoweverManyTasksAreQueued(t *testing.T) {
	onEachPlace(t, requireLinear, func(t *testing.T, e executor.Executor, _ Owner, n int) func() {
		return func() {
			require.NoError(t, SubmitAndWait(t.Context(), e, func(ctx context.Context) (err error) {
				futures := submitMany(t, e, n, Noop)
				for _, f := range slices.Concat(futures[n/2:], futures[:n/2]) {
					err = errors.Join(err, Refusal(f.Get(ctx)))
				}
				return err
			}))
		}
	})
}

func TestThoseWhoAwaitIdlenessOrAGroupAreNotWokenForEachTask(t *testing.T) {
	requireLinear(t, func(t *testing.T, n int) func() {
		p := roomyPool(t, 1)
		g := executor.NewGroup(t.Context(), p)
		var waiters sync.WaitGroup
		for range n {
			require.NoError(t, g.Go(t.Context(), Sleeping(time.Second)))
			waiters.Go(func() { assert.NoError(t, p.AwaitIdle(t.Context())) })
		}
		for range n {
			waiters.Go(func() { assert.NoError(t, g.Wait()) })
		}
		return waiters.Wait
	})
}

func TestBlockedSubmittersAreWokenOneAtATime(t *testing.T) {
	type submit = func(context.Context, func(context.Context) error, ...executor.TaskOption) error
	for name, tight := range map[string]func(*testing.T) submit{
		"queue": func(t *testing.T) submit { return FixedPool(t, 1, executor.WithQueueCap(1)).ExecuteContext },
		"line":  func(t *testing.T) submit { return BulkheadOn(t, roomyPool(t, 2), 1, 1).ExecuteContext },
		"group": func(t *testing.T) submit {
			return executor.NewGroup(NeverEnding(), roomyPool(t, 2), executor.MaxInFlight(1)).Go
		},
	} {
		t.Run(name, func(t *testing.T) {
			requireLinear(t, func(t *testing.T, n int) func() {
				execute := tight(t)
				var submitters sync.WaitGroup
				for range n {
					submitters.Go(func() { assert.NoError(t, execute(t.Context(), Sleeping(time.Second))) })
				}
				return func() { submitters.Wait(); time.Sleep(time.Minute) }
			})
		})
	}
}
