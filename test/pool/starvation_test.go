package pool_test

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	. "github.com/executor/executor/internal/pooltest"
)

// keepBusy gives e n tasks of a second that submit themselves again until the test ends, and counts their starts.
func keepBusy(t *testing.T, e executor.Executor, n int) *atomic.Int64 {
	starts := new(atomic.Int64)
	var again func(context.Context) error
	again = func(ctx context.Context) error {
		starts.Add(1)
		if err := Taking(time.Second)(ctx); err != nil {
			return err
		}
		return e.ExecuteContext(ctx, again, executor.Detached(), executor.OnDone(func(error) {}))
	}
	for range n {
		Accepted(t, e, again)
	}
	synctest.Wait()
	return starts
}

func TestABlockedSubmitterIsLetInThoughBusyKeysKeepTheWorkers(t *testing.T) {
	for _, target := range []string{"a third key", "the pool"} {
		InBubble(t, target, func(t *testing.T) {
			p := FixedPool(t, 2, executor.WithQueue(executor.NewHandoffQueue()))
			k := KeysOn[int](t, p, 1, executor.Unbounded)
			for i := range 200 {
				Accepted(t, k.For(i%2), Taking(time.Second))
			}
			e := k.For(2)
			if target == "the pool" {
				e = p
			}
			result := GoCall(func() error { return SubmitAndWait(t.Context(), e, Noop) })
			Elapse(5 * time.Second)
			require.NoError(t, ResultNow(t, result))
		})
	}
}

func TestABlockedSubmitterIsLetInThoughNestedSubmitsKeepTheQueueFull(t *testing.T) {
	ForEachQueue(t, 8, func(t *testing.T, queue executor.Option) {
		p := FixedPool(t, 2, queue)
		keepBusy(t, p, 10)
		result := GoCall(func() error { return Refusal(p.Submit(t.Context(), Noop)) })
		require.Empty(t, result)
		Elapse(5 * time.Second) // two tasks start each second, and the queue held eight
		require.NoError(t, ResultNow(t, result))
	})
}

func TestABlockedSubmitterIsLetInThoughNestedSubmitsKeepALineFull(t *testing.T) {
	for _, running := range []int{1, 2} {
		InBubble(t, fmt.Sprint("Running ", running), func(t *testing.T) {
			l := BulkheadOn(t, FixedPool(t, 4), running, 8)
			keepBusy(t, l, running+8)
			result := GoCall(func() error { return SubmitAndWait(t.Context(), l, Noop) })
			require.Empty(t, result)
			Elapse(20 * time.Second)
			require.NoError(t, ResultNow(t, result))
		})
	}
}

func TestStarvingSubmittersAreLetInOneAtATimeOldestFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 1, executor.WithQueueCap(8))
		starts := keepBusy(t, p, 9)
		var order Recorder[int]
		var admitted Recorder[int64]
		for i := range 5 {
			GoCall(func() error {
				defer func() { admitted.Add(starts.Load()) }()
				return Refusal(p.Submit(t.Context(), Adding(&order, i)))
			})
		}
		Elapse(3 * time.Second)
		require.Equal(t, 5, p.Stats().Blocked, "the bound gives way only to a submitter that starves")
		Elapse(2 * time.Minute)
		require.Equal(t, slices.Collect(Below(5)), order.All())
		require.Greater(t, admitted.All()[4]-admitted.All()[0], int64(20))
	})
}

func TestAGroupsSubmitterIsLetInThoughNestedSubmitsKeepTheQueueFull(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 2, executor.WithQueueCap(8), executor.WithRejectPolicy(executor.Block))
		keepBusy(t, p, 10)
		result := GoCall(func() error {
			return Refusal(executor.InvokeAll(t.Context(), p, slices.Repeat(IntTasks{Valued(Noop)}, 5), executor.MaxInFlight(2)))
		})
		Elapse(2 * time.Minute)
		require.NoError(t, ResultNow(t, result))
	})
}
