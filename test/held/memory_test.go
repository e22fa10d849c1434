package held_test

import (
	"context"
	"errors"
	"runtime"
	"runtime/debug"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	. "github.com/executor/executor/internal/pooltest"
	"github.com/executor/executor/internal/probe"
)

// scaled returns n, or a tenth of it in a build whose checks make each task many times slower.
func scaled(n int) int {
	info, _ := debug.ReadBuildInfo()
	if probe.Enabled || slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return n / 10
	}
	return n
}

func TestAHundredThousandKeysBetweenAttemptsTakeNoGoroutineAndAKibibyteEachAtMost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		keys := scaled(100_000)
		p := FixedPool(t, 2)
		k := KeysOn[int](t, p, 1, 10)
		p.Prestart()
		task := func(ctx context.Context) error {
			if executor.Attempt(ctx) == 1 {
				return ErrTask
			}
			return nil
		}
		retry := RetryEvery(time.Hour)
		goroutines, heap := runtime.NumGoroutine(), HeapInUse()
		for key := range keys {
			require.NoError(t, k.For(key).ExecuteContext(t.Context(), task, retry))
		}
		synctest.Wait()
		require.Equal(t, keys, p.Stats().Queued)
		require.LessOrEqual(t, runtime.NumGoroutine(), goroutines)
		each := (HeapInUse() - heap) / int64(keys)
		t.Logf("%d bytes for each key", each)
		require.LessOrEqual(t, each, int64(1024))
		RequireSucceeded(t, Accepted(t, k.For(-1), Noop))

		Elapse(2 * time.Hour)
		require.EqualValues(t, keys+1, RequireAllEnded(t, p).Succeeded)
		require.Less(t, HeapInUse()-heap, int64(20*keys))
		runtime.KeepAlive(k)
	})
}

func TestEndlessAttemptsTakeFlatMemory(t *testing.T) {
	addValue := executor.Hooks{BeforeExecute: func(ctx context.Context, _ executor.Task) context.Context {
		return context.WithValue(ctx, ValueKey{}, 1)
	}}
	OnEachExecutor(t, 1, func(t *testing.T, e executor.Executor, _ Owner) {
		const attempts = 3000
		Granted(e.Submit(t.Context(), func(ctx context.Context) error { ctx.Done(); return errors.New("again") },
			RetryEvery(time.Second), executor.Timeout(time.Minute)))
		Elapse(time.Minute)
		before := HeapInUse()
		Elapse(attempts * time.Second)
		require.Less(t, HeapInUse()-before, int64(16*attempts))
	}, executor.WithHooks(addValue))
}

func TestADependencyThatNeverResolvesForgetsDependentsThatHaveLeft(t *testing.T) {
	OnEachExecutor(t, 1, func(t *testing.T, e executor.Executor, _ Owner) {
		const tasks = 4000
		dep, _ := pending(t)
		before := HeapInUse()
		for range tasks {
			require.True(t, Accepted(t, e, Noop, executor.DependsOn(dep)).Cancel())
			Accepted(t, e, Noop, executor.DependsOn(dep, executor.Resolved(0, ErrTask)))
		}
		synctest.Wait()
		require.Less(t, HeapInUse()-before, int64(16*tasks))
		runtime.KeepAlive(dep)
	})
}

func TestAFinishedTasksFutureKeepsNeitherItsDependenciesNorItsRetryFunction(t *testing.T) {
	OnEachExecutor(t, 1, func(t *testing.T, e executor.Executor, _ Owner) {
		var payloads Payloads
		inClosure := payloads.Next()
		dep := Granted(executor.Submit(t.Context(), e, func(context.Context) (*Payload, error) { time.Sleep(time.Second); return payloads.Next(), nil }))
		f := Granted(executor.Then(t.Context(), e, dep, func(context.Context, *Payload) (int, error) { return 0, ErrTask },
			executor.Retry(func(attempt int, _ error) (time.Duration, bool) { return time.Duration(inClosure[0]), attempt < 2 })))
		require.Same(t, ErrTask, Refusal(f.Get(t.Context())))
		require.Zero(t, payloads.Reachable())
		runtime.KeepAlive(f)
	})
}

func TestTasksThatWaitForDependenciesTakeNoGoroutine(t *testing.T) {
	OnEachExecutor(t, 1, func(t *testing.T, e executor.Executor, _ Owner) {
		dep, _ := pending(t)
		before := runtime.NumGoroutine()
		for range 1000 {
			Granted(e.Submit(t.Context(), Noop, executor.DependsOn(dep)))
		}
		synctest.Wait()
		require.LessOrEqual(t, runtime.NumGoroutine(), before+1) // a worker may have started
	})
}
