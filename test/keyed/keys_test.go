package keyed_test

import (
	"context"
	"errors"
	"maps"
	"math"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	. "github.com/executor/executor/internal/pooltest"
)

// peakOf returns how many of ten tasks e runs at once.
func peakOf(t *testing.T, e executor.Executor) int {
	var crowd Crowd
	submitTimes(t, e, 10, crowd.Visit)
	Elapse(time.Minute)
	return crowd.Peak()
}

func TestAKeyKeepsItsOwnLimitsUntilResetKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k := KeysOn[string](t, FixedPool(t, 8), 1, 10)
		require.NoError(t, k.SetKeyLimits("large", executor.Limits{Running: 5, Waiting: 10}))
		require.Equal(t, 5, peakOf(t, k.For("large")))
		require.Equal(t, 1, peakOf(t, k.For("other")))
		require.NoError(t, k.SetLimits(executor.Limits{Running: 2, Waiting: 10}))
		require.Equal(t, 5, peakOf(t, k.For("large")))
		require.Empty(t, maps.Collect(k.All()), "a key with limits and no tasks is not in use")
		k.ResetKey("large")
		k.ResetKey("unknown")
		require.Equal(t, 2, peakOf(t, k.For("large")))
	})
}

func TestAChangeOfAKeysLimitsActsAtOnceAndShrinkingDropsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k := KeysOn[int](t, FixedPool(t, 8), 1, 2)
		submitTimes(t, k.For(1), 3, Taking(time.Second))
		blocked := GoCall(func() error { return Refusal(k.For(1).Submit(t.Context(), Taking(time.Second))) })
		require.Equal(t, executor.KeyStats{Running: 1, Waiting: 2, Blocked: 1}, k.Stats())

		require.NoError(t, k.SetKeyLimits(1, executor.Limits{Running: 2, Waiting: 2}))
		require.NoError(t, ResultNow(t, blocked))
		require.NoError(t, k.SetKeyLimits(1, executor.Limits{Running: 1}))
		require.Equal(t, executor.KeyStats{Running: 2, Waiting: 2}, k.Stats())
		Elapse(time.Second)
		require.Equal(t, executor.KeyStats{Running: 1, Waiting: 1}, k.Stats())

		require.NoError(t, k.SetLimits(executor.Limits{Running: 4}))
		require.Equal(t, executor.KeyStats{Running: 1, Waiting: 1}, k.Stats())
		k.ResetKey(1)
		require.Equal(t, executor.KeyStats{Running: 2}, k.Stats())
	})
}

func TestAKeyThatIsResetCostsNoMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const keys = 20_000
		k := KeysOn[int](t, FixedPool(t, 1), 1, 0)
		before := HeapInUse()
		for key := range keys {
			require.NoError(t, errors.Join(k.SetKeyLimits(key, executor.Limits{Running: 2}), k.SetKeyRate(key, executor.Rate{PerSecond: 1})))
		}
		for key := range keys {
			k.ResetKey(key)
		}
		require.Less(t, HeapInUse()-before, int64(8*keys))
		runtime.KeepAlive(k)
	})
}

func TestBadLimitsOrABadKeyAreErrInvalidAndChangeNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k := KeysOn[any](t, FixedPool(t, 4), 2, 10)
		AssertInvalid(t, k.SetKeyLimits(1, executor.Limits{}), "0")
		AssertInvalid(t, k.SetKeyLimits(1, executor.Limits{Running: 3, Waiting: -5}), "-5")
		for _, key := range []any{math.NaN(), []int{1}} {
			AssertInvalid(t, k.SetKeyLimits(key, executor.Limits{Running: 1}), "")
			AssertInvalid(t, k.SetKeyRate(key, executor.Rate{PerSecond: 1}), "")
			require.NotPanics(t, func() { k.ResetKey(key) })
		}
		require.Equal(t, 2, peakOf(t, k.For(1)))
	})
}

func TestStatsAndAllTellTheSlotsTheLineAndTheSubmittersOfEachKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 1)
		k, l := KeysOn[string](t, p, 2, 1), BulkheadOn(t, p, 2, 1)
		for e, n := range map[executor.Executor]int{k.For("a"): 1, k.For("b"): 3, k.For("c"): 5, l: 4} {
			for range n {
				GoCall(func() error { return Refusal(e.Submit(t.Context(), Taking(time.Second))) })
			}
		}
		require.Equal(t, executor.KeyStats{Running: 2, Waiting: 1, Blocked: 1}, l.Stats())
		require.Equal(t, executor.KeyStats{Running: 5, Waiting: 2, Blocked: 2}, k.Stats())
		require.Equal(t, map[string]executor.KeyStats{
			"a": {Running: 1}, "b": {Running: 2, Waiting: 1}, "c": {Running: 2, Waiting: 1, Blocked: 2},
		}, maps.Collect(k.All()))

		Elapse(time.Minute)
		require.Zero(t, l.Stats())
		require.Zero(t, k.Stats())
		require.Empty(t, maps.Collect(k.All()))
	})
}

func TestALoopOverAllMayCallThePoolAndSeesEachKeyThatStaysOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const keys = 1000
		p := FixedPool(t, 1, executor.WithQueueCap(executor.Unbounded))
		k := KeysOn[int](t, p, 1, 1)
		p.Pause()
		var futures []*executor.Future[struct{}]
		for key := range keys {
			futures = append(futures, Accepted(t, k.For(key), Noop))
		}
		seen, steps := map[int]int{}, 0
		for key := range k.All() {
			seen[key]++
			steps++
			require.Less(t, steps, 100*keys, "the loop chases the keys that it adds")
			futures[(steps*14+1)%keys].Cancel() // odd keys leave
			if key < keys && key%2 == 1 {
				futures[key].Cancel()
			}
			Accepted(t, k.For(keys+steps), Noop)
		}
		for key := 0; key < keys; key += 2 {
			require.Equal(t, 1, seen[key], "key %d", key)
		}
	})
}

func TestALoopOverAllMayStopEarlyOrNestOrOutliveThePool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 1)
		k := KeysOn[int](t, p, 1, 1)
		p.Pause()
		for key := range 500 {
			Accepted(t, k.For(key), Noop)
		}
		all := k.All()
		for range all {
			require.Len(t, maps.Collect(all), 500)
			break
		}
		for range all {
			p.ShutdownNow()
		}
		require.Empty(t, maps.Collect(all))
	})
}

func TestATaskTellsTheKeyThatItWasSubmittedTo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var keys Recorder[any]
		p := FixedPool(t, 1, executor.WithHooks(executor.Hooks{
			AfterExecute: func(_ context.Context, task executor.Task, _ executor.Outcome) { keys.Add(task.Key()) },
		}), executor.WithRejectHandler(func(task executor.Task) executor.RejectPolicy { keys.Add(task.Key()); return executor.Abort }))
		tenants := KeysOn[string](t, p, 1, 1)
		for _, e := range []executor.Executor{p, BulkheadOn(t, p, 1, 1), tenants.For("a"), KeysIn[int](t, tenants.For("a"), 1, 1).For(7)} {
			require.NoError(t, e.Execute(func() {}))
			synctest.Wait()
		}
		require.Equal(t, []any{nil, nil, "a", 7}, keys.All())

		p.Pause()
		submitTimes(t, tenants.For("b"), 2, Noop)
		require.ErrorIs(t, tenants.For("b").Execute(func() {}), executor.ErrFull)
		for _, task := range p.ShutdownNow() {
			keys.Add(task.Key())
		}
		require.Equal(t, []any{"b", "b", "b"}, keys.All()[4:])
		require.Nil(t, executor.Task{}.Key())
	})
}
