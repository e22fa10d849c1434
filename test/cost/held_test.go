//go:build invariants

package cost_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	. "github.com/executor/executor/internal/pooltest"
)

func increment(_ context.Context, n int) (int, error) { return n + 1, nil }

func TestALinkOfAChainCostsTheSameAtAnyLength(t *testing.T) {
	for _, outcome := range []error{nil, ErrTask} {
		for _, wait := range []string{"from outside", "nested"} {
			t.Run(fmt.Sprint(outcome, "/", wait), func(t *testing.T) {
				requireLinear(t, func(t *testing.T, n int) func() {
					p := roomyPool(t, 1)
					run := func(ctx context.Context) error {
						f := Granted(executor.Submit(t.Context(), p, func(context.Context) (int, error) { time.Sleep(time.Second); return 0, outcome }))
						for range n {
							f = Granted(executor.Then(t.Context(), p, f, increment))
						}
						return Refusal(f.Get(ctx))
					}
					return func() {
						if wait == "nested" {
							require.ErrorIs(t, SubmitAndWait(t.Context(), p, run), outcome)
						} else {
							require.ErrorIs(t, run(t.Context()), outcome)
						}
					}
				})
			})
		}
	}
}

func TestANestedWaitVisitsEachDependencyABoundedNumberOfTimes(t *testing.T) {
	for name, pick := range map[string]func(earlier []executor.Awaitable, last bool) []executor.Awaitable{
		"all at once": func(earlier []executor.Awaitable, last bool) []executor.Awaitable {
			if last {
				return earlier
			}
			return nil
		},
		"a ladder": func(earlier []executor.Awaitable, _ bool) []executor.Awaitable {
			return earlier[max(len(earlier)-2, 0):]
		},
	} {
		t.Run(name, func(t *testing.T) {
			requireLinear(t, func(t *testing.T, n int) func() {
				p := roomyPool(t, 1)
				return func() {
					require.NoError(t, SubmitAndWait(t.Context(), p, func(ctx context.Context) error {
						var earlier []executor.Awaitable
						for range n {
							earlier = append(earlier, Accepted(t, p, Noop, executor.DependsOn(pick(earlier, false)...)))
						}
						return SubmitAndWait(ctx, p, Noop, executor.DependsOn(pick(earlier, true)...))
					}))
				}
			})
		})
	}
}

func TestARetryOrATokenCostsTheSameHoweverManyKeysWait(t *testing.T) {
	requireLinear(t, func(t *testing.T, n int) func() {
		p := roomyPool(t, 2)
		k := KeysIn[int](t, BulkheadOn(t, p, 2, executor.Unbounded), 1, 1)
		require.NoError(t, k.SetRate(executor.Rate{PerSecond: 1}))
		return func() {
			for key := range n {
				Accepted(t, k.For(key), NewStopwatch().Flaky(2), RetryEvery(time.Duration(key)*time.Millisecond), executor.Coalesce())
			}
			require.NoError(t, p.AwaitIdle(t.Context()))
		}
	})
}

func TestTheTotalsTheFirstKeysAndOneKeysSettingsCostTheSameHoweverManyKeysAreInUse(t *testing.T) {
	requireConstant(t, func(t *testing.T, n int) func() {
		p := roomyPool(t, 1)
		k := KeysOn[int](t, p, 1, 1)
		p.Pause()
		for key := range n {
			Accepted(t, k.For(key), Noop, executor.Coalesce())
		}
		return func() {
			require.Equal(t, n, k.Stats().Running)
			for range k.All() {
				break
			}
			require.NoError(t, errors.Join(k.SetKeyLimits(1, executor.Limits{Running: 2}), k.SetKeyRate(1, executor.Rate{PerSecond: 1})))
			k.ResetKey(1)
			Accepted(t, k.For(n/2), Noop, executor.Coalesce())
		}
	})
}

func TestSubmittersThatWaitUnderWithMaxQueuedAreWokenOneAtATime(t *testing.T) {
	requireLinear(t, func(t *testing.T, n int) func() {
		p := FixedPool(t, 1, executor.WithMaxQueued(2))
		k := KeysOn[int](t, p, 1, 10)
		var submitters sync.WaitGroup
		for i := range n {
			submitters.Go(func() { assert.NoError(t, SubmitAndWait(t.Context(), k.For(i/2), Sleeping(time.Second))) })
		}
		return submitters.Wait
	})
}
