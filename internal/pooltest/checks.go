package pooltest

import (
	"context"
	"regexp"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

// AssertDropped checks that f has already resolved, unstarted, for the given reason.
func AssertDropped(t testing.TB, f *executor.Future[struct{}], reason error) {
	t.Helper()
	require.Equal(t, executor.TaskDropped, f.State())
	assert.ErrorIs(t, AwaitErr(f), executor.ErrNotRun)
	assert.ErrorIs(t, AwaitErr(f), reason)
}

// ErrorNow returns the error of a future that must resolve with no time passing.
func ErrorNow[T any](t *testing.T, f interface {
	Done() <-chan struct{}
	Get(context.Context) (T, error)
}) error {
	t.Helper()
	synctest.Wait()
	select {
	case <-f.Done():
	default:
		t.Fatal("the future has not resolved")
	}
	return Refusal(f.Get(t.Context()))
}

// RequireNeverRan checks that err is that of a task that was dropped for the given reason.
func RequireNeverRan(t *testing.T, err, reason error) {
	t.Helper()
	require.ErrorIs(t, err, executor.ErrNotRun)
	require.ErrorIs(t, err, reason)
}

// AssertPanicked checks that err tells of a panic with the value.
func AssertPanicked(t *testing.T, err error, value any) {
	t.Helper()
	var pe *executor.PanicError
	if assert.ErrorAs(t, err, &pe) {
		assert.Equal(t, value, pe.Value)
	}
}

// RequireAllEnded checks that every task that p accepted has exactly one outcome.
func RequireAllEnded(t *testing.T, p Owner) executor.Stats {
	t.Helper()
	s := p.Stats()
	require.Equal(t, s.Accepted, s.Succeeded+s.Failed+s.Panicked+s.Discarded+s.Canceled, "%+v", s)
	require.Zero(t, s.Active)
	require.Zero(t, s.Blocked)
	return s
}

type SeriesFuture = *executor.ScheduledFuture[struct{}]

// RequireEndedAfterRunning checks the future of a series that has run.
func RequireEndedAfterRunning(t *testing.T, f SeriesFuture, reason error) {
	t.Helper()
	err := ErrorNow(t, f)
	require.ErrorIs(t, err, reason)
	require.NotErrorIs(t, err, executor.ErrNotRun)
	require.Equal(t, executor.TaskDone, f.State())
}

// RequireRanAndFailed checks that err is that of a task that started, and that it matches each of the reasons.
func RequireRanAndFailed(t *testing.T, err error, reasons ...error) {
	t.Helper()
	require.Error(t, err)
	require.NotErrorIs(t, err, executor.ErrNotRun)
	for _, reason := range reasons {
		require.ErrorIs(t, err, reason)
	}
}

// RequireSucceeded checks that each future resolves, with no error and no time passing.
func RequireSucceeded(t *testing.T, futures ...*executor.Future[struct{}]) {
	t.Helper()
	for _, f := range futures {
		require.NoError(t, ErrorNow(t, f))
	}
}

// ResultNow returns the result of a GoCall that must return with no time passing.
func ResultNow(t *testing.T, result <-chan error) error {
	t.Helper()
	synctest.Wait()
	require.NotEmpty(t, result, "the call has not returned")
	return <-result
}

// AssertInvalid checks for an ErrInvalid that names the value, and gives a remedy after it.
func AssertInvalid(t *testing.T, err error, value string) {
	t.Helper()
	if assert.ErrorIs(t, err, executor.ErrInvalid, value) {
		assert.Regexp(t, regexp.QuoteMeta(value)+`.*; \w+`, err.Error())
	}
}
