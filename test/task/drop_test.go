package task_test

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	. "github.com/executor/executor/internal/pooltest"
)

func TestASlowCallbackOfOneDropDoesNotHoldUpAFutureThatHasNone(t *testing.T) {
	for name, dropAll := range map[string]func(*executor.Pool, context.CancelFunc){
		"their context ends": func(_ *executor.Pool, cancel context.CancelFunc) { cancel() },
		"ShutdownNow":        func(p *executor.Pool, _ context.CancelFunc) { p.ShutdownNow() },
	} {
		InBubble(t, name, func(t *testing.T) {
			p, release := FixedPool(t, 1), make(chan struct{})
			defer close(release)
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			p.Pause()
			require.NoError(t, p.ExecuteContext(ctx, Noop, executor.OnDone(func(error) { <-release })))
			f, err := p.Submit(ctx, Noop)
			require.NoError(t, err)
			go dropAll(p, cancel)
			synctest.Wait()
			assert.Equal(t, executor.TaskDropped, f.State())
		})
	}
}
