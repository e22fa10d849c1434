package executorotel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	semconv "go.opentelemetry.io/otel/semconv/v1.37.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/executor/executor"
)

// tracer makes the spans of one pool. It is immutable.
type tracer struct {
	api  trace.Tracer
	pool trace.SpanStartOption
}

func (tr tracer) start(ctx context.Context, t executor.Task, opts ...trace.SpanStartOption) (context.Context, trace.Span) {
	return tr.api.Start(ctx, text(cmp.Or(t.Name(), "executor.task")), append(opts, tr.pool)...)
}

// startLate starts the span of a task that has already run.
func (tr tracer) startLate(ctx context.Context, t executor.Task, o executor.Outcome) trace.Span {
	_, span := tr.start(ctx, t, trace.WithTimestamp(time.Now().Add(-o.Ran)))
	return span
}

func (tr tracer) dropped(t executor.Task, err error) {
	_, span := tr.start(t.Context(), t, trace.WithAttributes(attribute.Bool("executor.task.dropped", true)))
	end(span, err)
}

func endRun(span trace.Span, o executor.Outcome) {
	span.SetAttributes(attribute.Float64("executor.task.wait", o.Waited.Seconds()))
	end(span, o.Err)
}

// end ends a span with its task's error. Span.RecordError would pass on invalid
// UTF-8, and knows the stack of the hook, not that of the panic.
func end(span trace.Span, err error) {
	defer span.End() // the error's methods are user code
	if err == nil || !span.IsRecording() {
		return
	}
	message := text(fmt.Sprint(err)) // unlike Error, this survives a nil pointer
	span.SetStatus(codes.Error, message)
	attrs := []attribute.KeyValue{semconv.ExceptionType(fmt.Sprintf("%T", err)), semconv.ExceptionMessage(message)}
	if pe, ok := errors.AsType[*executor.PanicError](err); ok {
		attrs = append(attrs, semconv.ExceptionStacktrace(text(string(pe.Stack))))
	}
	span.AddEvent(semconv.ExceptionEventName, trace.WithAttributes(attrs...))
}
