package executor

import (
	"context"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAWorkerThatHadToWaitForTheLockHoldsNoneWhileItRunsItsNextFunction(t *testing.T) {
	for name, execute := range map[string]func(*Pool, func()) error{
		"Execute": (*Pool).Execute,
		"ExecuteContext": func(p *Pool, fn func()) error {
			return p.ExecuteContext(context.Background(), func(context.Context) error { fn(); return nil })
		},
	} {
		t.Run(name, func(t *testing.T) {
			p, err := NewFixed(1)
			require.NoError(t, err)
			queued, started, release, unlocked := make(chan struct{}), make(chan struct{}), make(chan struct{}), make(chan bool, 1)
			require.NoError(t, p.Execute(func() { <-queued })) // so that the next two come from the queue
			require.NoError(t, execute(p, func() { close(started); <-release }))
			require.NoError(t, execute(p, func() {
				ok := p.queue.putMu.TryLock()
				if ok {
					p.queue.putMu.Unlock()
				}
				unlocked <- ok
			}))
			close(queued)
			<-started

			p.lock()
			close(release)
			for p.watcher.returning.Load() == 0 {
				runtime.Gosched()
			}
			p.unlock() // the worker now counts as free, so it takes both locks

			require.True(t, <-unlocked)
			require.NoError(t, p.Close())
		})
	}
}
