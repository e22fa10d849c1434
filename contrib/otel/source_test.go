package executorotel_test

import (
	"runtime"
	"testing"
	"testing/synctest"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	executorotel "github.com/executor/executor/contrib/otel"
	"github.com/executor/executor/forkjoin"
)

type bulkheads = map[string]executorotel.Bulkhead

type stubBulkhead executor.KeyStats

func (b stubBulkhead) Stats() executor.KeyStats { return executor.KeyStats(b) }

func TestPausedCountsThePoolsThatArePaused(t *testing.T) {
	s := newSDK(t)
	first, second := s.observed(executorotel.Options{}), s.observed(executorotel.Options{})
	assert.Subset(t, s.collect("p"), map[string]float64{"executor.paused": 0})
	first.Pause()
	second.Pause()
	assert.EqualValues(t, 2, s.collect("p")["executor.paused"])
	first.Resume()
	assert.EqualValues(t, 1, s.collect("p")["executor.paused"])
}

func TestBulkheadsWithOneNameAddUp(t *testing.T) {
	s := newSDK(t)
	for range 2 {
		s.observed(executorotel.Options{Bulkheads: bulkheads{"db\xff": stubBulkhead{Running: 1, Waiting: 2, Blocked: 3}}})
	}
	assert.Subset(t, s.collect("p"), map[string]float64{
		"executor.bulkhead.running db\uFFFD": 2, "executor.bulkhead.waiting db\uFFFD": 4, "executor.bulkhead.blocked db\uFFFD": 6,
	})
}

func TestAKeyedIsReportedAsTheTotalOfItsKeysAndDoesNotKeepItsPool(t *testing.T) {
	s := newSDK(t)
	var ref weak.Pointer[executor.Pool]
	synctest.Test(t, func(t *testing.T) {
		p, tel := build(t)
		ref = weak.Make(p)
		keyed, err := executor.NewKeyed[int](p, executor.Limits{Running: 1, Waiting: 5})
		require.NoError(t, err)
		require.NoError(t, tel.RegisterWith(s.tp, s.mp, p, executorotel.Options{Bulkheads: bulkheads{"keys": keyed}}))
		p.Pause()
		for i := range 9 {
			require.NoError(t, keyed.For(i%3).Execute(func() {}))
		}
		assert.Subset(t, s.collect("p"), map[string]float64{"executor.bulkhead.running keys": 3, "executor.bulkhead.waiting keys": 6})
	})
	requireCollected(t, ref)
	assert.NotContains(t, s.collect("p"), "executor.bulkhead.running keys")
}

func TestATelemetryDoesNotKeepAnUnregisteredPool(t *testing.T) {
	p, tel := newSDK(t).pool("p", none, none)
	tel.Unregister()
	require.NoError(t, p.Close())
	requireCollected(t, weak.Make(p))
	runtime.KeepAlive(tel)
}

func TestAForkJoinPoolIsReportedUnderTheGivenName(t *testing.T) {
	s := newSDK(t)
	p, err := forkjoin.New(2)
	require.NoError(t, err)
	var tel executorotel.Telemetry
	require.NoError(t, tel.RegisterForkJoin(s.mp, "forks", p))

	stolen, release := make(chan struct{}), make(chan struct{})
	require.NoError(t, p.Execute(func(w *forkjoin.Worker) {
		forkjoin.Join(w, func(*forkjoin.Worker) { <-release }, func(*forkjoin.Worker) { close(stolen); <-release })
	}))
	<-stolen
	require.NoError(t, p.Execute(func(*forkjoin.Worker) {}))
	points := s.collect("forks")
	close(release)
	assert.Subset(t, points, map[string]float64{
		"executor.state running": 1, "executor.workers": 2, "executor.workers.max": 2, "executor.tasks.queued": 1, "executor.steals": 1,
	})
	assert.NotContains(t, points, longest)

	require.NoError(t, p.Close())
	assert.Subset(t, s.collect("forks"), map[string]float64{"executor.state terminated": 1, "executor.steals": 1})
	requireCollected(t, weak.Make(p))
	tel.Unregister()
	assert.Empty(t, s.collect("forks"))
}

func TestZeroValuesAreSafe(t *testing.T) {
	s := newSDK(t)
	new(executorotel.Telemetry).Unregister()
	opts := executorotel.Options{Bulkheads: bulkheads{"limited": new(executor.Limited), "keyed": new(executor.Keyed[int])}}
	for _, pool := range []executorotel.Pool{new(executor.Pool), new(executor.ScheduledPool)} {
		var tel executorotel.Telemetry
		tel.Option()
		require.NoError(t, tel.RegisterWith(s.tp, s.mp, pool, opts))
	}
	require.NoError(t, new(executorotel.Telemetry).RegisterForkJoin(s.mp, "", new(forkjoin.Pool)))
	assert.Contains(t, s.collect(""), "executor.steals")
}
