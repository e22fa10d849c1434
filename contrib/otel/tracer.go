package executorotel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/executor/executor"
)

// tracer makes the spans of one pool. It is immutable.
type tracer struct {
	api  trace.Tracer
	pool []trace.SpanStartOption // the pool's name, prepared for each task's use
}

func newTracer(tp trace.TracerProvider, pool string) tracer {
	return tracer{
		api:  tp.Tracer(scope, trace.WithInstrumentationVersion(scopeVersion())),
		pool: []trace.SpanStartOption{trace.WithAttributes(poolNameKey.String(pool))},
	}
}

func (tr tracer) start(ctx context.Context, t executor.Task, opts ...trace.SpanStartOption) (context.Context, trace.Span) {
	all := tr.pool
	if len(opts) > 0 {
		all = append(opts, tr.pool...)
	}
	return tr.api.Start(ctx, text(cmp.Or(t.Name(), "executor.task")), all...)
}

// startRun starts the span of one attempt.
func (tr tracer) startRun(ctx context.Context, t executor.Task, attempt int, opts ...trace.SpanStartOption) (context.Context, trace.Span) {
	if attempt > 1 {
		opts = append(opts, trace.WithAttributes(attribute.Int("executor.task.attempt", attempt)))
	}
	return tr.start(ctx, t, opts...)
}

// startLate starts the span of an attempt that has already run.
func (tr tracer) startLate(ctx context.Context, t executor.Task, o executor.Outcome) trace.Span {
	_, span := tr.startRun(ctx, t, executor.Attempt(ctx), trace.WithTimestamp(time.Now().Add(-o.Ran)))
	return span
}

// dropped makes the span of a task that never started. A drop that the program
// asked for is no error: a cancellation, a policy that discards, or a Shutdown
// that leaves out timers. ShutdownNow abandons work, so its drops are errors.
func (tr tracer) dropped(t executor.Task, err error, reason dropReason, poolState func() executor.State) {
	_, span := tr.start(t.Context(), t, trace.WithAttributes(
		attribute.Bool("executor.task.dropped", true), dropReasonKey.String(reasonNames[reason])))
	defer span.End()
	asked := reason == dropCanceled || reason == dropDiscarded || reason == dropShutdown && poolState() == executor.StateShutdown
	if !asked && span.IsRecording() {
		span.SetAttributes(semconv.ErrorTypeKey.String(reasonNames[reason]))
		recordError(span, err)
	}
}

// endRun ends the span of an attempt that ran with ctx.
func endRun(ctx context.Context, t executor.Task, span trace.Span, o executor.Outcome) {
	defer span.End() // the error's methods are user code, and may panic
	if !span.IsRecording() {
		return
	}
	span.SetAttributes(attribute.Float64("executor.task.wait", o.Waited.Seconds()))
	switch {
	case o.Err == nil:
	case wasCanceled(ctx, t, o.Err):
		span.SetAttributes(attribute.Bool("executor.task.canceled", true))
	default:
		recordError(span, o.Err)
		span.SetAttributes(semconv.ErrorTypeKey.String(text(semconv.ErrorType(o.Err).Value.AsString())))
	}
}

// wasCanceled reports whether the task's future or its submitter's context was
// cancelled while it ran with ctx, and err only passes that on.
//
// By now ctx has ended in any case, so its cause must tell. The task's own return
// gives a cause that wraps context.Canceled. That is why the cause is the target
// of errors.Is here: it must be the very error of Cancel or of the submitter.
func wasCanceled(ctx context.Context, t executor.Task, err error) bool {
	cause := context.Cause(ctx)
	fromOutside := errors.Is(context.Canceled, cause) || errors.Is(context.Cause(t.Context()), cause) //nolint:staticcheck // the order is meant
	if !fromOutside || !errors.Is(ctx.Err(), context.Canceled) {
		return false
	}
	if _, panicked := err.(*executor.PanicError); panicked { //nolint:errorlint // only this task's own panic
		return errors.Is(cause, err) // unless it is another task's, which cancelled this one
	}
	return errors.Is(err, context.Canceled) || errors.Is(err, cause)
}

// recordError marks a span as failed. Span.RecordError would pass on invalid
// UTF-8, and knows the stack of the hook, not that of the panic.
func recordError(span trace.Span, err error) {
	message := text(fmt.Sprint(err)) // unlike Error, this survives a nil pointer
	span.SetStatus(codes.Error, message)
	attrs := []attribute.KeyValue{semconv.ExceptionType(fmt.Sprintf("%T", err)), semconv.ExceptionMessage(message)}
	if pe, ok := errors.AsType[*executor.PanicError](err); ok {
		attrs = append(attrs, semconv.ExceptionStacktrace(text(string(pe.Stack))))
	}
	span.AddEvent(semconv.ExceptionEventName, trace.WithAttributes(attrs...))
}
