package executor_test

import (
	"context"
	"runtime/debug"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	. "github.com/executor/executor/internal/pooltest"
	"github.com/executor/executor/internal/probe"
)

// allocsPerCall returns the mean allocations of fn, once warm. Unlike
// testing.AllocsPerRun of fn itself, it does not round 0.9 down to 0.
func allocsPerCall(t *testing.T, fn func()) float64 {
	t.Helper()
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("under the race detector, sync.Pool drops items on purpose")
	}
	if probe.Enabled {
		t.Skip("the check of invariants allocates")
	}
	const calls = 2000
	return testing.AllocsPerRun(3, func() {
		for range calls {
			fn()
		}
	}) / calls
}

// allocNoise allows for the runtime's own allocations, and for a collection that empties a sync.Pool.
const allocNoise = 0.005

func TestExecuteAllocatesNothingOnAWarmPool(t *testing.T) {
	for name, option := range map[string]executor.Option{
		"default":    executor.WithName("warm"),
		"blocking":   executor.WithQueueCap(1),
		"hand-off":   executor.WithQueue(executor.NewHandoffQueue()),
		"LIFO":       executor.WithQueue(executor.NewLIFOQueue(16)),
		"priority":   executor.WithQueue(executor.NewPriorityQueue(16)),
		"CallerRuns": executor.WithRejectPolicy(executor.CallerRuns),
		"Abort":      executor.WithRejectPolicy(executor.Abort),
	} {
		t.Run(name, func(t *testing.T) {
			p := FixedPool(t, 2, option)
			assert.LessOrEqual(t, allocsPerCall(t, func() { _ = p.Execute(func() {}) }), allocNoise)
			assert.LessOrEqual(t, allocsPerCall(t, func() { _ = p.TryExecute(func() {}) }), allocNoise)
			require.NoError(t, p.Close())
			assert.Greater(t, p.Stats().Succeeded, uint64(1000))
		})
	}
}

func TestExecuteAllocatesNothingToWakeAWorkerThatHasAKeepAlive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := BuildPool(t, executor.NewCached)
		assert.LessOrEqual(t, allocsPerCall(t, func() {
			_ = p.Execute(func() {})
			synctest.Wait()
		}), allocNoise)
		assert.Equal(t, 1, p.Stats().Largest)
	})
}

func TestExecuteOnAnIdleKeyAllocatesNothingOnAWarmPool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		key := KeysOn[int](t, FixedPool(t, 2), 1, 0).For(1)
		assert.LessOrEqual(t, allocsPerCall(t, func() {
			assert.NoError(t, key.Execute(func() {}))
			synctest.Wait()
		}), allocNoise)
	})
}

func TestSubmitWithGetAllocatesAtMostTwice(t *testing.T) {
	for name, c := range map[string]struct{ cancellable, parked bool }{
		"back to back":                     {},
		"back to back and shared context":  {cancellable: true},
		"parked worker":                    {parked: true},
		"parked worker and shared context": {parked: true, cancellable: true},
	} {
		InBubble(t, name, func(t *testing.T) {
			ctx := context.Background()
			if c.cancellable {
				ctx = t.Context()
			}
			p := FixedPool(t, 2)
			assert.LessOrEqual(t, allocsPerCall(t, func() {
				submitAndGet(ctx, t, p)
				if c.parked {
					synctest.Wait()
				}
			}), 2+allocNoise)
		})
	}
}

func submitAndGet(ctx context.Context, t *testing.T, p *executor.Pool) {
	f, err := executor.Submit(ctx, p, func(ctx context.Context) (int, error) { return 1, ctx.Err() })
	if err == nil {
		_, err = f.Get(ctx)
	}
	if err != nil {
		t.Error(err)
	}
}

func TestWithAFreeWorkerAContextOfItsOwnCostsATaskNothingMore(t *testing.T) {
	timing := executor.WithHooks(executor.Hooks{AfterExecute: func(context.Context, executor.Task, executor.Outcome) {}})
	for name, c := range map[string]struct {
		option executor.Option
		submit func(context.Context, *executor.Pool) error
		want   float64
	}{
		"ExecuteContext": {executor.WithName("plain"), func(ctx context.Context, p *executor.Pool) error {
			return p.ExecuteContext(ctx, Noop)
		}, 1},
		"ExecuteContext with a hook": {timing, func(ctx context.Context, p *executor.Pool) error {
			return p.ExecuteContext(ctx, Noop)
		}, 1},
		"Submit with a hook": {timing, func(ctx context.Context, p *executor.Pool) error {
			return Refusal(p.Submit(ctx, Noop))
		}, 2},
	} {
		InBubble(t, name, func(t *testing.T) {
			p := FixedPool(t, 2, c.option)
			withContext := func(use func(context.Context)) float64 {
				return allocsPerCall(t, func() {
					ctx, cancel := context.WithCancel(context.Background())
					defer cancel()
					use(ctx)
					synctest.Wait()
				})
			}
			ofContext := withContext(func(context.Context) {})
			assert.InDelta(t, c.want, withContext(func(ctx context.Context) {
				if err := c.submit(ctx, p); err != nil {
					t.Error(err)
				}
			})-ofContext, allocNoise)
		})
	}
}
