package executorotel_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/executor/executor"
	executorotel "github.com/executor/executor/contrib/otel"
)

// scheduled returns a registered ScheduledPool of two workers, which is closed when the test ends.
func (s *sdk) scheduled() *executor.ScheduledPool {
	var tel executorotel.Telemetry
	p, err := executor.NewScheduled(2, tel.Option(), executor.WithErrorHandler(func(executor.Task, error) {}))
	require.NoError(s, err)
	s.Cleanup(func() { p.Close() })
	require.NoError(s, tel.Register(s.tp, s.mp, p))
	return p
}

// attr returns the value of a span's attribute, or nil.
func attr(span sdktrace.ReadOnlySpan, key attribute.Key) any {
	set := attribute.NewSet(span.Attributes()...)
	if v, ok := set.Value(key); ok {
		return v.AsInterface()
	}
	return nil
}

func assertNoError(t *testing.T, span sdktrace.ReadOnlySpan) {
	t.Helper()
	assert.Equal(t, sdktrace.Status{Code: codes.Unset}, span.Status())
	assert.Nil(t, attr(span, "error.type"))
	assert.Empty(t, span.Events())
}

func assertError(t *testing.T, span sdktrace.ReadOnlySpan, errorType string) {
	t.Helper()
	assert.Equal(t, codes.Error, span.Status().Code)
	assert.Equal(t, errorType, attr(span, "error.type"))
	assert.Nil(t, attr(span, "executor.task.canceled"))
}

func untilCanceled(ctx context.Context) error {
	<-ctx.Done()
	return fmt.Errorf("gave up: %w", ctx.Err())
}

// untilCause returns what net/http returns when a request's context ends.
func untilCause(ctx context.Context) error {
	<-ctx.Done()
	return context.Cause(ctx)
}

func TestACanceledTimerIsNoError(t *testing.T) {
	s := newSDK(t)
	timer, err := s.scheduled().Schedule(t.Context(), time.Hour, nothing)
	require.NoError(t, err)
	require.True(t, timer.Cancel())
	assertNoError(t, s.span("executor.task"))
	assert.Equal(t, "canceled", attr(s.span("executor.task"), "executor.task.drop_reason"))
}

func TestTheTimersAndSeriesThatCloseDropsAreNoErrors(t *testing.T) {
	s := newSDK(t)
	p := s.scheduled()
	require.NoError(t, p.ExecuteAfter(t.Context(), time.Hour, nothing, executor.Named("timer")))
	_, err := p.ScheduleAtFixedRate(t.Context(), time.Hour, time.Hour, nothing, executor.Named("series"))
	require.NoError(t, err)
	require.NoError(t, p.Close())
	for _, name := range []string{"timer", "series"} {
		assertNoError(t, s.span(name))
		assert.Equal(t, "shutdown", attr(s.span(name), "executor.task.drop_reason"))
	}
}

func TestTheLosersOfInvokeAnyAreNoErrors(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSDK(t)
		winner := func(context.Context) (int, error) { time.Sleep(time.Second); return 1, nil }
		loser := func(ctx context.Context) (int, error) { return 0, untilCanceled(ctx) }
		_, err := executor.InvokeAny(t.Context(), s.scheduled(), []func(context.Context) (int, error){winner, loser, loser, loser})
		require.NoError(t, err)
		require.Len(t, s.spans.Ended(), 4)
		for _, span := range s.spans.Ended() {
			assertNoError(t, span)
		}
	})
}

func TestOnlyTheTaskThatFailedAGroupIsAnError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, bystander := range []func(context.Context) error{untilCanceled, untilCause} {
			s := newSDK(t)
			g := executor.NewGroup(t.Context(), s.scheduled())
			culprit := func(context.Context) error { time.Sleep(time.Second); return executor.ErrFull }
			require.NoError(t, g.Go(t.Context(), culprit, executor.Named("culprit")))
			require.NoError(t, g.Go(t.Context(), bystander, executor.Named("running")))
			require.NoError(t, g.Go(t.Context(), bystander, executor.Named("queued")))
			require.Error(t, g.Wait())

			assertError(t, s.span("culprit"), "*errors.errorString")
			assertNoError(t, s.span("running"))
			assert.Equal(t, true, attr(s.span("running"), "executor.task.canceled"))
			assertNoError(t, s.span("queued"))
			assert.Equal(t, "canceled", attr(s.span("queued"), "executor.task.drop_reason"))
		}
	})
}

func TestARunningTaskIsNoErrorOnlyIfItPassesOnItsCancellation(t *testing.T) {
	type stoppers struct{ future, submitter, pool func() }
	for name, c := range map[string]struct {
		fn        func(context.Context) error
		stop      func(stoppers)
		errorType string
	}{
		"Cancel":                  {untilCanceled, func(s stoppers) { s.future() }, ""},
		"the submitter left":      {untilCanceled, func(s stoppers) { s.submitter() }, ""},
		"the submitter's cause":   {untilCause, func(s stoppers) { s.submitter() }, ""},
		"ShutdownNow":             {untilCanceled, func(s stoppers) { s.pool() }, "*errors.errorString"},
		"the submitter timed out": {untilCanceled, func(stoppers) { time.Sleep(time.Hour) }, "context.deadlineExceededError"},
		"a cancellation of its own": {
			func(context.Context) error { return context.Canceled }, func(stoppers) {}, "*errors.errorString",
		},
		"another error after Cancel": {
			func(ctx context.Context) error { <-ctx.Done(); return &fs.PathError{Err: fs.ErrClosed} },
			func(s stoppers) { s.future() }, "*fs.PathError",
		},
		"a panic after Cancel": {
			func(ctx context.Context) error { panic(untilCanceled(ctx)) }, func(s stoppers) { s.future() }, "*executor.PanicError",
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newSDK(t)
				p, _ := s.pool("p", none, none)
				timed, stop := context.WithTimeout(t.Context(), time.Minute)
				defer stop()
				ctx, cancel := context.WithCancelCause(timed)
				defer cancel(nil)
				f, err := p.Submit(ctx, c.fn)
				require.NoError(t, err)
				synctest.Wait()
				c.stop(stoppers{func() { f.Cancel() }, func() { cancel(errors.New("gone")) }, func() { p.ShutdownNow() }})
				require.NoError(t, p.Close())

				if span := s.span("executor.task"); c.errorType != "" {
					assertError(t, span, c.errorType)
				} else {
					assertNoError(t, span)
					assert.Equal(t, true, attr(span, "executor.task.canceled"))
				}
			})
		})
	}
}

type codedError struct{}

func (codedError) Error() string     { return "coded" }
func (codedError) ErrorType() string { return "code\xff" }

func TestAnErrorMayNameItsOwnType(t *testing.T) {
	s := newSDK(t)
	p, _ := s.pool("p", none, none)
	require.NoError(t, p.ExecuteContext(t.Context(), func(context.Context) error { return codedError{} }))
	require.NoError(t, p.Close())
	assertError(t, s.span("executor.task"), "code\uFFFD")
}

func TestSpansAndMetricsHaveAScopeWithAVersion(t *testing.T) {
	s := newSDK(t)
	p, _ := s.pool("p", none, none)
	require.NoError(t, p.Execute(func() {}))
	require.NoError(t, p.Close())
	scope := s.span("executor.task").InstrumentationScope()
	assert.Equal(t, "github.com/executor/executor/contrib/otel", scope.Name)
	assert.NotEmpty(t, scope.Version)
	assert.Equal(t, scope.Version, s.read().ScopeMetrics[0].Scope.Version)
}
