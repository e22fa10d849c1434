package executorriver_test

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/executor/executor"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var policies = []executor.RejectPolicy{executor.Block, executor.Abort, executor.CallerRuns, executor.Discard, executor.DiscardOldest}

func bubble(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

// newPool returns a pool of one worker, which is stopped when the test ends.
func newPool(t *testing.T, opts ...executor.Option) *executor.Pool {
	quiet := executor.WithErrorHandler(func(executor.Task, error) {})
	p, err := executor.NewFixed(1, append([]executor.Option{quiet}, opts...)...)
	require.NoError(t, err)
	t.Cleanup(func() {
		p.ShutdownNow()
		require.NoError(t, p.Close())
	})
	return p
}

// occupy holds one worker of e until release or ShutdownNow.
func occupy(t *testing.T, e executor.Executor) (release func()) {
	ctx, release := context.WithCancel(context.Background())
	started := make(chan struct{})
	require.NoError(t, e.ExecuteContext(ctx, func(ctx context.Context) error {
		close(started)
		<-ctx.Done()
		return nil
	}))
	<-started
	return release
}

func untilCancelled(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

func mustNotRun(t *testing.T) func(context.Context) error {
	return func(context.Context) error {
		t.Error("the job ran")
		return nil
	}
}
