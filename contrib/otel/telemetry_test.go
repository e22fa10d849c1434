package executorotel_test

import (
	"context"
	"errors"
	"reflect"
	"runtime"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/goleak"

	"github.com/executor/executor"
	executorotel "github.com/executor/executor/contrib/otel"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// sdk is the real SDK, with its output kept in memory.
type sdk struct {
	*testing.T
	spans  *tracetest.SpanRecorder
	reader *sdkmetric.ManualReader
	tp     *sdktrace.TracerProvider
	mp     metric.MeterProvider
}

func newSDK(t *testing.T, opts ...sdkmetric.ManualReaderOption) *sdk {
	s := &sdk{T: t, spans: tracetest.NewSpanRecorder(), reader: sdkmetric.NewManualReader(opts...)}
	s.tp = sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(s.spans))
	s.mp = sdkmetric.NewMeterProvider(sdkmetric.WithReader(s.reader))
	return s
}

// pool returns a registered pool of one worker, with other hooks before and after its own. The caller closes it.
func (s *sdk) pool(name string, before, after executor.Hooks) (*executor.Pool, *executorotel.Telemetry) {
	tel := new(executorotel.Telemetry)
	p, err := executor.NewFixed(1, executor.WithName(name), executor.WithErrorHandler(func(executor.Task, error) {}),
		executor.WithHooks(before), tel.Option(), executor.WithHooks(after))
	require.NoError(s, err)
	require.NoError(s, tel.Register(s.tp, s.mp, p))
	return p, tel
}

// span returns the one ended span with that name.
func (s *sdk) span(name string) sdktrace.ReadOnlySpan {
	s.Helper()
	var found []sdktrace.ReadOnlySpan
	for _, span := range s.spans.Ended() {
		if span.Name() == name {
			found = append(found, span)
		}
	}
	require.Len(s, found, 1, "ended spans named %q", name)
	return found[0]
}

// read makes one collection.
func (s *sdk) read() metricdata.ResourceMetrics {
	var rm metricdata.ResourceMetrics
	require.NoError(s, s.reader.Collect(s.Context(), &rm))
	return rm
}

// collect returns one pool's points, each under its metric's name and its other attribute's value.
func (s *sdk) collect(pool string) map[string]float64 {
	points := map[string]float64{}
	put := func(key string, attrs attribute.Set, v float64) {
		for _, kv := range attrs.ToSlice() {
			if kv.Key != "executor.pool.name" {
				key += " " + kv.Value.AsString()
			} else if kv.Value.AsString() != pool {
				return
			}
		}
		points[key] = v
	}
	for _, sm := range s.read().ScopeMetrics {
		for _, m := range sm.Metrics {
			switch data := m.Data.(type) {
			case metricdata.Sum[int64]:
				for _, p := range data.DataPoints {
					put(m.Name, p.Attributes, float64(p.Value))
				}
			case metricdata.Gauge[float64]:
				for _, p := range data.DataPoints {
					put(m.Name, p.Attributes, p.Value)
				}
			case metricdata.Histogram[float64]:
				for _, p := range data.DataPoints {
					put(m.Name+" count", p.Attributes, float64(p.Count))
					put(m.Name+" sum", p.Attributes, p.Sum)
				}
			}
		}
	}
	return points
}

var none executor.Hooks

func nothing(context.Context) error { return nil }

func TestATasksSpanIsAChildOfTheSubmittersAndHasItsWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSDK(t)
		p, _ := s.pool("p", none, none)
		ctx, request := s.tp.Tracer("").Start(t.Context(), "request")
		require.NoError(t, p.Execute(func() { time.Sleep(2 * time.Second) }))
		var inside trace.SpanContext
		require.NoError(t, p.ExecuteContext(ctx, func(ctx context.Context) error {
			inside = trace.SpanContextFromContext(ctx)
			time.Sleep(7 * time.Second)
			return nil
		}, executor.Named("resize"), executor.Detached()))
		require.NoError(t, p.Close())

		span := s.span("resize")
		assert.Equal(t, request.SpanContext(), span.Parent())
		assert.Equal(t, span.SpanContext(), inside)
		assert.Equal(t, 7*time.Second, span.EndTime().Sub(span.StartTime()))
		assert.Equal(t, codes.Unset, span.Status().Code)
		assert.ElementsMatch(t, []attribute.KeyValue{
			attribute.String("executor.pool.name", "p"), attribute.Float64("executor.task.wait", 2),
		}, span.Attributes())
		assert.False(t, s.span("executor.task").Parent().IsValid(), "Execute has no submitter's context")
		assert.Subset(t, s.collect("p"), map[string]float64{
			"executor.task.wait count": 2, "executor.task.wait sum": 2, "executor.task.run count": 2, "executor.task.run sum": 9,
		})
	})
}

func explode(context.Context) error { panic("boom\xff") }

func TestASpanHasItsTasksErrorOrPanicAsValidText(t *testing.T) {
	for message, fn := range map[string]func(context.Context) error{
		"bad \uFFFD":                  func(context.Context) error { return errors.New("bad \xff") },
		"executor: panic: boom\uFFFD": explode,
		executor.ErrGoexit.Error():    func(context.Context) error { runtime.Goexit(); return nil },
	} {
		s := newSDK(t)
		p, _ := s.pool("\"pool\"\n\xff", none, none)
		require.NoError(t, p.ExecuteContext(t.Context(), fn, executor.Named("task\xff")))
		require.NoError(t, p.Close())

		span := s.span("task\uFFFD")
		assert.Contains(t, span.Attributes(), attribute.String("executor.pool.name", "\"pool\"\n\uFFFD"))
		assert.Equal(t, sdktrace.Status{Code: codes.Error, Description: message}, span.Status())
		require.Len(t, span.Events(), 1)
		event := attribute.NewSet(span.Events()[0].Attributes...)
		assert.Contains(t, event.ToSlice(), attribute.String("exception.message", message))
		if kind, _ := event.Value("exception.type"); message == "executor: panic: boom\uFFFD" {
			assert.Equal(t, "*executor.PanicError", kind.AsString())
			stack, _ := event.Value("exception.stacktrace")
			assert.Contains(t, stack.AsString(), "explode")
		}
	}
}

func TestASpanEndsThoughItsErrorCannotBePrinted(t *testing.T) {
	s := newSDK(t)
	p, _ := s.pool("p", none, none)
	require.NoError(t, p.ExecuteContext(t.Context(), func(context.Context) error { return (*executor.PanicError)(nil) }))
	require.NoError(t, p.Close())
	assert.Equal(t, codes.Error, s.span("executor.task").Status().Code)
}

func TestADroppedTaskHasASpanWithTheReason(t *testing.T) {
	s := newSDK(t)
	p, _ := s.pool("p", none, none)
	p.Pause()
	ctx, request := s.tp.Tracer("").Start(t.Context(), "request")
	require.NoError(t, p.ExecuteContext(ctx, nothing, executor.Named("late")))
	require.NoError(t, p.Execute(func() {}))
	require.Len(t, p.ShutdownNow(), 2)
	require.NoError(t, p.Close())

	span := s.span("late")
	assert.Equal(t, request.SpanContext(), span.Parent())
	assert.Contains(t, span.Attributes(), attribute.Bool("executor.task.dropped", true))
	assert.Contains(t, span.Status().Description, executor.ErrShutdown.Error())
	assert.Equal(t, codes.Error, s.span("executor.task").Status().Code)
	assert.True(t, request.IsRecording())
	assert.NotContains(t, s.collect("p"), "executor.task.run count")
}

func TestAPanicInAnotherHookEndsTheTasksSpanAndNeverTheSubmitters(t *testing.T) {
	faulty := executor.Hooks{BeforeExecute: func(ctx context.Context, t executor.Task) context.Context {
		if t.Name() == "inner" {
			panic("hook")
		}
		return ctx
	}}
	for _, hooks := range [][2]executor.Hooks{{faulty, none}, {none, faulty}} {
		s := newSDK(t)
		p, _ := s.pool("p", hooks[0], hooks[1])
		require.NoError(t, p.ExecuteContext(t.Context(), func(ctx context.Context) error {
			inner, err := p.Submit(ctx, nothing, executor.Named("inner"))
			if assert.NoError(t, err) {
				_, err = inner.Get(ctx)
				assert.ErrorContains(t, err, "hook")
			}
			assert.True(t, trace.SpanFromContext(ctx).IsRecording())
			return nil
		}, executor.Named("outer")))
		require.NoError(t, p.Close())

		assert.Equal(t, s.span("outer").SpanContext(), s.span("inner").Parent())
		assert.Equal(t, codes.Error, s.span("inner").Status().Code)
		assert.Equal(t, codes.Unset, s.span("outer").Status().Code)
	}
}

func TestASpanEndsThoughALaterHookReplacesTheContext(t *testing.T) {
	s := newSDK(t)
	foreign, other := s.tp.Tracer("").Start(t.Context(), "other")
	p, _ := s.pool("p", none, executor.Hooks{BeforeExecute: func(context.Context, executor.Task) context.Context { return foreign }})
	require.NoError(t, p.Execute(func() {}))
	require.NoError(t, p.Close())
	assert.False(t, s.span("executor.task").Parent().IsValid())
	assert.True(t, other.IsRecording())
}

func TestUnregisterStopsAllButTheSpansThatHaveBegun(t *testing.T) {
	s := newSDK(t)
	p, tel := s.pool("p", none, none)
	require.NoError(t, p.Execute(tel.Unregister))
	require.NoError(t, p.Execute(tel.Unregister))
	require.NoError(t, p.Close())
	assert.Len(t, s.spans.Started(), 1)
	assert.Len(t, s.spans.Ended(), 1)
	assert.Empty(t, s.collect("p"))
}

func TestEachRunOfASeriesHasASpan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSDK(t)
		var tel executorotel.Telemetry
		p, err := executor.NewScheduled(2, executor.WithName("timers"), tel.Option())
		require.NoError(t, err)
		defer p.Close()
		require.NoError(t, tel.Register(s.tp, s.mp, p))
		ctx, parent := s.tp.Tracer("").Start(t.Context(), "main")
		_, err = p.ScheduleAtFixedRate(ctx, time.Minute, time.Minute, nothing)
		require.NoError(t, err)
		time.Sleep(3*time.Minute + time.Second)

		require.Len(t, s.spans.Ended(), 3)
		for _, span := range s.spans.Ended() {
			assert.Equal(t, parent.SpanContext(), span.Parent())
		}
		points := s.collect("timers")
		assert.Subset(t, points, map[string]float64{"executor.task.wait count": 3, "executor.task.wait sum": 0, "executor.tasks.queued": 1})
		assert.NotContains(t, points, "executor.queue.capacity")
	})
}

type stubPool struct{ stats executor.Stats }

func (*stubPool) Name() string            { return "stub" }
func (p *stubPool) Stats() executor.Stats { return p.stats }

func TestEveryFigureOfStatsHasItsPoint(t *testing.T) {
	keys := map[string]string{
		"State": "state shutdown", "Core": "workers.core", "Max": "workers.max", "Workers": "workers",
		"Active": "tasks.active", "Largest": "workers.largest", "Queued": "tasks.queued", "QueueCap": "queue.capacity",
		"Blocked": "submitters.blocked", "Accepted": "tasks.accepted", "Rejected": "tasks.rejected",
		"Succeeded": "tasks.finished succeeded", "Failed": "tasks.finished failed", "Panicked": "tasks.finished panicked",
		"Discarded": "tasks.finished discarded", "Canceled": "tasks.finished canceled",
	}
	s, p := newSDK(t), new(stubPool)
	var tel executorotel.Telemetry
	tel.Option()
	require.NoError(t, tel.Register(s.tp, s.mp, p))
	for field, v := range reflect.ValueOf(&p.stats).Elem().Fields() {
		v.Set(reflect.ValueOf(1).Convert(field.Type)) // as a State, 1 is StateShutdown
		points := s.collect("stub")
		assert.EqualValues(t, 1, points["executor."+keys[field.Name]], field.Name)
		v.SetZero()
		assert.Zero(t, s.collect("stub")["executor."+keys[field.Name]], field.Name)
	}
}

func TestPoolsWithOneNameAddUp(t *testing.T) {
	s := newSDK(t)
	for _, name := range []string{"p\xff", "p\xff", "p\xfe", "other"} {
		p, _ := s.pool(name, none, none)
		defer p.Close()
		require.NoError(t, p.Execute(func() {}))
		require.NoError(t, p.AwaitIdle(t.Context()))
	}
	assert.Subset(t, s.collect("p\uFFFD"), map[string]float64{
		"executor.state running": 3, "executor.workers.max": 3, "executor.tasks.accepted": 3, "executor.task.run count": 3,
	})
}

func TestATerminatedPoolIsCollectedAndItsCountersStay(t *testing.T) {
	for _, late := range []bool{false, true} {
		s := newSDK(t)
		p, tel := s.pool("p", none, none)
		require.NoError(t, p.ExecuteContext(t.Context(), nothing))
		if late {
			tel.Unregister()
			require.NoError(t, p.Close())
			require.NoError(t, tel.Register(s.tp, s.mp, p))
		}
		require.NoError(t, p.Close())
		s.spans.Reset()
		requireCollected(t, weak.Make(p))

		successor, _ := s.pool("p", none, none)
		assert.Subset(t, s.collect("p"), map[string]float64{
			"executor.state terminated": 1, "executor.state running": 1, "executor.tasks.accepted": 1, "executor.workers.max": 1,
		})
		require.NoError(t, successor.Close())
		runtime.KeepAlive(tel)
	}
}

func TestBadInputIsErrInvalid(t *testing.T) {
	s := newSDK(t)
	p, tel := s.pool("p", none, none)
	defer p.Close()
	for want, err := range map[string]error{
		"tracer provider is nil":   tel.Register(nil, s.mp, p),
		"meter provider is nil":    tel.Register(s.tp, nil, p),
		"pool is nil":              tel.Register(s.tp, s.mp, nil),
		"the pool is nil":          tel.Register(s.tp, s.mp, (*executor.Pool)(nil)),
		"its constructor":          tel.Register(s.tp, s.mp, (*executor.ScheduledPool)(nil)),
		"without Telemetry.Option": new(executorotel.Telemetry).Register(s.tp, s.mp, p),
		"in use":                   tel.Register(s.tp, s.mp, p),
		"otel.GetTracerProvider":   tel.Register((*sdktrace.TracerProvider)(nil), s.mp, p),
		"otel.GetMeterProvider":    tel.Register(s.tp, (*sdkmetric.MeterProvider)(nil), p),
		"check the error":          tel.RegisterForkJoin(s.mp, "p", nil),
		"MaxTaskNames is -1":       tel.RegisterWith(s.tp, s.mp, p, executorotel.Options{MaxTaskNames: -1}),
		`bulkhead "b" is nil`:      tel.RegisterWith(s.tp, s.mp, p, executorotel.Options{Bulkheads: bulkheads{"b": (*executor.Limited)(nil)}}),
		"two bulkheads":            tel.RegisterWith(s.tp, s.mp, p, executorotel.Options{Bulkheads: bulkheads{"\xfe": stubBulkhead{}, "\xff": stubBulkhead{}}}),
	} {
		assert.ErrorIs(t, err, executor.ErrInvalid, want)
		assert.ErrorContains(t, err, want)
	}
	assert.EqualValues(t, 1, s.collect("p")["executor.state running"])
}
