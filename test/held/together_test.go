package held_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	. "github.com/executor/executor/internal/pooltest"
)

// reconciler is a key with a rate, inside a bulkhead, on a pool of one worker.
func reconciler(t *testing.T, queue executor.Option) (p *executor.Pool, outer *executor.Limited, k *executor.Keyed[string]) {
	p = FixedPool(t, 1, queue)
	outer = BulkheadOn(t, p, 1, 1)
	k = KeysIn[string](t, outer, 1, 1)
	require.NoError(t, k.SetRate(executor.Rate{PerSecond: 0.5}))
	return p, outer, k
}

func TestANestedGetOutlastsACoalescedRateLimitedRetryOnAKeyInABulkheadThroughShutdown(t *testing.T) {
	for _, host := range []string{"the pool", "the bulkhead", "another key"} {
		t.Run(host, func(t *testing.T) {
			ForEachQueue(t, 1, func(t *testing.T, queue executor.Option) {
				p, outer, k := reconciler(t, queue)
				w := NewStopwatch()
				var stale future
				e := map[string]executor.Executor{"the pool": p, "the bulkhead": outer, "another key": k.For("other")}[host]
				f := Accepted(t, e, func(ctx context.Context) error {
					p.Shutdown()
					stale = Granted(k.For("a").Submit(ctx, Forbidden(t), executor.Coalesce()))
					return SubmitAndWait(ctx, k.For("a"), w.Flaky(2), executor.Coalesce(), RetryEvery(time.Second))
				})
				Elapse(4 * time.Second)
				RequireSucceeded(t, f)
				AssertDropped(t, stale, executor.ErrDiscarded)
				require.Equal(t, Times(time.Second, 0, 2, 4), w.All())
				require.Equal(t, executor.StateTerminated, p.State())
				require.EqualValues(t, 3, RequireAllEnded(t, p).Accepted)
				require.Zero(t, k.Stats())
				require.Zero(t, outer.Stats())
			})
		})
	}
}

func TestShutdownNowEndsSuchARetryAtEveryMoment(t *testing.T) {
	for _, after := range Times(500*time.Millisecond, 1, 2, 3, 4, 5) {
		t.Run(after.String(), func(t *testing.T) {
			ForEachQueue(t, 1, func(t *testing.T, queue executor.Option) {
				p, outer, k := reconciler(t, queue)
				var child future
				parent := Accepted(t, outer, func(ctx context.Context) error {
					child = Accepted(t, k.For("a"), Failing(ErrTask), executor.Coalesce(), RetryEvery(time.Second))
					return Refusal(child.Get(context.WithoutCancel(ctx)))
				})
				time.Sleep(after)
				p.ShutdownNow()
				RequireRanAndFailed(t, ErrorNow(t, parent), ErrTask)
				RequireRanAndFailed(t, ErrorNow(t, child), ErrTask)
				require.Equal(t, executor.StateTerminated, p.State())
				require.EqualValues(t, 2, RequireAllEnded(t, p).Failed)
				require.Zero(t, k.Stats())
				require.Zero(t, outer.Stats())
			})
		})
	}
}

func TestARetryKeepsItsKeysOrderAndGivesBackItsTenantsSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tenant := BulkheadOn(t, FixedPool(t, 4), 2, 10)
		hosts := KeysIn[int](t, tenant, 1, 10)
		w := NewStopwatch()
		var behind []future
		for host := range 4 {
			Accepted(t, hosts.For(host), NewStopwatch().Flaky(1), RetryEvery(time.Minute))
			behind = append(behind, Accepted(t, hosts.For(host), w.Task()))
		}
		RequireSucceeded(t, Accepted(t, hosts.For(-1), Noop))
		require.Equal(t, executor.KeyStats{Running: 4, Waiting: 4}, hosts.Stats())
		require.Zero(t, tenant.Stats())
		Elapse(time.Minute)
		RequireSucceeded(t, behind...)
		require.Equal(t, Times(time.Minute, 1, 1, 1, 1), w.All())
	})
}

func TestANestedWaitRunsADependencyAndTheRetryThatIsAheadOfItInItsLine(t *testing.T) {
	ForEachQueue(t, 1, func(t *testing.T, queue executor.Option) {
		p, _, k := reconciler(t, queue)
		w := NewStopwatch()
		f := Accepted(t, p, func(ctx context.Context) error {
			Granted(k.For("a").Submit(ctx, w.Flaky(1), RetryEvery(3*time.Second)))
			dep := Granted(k.For("a").Submit(ctx, w.Task()))
			return SubmitAndWait(ctx, k.For("b"), w.Task(), executor.DependsOn(dep))
		})
		Elapse(5 * time.Second)
		RequireSucceeded(t, f)
		require.Equal(t, Times(time.Second, 0, 3, 5, 5), w.All())
	})
}

func TestADependentOfATaskThatIsCoalescedAwayIsDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 1)
		l := BulkheadOn(t, p, 1, 1)
		p.Pause()
		dependent := Accepted(t, p, Forbidden(t), executor.DependsOn(Accepted(t, l, Forbidden(t), executor.Coalesce())))
		Accepted(t, l, Noop, executor.Coalesce())
		RequireNeverRan(t, ErrorNow(t, dependent), executor.ErrDiscarded)
	})
}

func TestMaxInFlightHoldsThroughRetriesAndDependenciesInsideATask(t *testing.T) {
	OnEachExecutor(t, 8, func(t *testing.T, e executor.Executor, _ Owner) {
		var crowd Crowd
		require.NoError(t, SubmitAndWait(t.Context(), e, func(ctx context.Context) error {
			flaky := Valued(func(ctx context.Context) error { return errors.Join(crowd.Visit(ctx), NewStopwatch().Flaky(2)(ctx)) })
			each := executor.EachTask(RetryEvery(time.Second), executor.DependsOn(Accepted(t, e, Taking(time.Second))))
			return Refusal(executor.InvokeAll(ctx, e, slices.Repeat(IntTasks{flaky}, 10), executor.MaxInFlight(2), each))
		}))
		require.Equal(t, 2, crowd.Peak())
	})
}
