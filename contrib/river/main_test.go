package executorriver_test

import (
	"context"
	"encoding/json"
	"log/slog"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/executor/executor"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	goleak.VerifyTestMain(m)
}

type logLine struct{ Level, Kind, Error string }

// logLines collects the output of a JSON handler, which writes one line at a time under its own lock.
type logLines []logLine

func (l *logLines) Write(data []byte) (int, error) {
	var line logLine
	err := json.Unmarshal(data, &line)
	*l = append(*l, line)
	return len(data), err
}

// captureLog collects what the default logger gets until the test ends.
func captureLog(t *testing.T) *logLines {
	lines, old := new(logLines), slog.Default()
	slog.SetDefault(slog.New(slog.NewJSONHandler(lines, nil)))
	t.Cleanup(func() { slog.SetDefault(old) })
	return lines
}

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
