package executor

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAWorkerThatHadToWaitForTheLockHoldsNoneWhileItRunsItsNextFunction(t *testing.T) {
	p, err := NewFixed(1)
	require.NoError(t, err)
	release, unlocked := make(chan struct{}), make(chan bool, 1)
	require.NoError(t, p.Execute(func() { <-release }))
	require.NoError(t, p.Execute(func() {
		ok := p.queue.putMu.TryLock()
		if ok {
			p.queue.putMu.Unlock()
		}
		unlocked <- ok
	}))

	p.lock()
	close(release)
	for p.watcher.returning.Load() == 0 {
		runtime.Gosched()
	}
	p.unlock() // the worker now counts as free, so it takes both locks

	require.True(t, <-unlocked)
	require.NoError(t, p.Close())
}
