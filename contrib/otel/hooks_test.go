package executorotel_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/executor/executor"
	executorotel "github.com/executor/executor/contrib/otel"
)

const longest = "executor.task.longest_running"

var errFlaky = errors.New("flaky")

// observed returns a pool of one worker named "p", registered with opts. It is closed when the test ends.
func (s *sdk) observed(opts executorotel.Options, poolOpts ...executor.Option) *executor.Pool {
	p, tel := build(s, poolOpts...)
	require.NoError(s, tel.RegisterWith(s.tp, s.mp, p, opts))
	return p
}

func build(t testing.TB, opts ...executor.Option) (*executor.Pool, *executorotel.Telemetry) {
	tel := new(executorotel.Telemetry)
	opts = append(opts, tel.Option(), executor.WithName("p"), executor.WithErrorHandler(func(executor.Task, error) {}))
	p, err := executor.NewFixed(1, opts...)
	require.NoError(t, err)
	t.Cleanup(func() { p.Close() })
	return p, tel
}

func TestTheLongestRunningTimeIsThatOfTheOldestTaskOfThePoolsWithOneName(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSDK(t)
		first, second := s.observed(executorotel.Options{}, executor.WithWorkers(2, 2)), s.observed(executorotel.Options{})
		for _, p := range []*executor.Pool{first, second, first} {
			require.NoError(t, p.Execute(func() { time.Sleep(time.Minute) }))
			time.Sleep(10 * time.Second)
		}
		assert.EqualValues(t, 30, s.collect("p")[longest])
		time.Sleep(35 * time.Second)
		assert.EqualValues(t, 55, s.collect("p")[longest])
		time.Sleep(time.Hour)
		assert.Subset(t, s.collect("p"), map[string]float64{longest: 0})
	})
}

func TestEachAttemptHasASpanAndNoneIsOpenInBetween(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSDK(t)
		ctx, request := s.tp.Tracer("").Start(t.Context(), "request")
		f, err := s.observed(executorotel.Options{}).Submit(ctx, func(context.Context) error { return errFlaky },
			executor.Retry(func(int, error) (time.Duration, bool) { return time.Minute, true }))
		require.NoError(t, err)
		time.Sleep(150 * time.Second)
		f.Cancel()
		time.Sleep(time.Hour)

		var attempts []any
		for _, span := range s.spans.Ended() {
			assertError(t, span, "*errors.errorString")
			assert.Equal(t, request.SpanContext(), span.Parent())
			attempts = append(attempts, attr(span, "executor.task.attempt"))
		}
		assert.Equal(t, []any{nil, int64(2), int64(3)}, attempts)
		assert.Len(t, s.spans.Started(), 1+3)
		assert.Subset(t, s.collect("p"), map[string]float64{
			"executor.task.retries": 2, "executor.task.run count": 3, "executor.tasks.finished failed": 1, longest: 0,
		})
	})
}

func TestADropHasItsOwnReasonAndIsAnErrorUnlessTheProgramAskedForIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSDK(t)
		p := s.observed(executorotel.Options{}, executor.WithQueueCap(4))
		require.NoError(t, p.ExecuteContext(t.Context(), untilCanceled))
		synctest.Wait()
		submit := func(ctx context.Context, reason string, opts ...executor.TaskOption) {
			require.NoError(t, p.ExecuteContext(ctx, nothing, append(opts, executor.Named(reason))...))
		}
		canceled, cancel := context.WithCancelCause(t.Context())
		timed, stop := context.WithTimeoutCause(t.Context(), time.Second, executor.ErrFull)
		defer stop()
		submit(t.Context(), "dependency", executor.DependsOn(executor.Resolved(0, errFlaky)))
		submit(canceled, "canceled")
		submit(timed, "deadline")
		submit(t.Context(), "full", executor.MaxWait(time.Second))
		submit(t.Context(), "shutdown")
		submit(t.Context(), "discarded", executor.OnFull(executor.Discard))
		cancel(errors.Join(executor.ErrFull, context.DeadlineExceeded))
		time.Sleep(time.Minute)
		p.ShutdownNow()
		require.NoError(t, p.Close())

		points := s.collect("p")
		for reason, isError := range map[string]bool{
			"canceled": false, "discarded": false, "deadline": true, "full": true, "shutdown": true, "dependency": true,
		} {
			assert.EqualValues(t, 1, points["executor.tasks.dropped "+reason], reason)
			assert.Equal(t, reason, attr(s.span(reason), "executor.task.drop_reason"))
			if isError {
				assertError(t, s.span(reason), reason)
			} else {
				assertNoError(t, s.span(reason))
			}
		}
	})
}

func TestTheDropsOfAPoolThatIsRegisteredAgainAreCountedOnce(t *testing.T) {
	s := newSDK(t)
	p, tel := s.worked(0)
	p.Pause()
	for want := 1; want <= 3; want++ {
		f, err := p.Submit(t.Context(), nothing)
		require.NoError(t, err)
		require.True(t, f.Cancel())
		s.read()
		tel.Unregister()
		require.NoError(t, tel.Register(s.tp, s.mp, p))
		assert.EqualValues(t, want, s.collect("p")["executor.tasks.dropped canceled"])
	}
}

// countsByTask returns the count of the histogram of run times for each task name.
func (s *sdk) countsByTask() map[string]float64 {
	counts := map[string]float64{}
	for key, n := range s.collect("p") {
		if name, ok := strings.CutPrefix(key, "executor.task.run count"); ok {
			counts[strings.TrimPrefix(name, " ")] = n
		}
	}
	return counts
}

func TestTheFirstTaskNamesGetAnAttribute(t *testing.T) {
	for limit, want := range map[int]map[string]float64{0: {"": 7}, 2: {"": 1, "a": 3, "bad\uFFFD": 1, "_OTHER": 2}} {
		s := newSDK(t)
		p := s.observed(executorotel.Options{MaxTaskNames: limit})
		for _, name := range []string{"", "a", "a", "bad\xff", "late", "a", "later"} {
			require.NoError(t, p.ExecuteContext(t.Context(), nothing, executor.Named(name)))
		}
		require.NoError(t, p.Close())
		assert.Equal(t, want, s.countsByTask())
	}
}

func TestTheBoundOnTaskNamesHoldsForManyWorkers(t *testing.T) {
	s := newSDK(t)
	p := s.observed(executorotel.Options{MaxTaskNames: 50}, executor.WithWorkers(16, 16))
	for i := range 4000 {
		require.NoError(t, p.ExecuteContext(t.Context(), nothing, executor.Named(fmt.Sprint(i/4))))
	}
	require.NoError(t, p.Close())
	counts := s.countsByTask()
	assert.Len(t, counts, 50+1)
	assert.EqualValues(t, 4000-50*4, counts["_OTHER"])
}

func TestTheHistogramsHaveTheTasksSpanAsAnExemplar(t *testing.T) {
	s := newSDK(t)
	p, _ := s.worked(1)
	require.NoError(t, p.Close())
	id := s.span("executor.task").SpanContext().SpanID()
	var ids [][]byte
	for _, m := range s.read().ScopeMetrics[0].Metrics {
		if h, ok := m.Data.(metricdata.Histogram[float64]); ok {
			ids = append(ids, h.DataPoints[0].Exemplars[0].SpanID)
		}
	}
	assert.Equal(t, [][]byte{id[:], id[:]}, ids)
}

// countingContext counts the calls that would reach another request if a framework had recycled it.
type countingContext struct {
	context.Context
	calls *atomic.Int64
}

func (c *countingContext) Err() error        { c.calls.Add(1); return c.Context.Err() }
func (c *countingContext) Value(key any) any { c.calls.Add(1); return c.Context.Value(key) }

func TestAFinishedTasksContextIsNeitherCalledNorKept(t *testing.T) {
	for name, finish := range map[string]func(*executor.Pool, *executor.Future[struct{}]){
		"it fails":      func(p *executor.Pool, _ *executor.Future[struct{}]) { p.Resume() },
		"it is dropped": func(_ *executor.Pool, f *executor.Future[struct{}]) { f.Cancel() },
	} {
		s := newSDK(t)
		p := s.observed(executorotel.Options{MaxTaskNames: 1})
		p.Pause()
		ctx := &countingContext{context.Background(), new(atomic.Int64)}
		calls := ctx.calls
		f, err := p.Submit(ctx, func(context.Context) error { return errFlaky }, executor.Named("a"))
		require.NoError(t, err)
		finish(p, f)
		<-f.Done()

		require.Positive(t, calls.Swap(0))
		requireCollected(t, weak.Make(ctx))
		s.read()
		require.NoError(t, p.Close())
		assert.Zero(t, calls.Load(), name)
	}
}

func TestATimerThatSetsItselfAgainDoesNotKeepItsOldSpans(t *testing.T) {
	const generations = 3000
	var tel executorotel.Telemetry
	p, err := executor.NewScheduled(1, tel.Option())
	require.NoError(t, err)
	defer p.Close()
	require.NoError(t, tel.Register(sdktrace.NewTracerProvider(), newSDK(t).mp, p))

	var (
		n     int
		freed atomic.Int64
		tick  func(context.Context) error
	)
	last := make(chan context.Context, 1)
	tick = func(ctx context.Context) error {
		runtime.SetFinalizer(trace.SpanFromContext(ctx), func(any) { freed.Add(1) })
		if n++; n == generations {
			last <- ctx
			return nil
		}
		return p.ExecuteAfter(ctx, 0, tick, executor.Detached())
	}
	require.NoError(t, p.ExecuteAfter(t.Context(), 0, tick))
	defer runtime.KeepAlive(<-last)
	require.Eventually(t, func() bool { runtime.GC(); return freed.Load() > generations/2 }, 10*time.Second, time.Millisecond)
}
