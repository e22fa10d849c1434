package executorotel_test

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"testing"
	"time"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/executor/executor"
	executorotel "github.com/executor/executor/contrib/otel"
)

// worked returns a registered pool named "p" that has run n tasks. It is closed when the test ends.
func (s *sdk) worked(n int) (*executor.Pool, *executorotel.Telemetry) {
	p, tel := s.pool("p", none, none)
	s.Cleanup(func() { p.Close() })
	for range n {
		require.NoError(s, p.Execute(func() {}))
	}
	require.NoError(s, p.AwaitIdle(s.Context()))
	return p, tel
}

func (s *sdk) accepted() float64 { return s.collect("p")["executor.tasks.accepted"] }

func TestUnregisteringOneOfTwoPoolsWithOneNameLowersNoCounter(t *testing.T) {
	s := newSDK(t)
	_, first := s.worked(5)
	_, second := s.worked(2)
	require.EqualValues(t, 7, s.accepted())
	first.Unregister()
	assert.Subset(t, s.collect("p"), map[string]float64{
		"executor.tasks.accepted": 7, "executor.tasks.finished succeeded": 7, "executor.workers.max": 1, "executor.state running": 1,
	})
	second.Unregister()
	assert.NotContains(t, s.collect("p"), "executor.tasks.accepted")
	assert.EqualValues(t, 7, s.collect("p")["executor.task.run count"], "the SDK keeps a histogram for good")
}

func TestTheDeltasOfPoolsThatReplaceEachOtherAreExact(t *testing.T) {
	s := newSDK(t, sdkmetric.WithTemporalitySelector(func(sdkmetric.InstrumentKind) metricdata.Temporality {
		return metricdata.DeltaTemporality
	}))
	_, tel := s.worked(5)
	require.EqualValues(t, 5, s.accepted())

	tel.Unregister()
	_, tel = s.worked(2)
	assert.EqualValues(t, 2, s.accepted(), "replaced between two collections")

	tel.Unregister()
	require.Empty(t, s.collect("p"))
	s.worked(1)
	assert.EqualValues(t, 1, s.accepted(), "replaced after a collection without it")
}

func TestAPoolThatIsRegisteredAgainIsCountedOnce(t *testing.T) {
	s := newSDK(t)
	p, tel := s.worked(5)
	s.worked(2)
	for range 2 {
		tel.Unregister()
		require.NoError(t, tel.Register(s.tp, s.mp, p))
		assert.EqualValues(t, 7, s.accepted())
	}

	tel.Unregister()
	next, err := executor.New(executor.WithName("p"), tel.Option())
	require.NoError(t, err)
	defer next.Close()
	require.NoError(t, tel.Register(s.tp, s.mp, next))
	assert.EqualValues(t, 7, s.accepted(), "the Telemetry now serves another pool")
}

// strictProvider counts the observations of each instrument and set of attributes, which the SDK would add up.
// Its slice makes it a value that cannot be compared.
type strictProvider struct {
	metric.MeterProvider
	meter []*strictMeter
}

func (p strictProvider) Meter(name string, opts ...metric.MeterOption) metric.Meter {
	p.meter[0].Meter = p.MeterProvider.Meter(name, opts...)
	return p.meter[0]
}

type strictMeter struct {
	metric.Meter
	seen map[string]int
}

func (m *strictMeter) RegisterCallback(f metric.Callback, instruments ...metric.Observable) (metric.Registration, error) {
	return m.Meter.RegisterCallback(func(ctx context.Context, o metric.Observer) error {
		return f(ctx, strictObserver{o, m.seen})
	}, instruments...)
}

type strictObserver struct {
	metric.Observer
	seen map[string]int
}

func (o strictObserver) ObserveInt64(i metric.Int64Observable, _ int64, opts ...metric.ObserveOption) {
	o.seen[fmt.Sprint(i, metric.NewObserveConfig(opts).Attributes())]++
}

func (o strictObserver) ObserveFloat64(i metric.Float64Observable, _ float64, opts ...metric.ObserveOption) {
	o.seen[fmt.Sprint(i, metric.NewObserveConfig(opts).Attributes())]++
}

func TestPoolsWithOneNameMakeEachObservationOnce(t *testing.T) {
	s := newSDK(t)
	meter := &strictMeter{seen: map[string]int{}}
	s.mp = strictProvider{s.mp, []*strictMeter{meter}}
	s.worked(1)
	s.worked(1)
	s.read()
	require.NotEmpty(t, meter.seen)
	for observation, n := range meter.seen {
		require.Equal(t, 1, n, observation)
	}
}

func TestTheGlobalProviderAndItsDelegateAreOneProvider(t *testing.T) {
	if _, delegated := otel.GetMeterProvider().(*sdkmetric.MeterProvider); delegated {
		t.Skip("the global provider takes a delegate only once in a process")
	}
	s := newSDK(t)
	delegate := s.mp
	s.mp = otel.GetMeterProvider()
	_, early := s.worked(5)
	otel.SetMeterProvider(delegate)
	s.mp = delegate
	s.worked(2)
	require.EqualValues(t, 7, s.accepted())
	early.Unregister()
	assert.EqualValues(t, 7, s.accepted())
}

func TestNoCounterFallsWhilePoolsWithOneNameComeAndGo(t *testing.T) {
	s := newSDK(t)
	s.worked(0)
	var churn sync.WaitGroup
	for range 4 {
		churn.Go(func() {
			for range 100 {
				p, tel := s.worked(3)
				tel.Unregister()
				p.Close()
			}
		})
	}
	done := make(chan struct{})
	go func() { churn.Wait(); close(done) }()
	for last, running := 0.0, true; running; {
		select {
		case <-done:
			running = false
		default:
		}
		now := s.accepted()
		assert.GreaterOrEqual(t, now, last)
		last = now
	}
	assert.EqualValues(t, 4*100*3, s.accepted())
}

func TestAProviderThatIsNoLongerUsedIsCollected(t *testing.T) {
	s := newSDK(t)
	p, _ := s.pool("p", none, none)
	require.NoError(t, p.Close())
	requireCollected(t, weak.Make(s.reader))
}

func requireCollected[T any](t *testing.T, ref weak.Pointer[T]) {
	t.Helper()
	require.Eventually(t, func() bool { runtime.GC(); return ref.Value() == nil }, 10*time.Second, time.Millisecond)
}
