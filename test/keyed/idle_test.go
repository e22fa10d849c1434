package keyed_test

import (
	"context"
	"maps"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	. "github.com/executor/executor/internal/pooltest"
)

// These tests use a pool that has all its workers, where the task of an idle key takes the fast way in.

func TestTheTaskOfAnIdleKeyHoldsItsSlotFromTheSubmit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 1)
		k := KeysOn[string](t, p, 1, 5)
		release := HoldWorkers(t, p, 1)
		var order Recorder[string]
		Accepted(t, k.For("a"), Adding(&order, "a1"))
		Accepted(t, k.For("a"), Adding(&order, "a2"))
		require.NoError(t, k.For("b").Execute(func() { order.Add("b1") }))

		require.Equal(t, executor.KeyStats{Running: 2, Waiting: 1}, k.Stats())
		require.Equal(t, map[string]executor.KeyStats{"a": {Running: 1, Waiting: 1}, "b": {Running: 1}}, maps.Collect(k.All()))
		release()
		synctest.Wait()
		require.Equal(t, []string{"a1", "b1", "a2"}, order.All())
		require.Zero(t, k.Stats())
	})
}

func TestKeysWhoseTasksHaveEndedAreForgottenWhileTheWorkersStayBusy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 1)
		k := KeysOn[*Payload](t, p, 1, 0)
		release := HoldWorkers(t, p, 1)
		var keys Payloads
		for range 1000 {
			require.NoError(t, k.For(keys.Next()).Execute(func() {}))
		}
		Accepted(t, p, Taking(time.Hour))
		release()
		require.Less(t, keys.Reachable(), 32)
		time.Sleep(time.Hour)
		require.Zero(t, keys.Reachable())
		require.Zero(t, k.Stats())
	})
}

func TestAKeyThatHasJustBecomeIdleTakesItsNextTasksInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 1)
		k := KeysOn[string](t, p, 1, 5)
		release := HoldWorkers(t, p, 1)
		var order Recorder[int]
		Accepted(t, k.For("a"), Adding(&order, 1))
		Accepted(t, p, func(ctx context.Context) error { // the worker goes straight on to this
			for waiting := range 2 {
				require.NoError(t, k.For("a").ExecuteContext(ctx, Adding(&order, 2+waiting), executor.Detached()))
				require.Equal(t, map[string]executor.KeyStats{"a": {Running: 1, Waiting: waiting}}, maps.Collect(k.All()))
			}
			return nil
		})
		release()
		synctest.Wait()
		require.Equal(t, []int{1, 2, 3}, order.All())
	})
}

func TestTheTaskOfAnIdleKeyIsRefusedForAnEndedContextAndDroppedAtItsMaxWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 2)
		p.Prestart()
		k := KeysOn[string](t, p, 1, 0)
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		require.ErrorIs(t, k.For("a").ExecuteContext(ended, Forbidden(t)), context.Canceled)

		HoldWorkers(t, p, 2)
		f := Granted(k.For("a").Submit(context.Background(), Forbidden(t), executor.MaxWait(time.Second)))
		Elapse(time.Second)
		RequireNeverRan(t, ErrorNow(t, f), executor.ErrFull)
	})
}

type panicsAtDone struct{ context.Context }

func (panicsAtDone) Done() <-chan struct{} { panic("no channel") }

func TestASubmitWhoseContextPanicsLeavesNothingOfItsKeyBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 2) // with a worker free, the context is first asked when the line proves full
		p.Prestart()
		k := KeysOn[string](t, p, 1, 0)
		release := HoldWorkers(t, k.For("a"), 1)
		require.Panics(t, func() { _ = k.For("a").ExecuteContext(panicsAtDone{t.Context()}, Forbidden(t)) })
		release()
		synctest.Wait()
		require.Empty(t, maps.Collect(k.All()))
	})
}
