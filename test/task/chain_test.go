package task_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	. "github.com/executor/executor/internal/pooltest"
)

type generationKey int

// wrapper is a layer that only its author could see through.
type wrapper struct {
	context.Context
	_ [100]byte
}

// runChain runs n generations of a Detached task, each submitted by the one before with the context that step returns.
func runChain(t *testing.T, e executor.Executor, n int, step func(ctx context.Context, generation int) context.Context) {
	done, generation := make(chan struct{}), 0
	var task func(context.Context) error
	task = func(ctx context.Context) error {
		generation++
		if ctx = step(ctx, generation); generation == n {
			close(done)
			return nil
		}
		if s, ok := e.(*executor.ScheduledPool); ok {
			return s.ExecuteAfter(ctx, time.Second, task, executor.Detached())
		}
		return e.ExecuteContext(ctx, task, executor.Detached())
	}
	require.NoError(t, e.ExecuteContext(context.WithValue(t.Context(), generationKey(0), 0), task, executor.Detached()))
	<-done
}

func TestAnEndlessChainOfDetachedTasksHoldsBoundedMemory(t *testing.T) {
	addValue := func(ctx context.Context) context.Context { return context.WithValue(ctx, ValueKey{}, new([100]byte)) }
	same := func(ctx context.Context) context.Context { return ctx }
	for name, c := range map[string]struct {
		hook, task func(context.Context) context.Context
	}{
		"a hook adds a value":   {addValue, same},
		"the task adds a value": {same, addValue},
		"both wrap it in their own type": {
			func(ctx context.Context) context.Context { return &wrapper{Context: ctx} },
			func(ctx context.Context) context.Context { return &wrapper{Context: context.WithoutCancel(ctx)} },
		},
		"the task sets a deadline": {addValue, func(ctx context.Context) context.Context {
			ctx, cancel := context.WithTimeout(ctx, time.Hour)
			_ = cancel // it ends when the task returns
			return ctx
		}},
	} {
		t.Run(name, func(t *testing.T) {
			OnEachExecutor(t, 2, func(t *testing.T, e executor.Executor, _ Owner) {
				const early, late = 500, 2500
				var grown int64
				runChain(t, e, late, func(ctx context.Context, generation int) context.Context {
					switch generation {
					case early:
						grown = -HeapInUse()
					case late:
						grown += HeapInUse()
					}
					return c.task(ctx)
				})
				require.Less(t, grown, int64(50*(late-early)))
			}, executor.WithHooks(executor.Hooks{BeforeExecute: func(ctx context.Context, _ executor.Task) context.Context { return c.hook(ctx) }}))
		})
	}
}

func TestAChainOfDetachedTasksKeepsTheValuesOfItsFirstAndLatestHundredGenerations(t *testing.T) {
	OnEachExecutor(t, 2, func(t *testing.T, e executor.Executor, _ Owner) {
		var lost []string
		runChain(t, e, 450, func(ctx context.Context, generation int) context.Context {
			for _, earlier := range []int{0, 1, generation % 100, 100, generation - 100, generation - 50, generation - 1} {
				if earlier >= 0 && earlier < generation && ctx.Value(generationKey(earlier)) != earlier {
					lost = append(lost, fmt.Sprint(generation, " lacks ", earlier))
				}
			}
			if generation > 1 && ctx.Value(ValueKey{}) != generation-1 {
				lost = append(lost, fmt.Sprint(generation, " sees an outdated value"))
			}
			return context.WithValue(context.WithValue(ctx, ValueKey{}, generation), generationKey(generation), generation)
		})
		require.Empty(t, lost[:min(len(lost), 5)])
	})
}
