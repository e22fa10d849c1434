package task_test

import (
	"context"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	. "github.com/executor/executor/internal/pooltest"
)

// depthProbe is a context whose every value is the depth of the stack that asked for it.
type depthProbe struct{ context.Context }

type depthKey struct{}

func (c depthProbe) Value(key any) any {
	if key == (depthKey{}) {
		return runtime.Callers(0, make([]uintptr, 1000))
	}
	return c.Context.Value(key)
}

func TestATaskThatResubmitsItselfKeepsItsValuesButNotItsForebears(t *testing.T) {
	for name, c := range map[string]struct {
		overlap time.Duration // how long each generation outlasts the start of the next
		opts    []executor.TaskOption
	}{
		"one after another": {},
		"overlapping":       {overlap: time.Millisecond},
		"with a Timeout":    {overlap: time.Millisecond, opts: []executor.TaskOption{executor.Timeout(time.Hour)}},
	} {
		InBubble(t, name, func(t *testing.T) {
			p, opts := FixedPool(t, 3), append(c.opts, executor.Detached())
			var depths Recorder[int]
			var step func(context.Context) error
			step = func(ctx context.Context) error {
				time.Sleep(time.Second)
				if depths.Add(ctx.Value(depthKey{}).(int)); len(depths.All()) == 100 {
					return nil
				}
				defer time.Sleep(c.overlap)
				return p.ExecuteContext(ctx, step, opts...)
			}
			require.NoError(t, p.ExecuteContext(depthProbe{t.Context()}, step, opts...))
			require.NoError(t, p.AwaitIdle(t.Context()))
			assert.Less(t, depths.All()[99], depths.All()[0]+20)
		})
	}
}
