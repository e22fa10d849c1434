package executorprom_test

import (
	"testing"
	"testing/synctest"
	"weak"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	executorprom "github.com/executor/executor/contrib/prometheus"
	"github.com/executor/executor/forkjoin"
)

func TestAPausedPoolSaysSo(t *testing.T) {
	p, reg := observed(t, executorprom.Options{})
	p.Pause()
	assert.Subset(t, scrape(t, reg, "p"), map[string]float64{"executor_paused": 1, `executor_state{state="running"}`: 1})
	p.Resume()
	assert.Subset(t, scrape(t, reg, "p"), map[string]float64{"executor_paused": 0})
	p.Pause()
	require.NoError(t, p.Close())
	assert.Subset(t, scrape(t, reg, "p"), map[string]float64{"executor_paused": 0})
}

func TestAKeyedIsReportedAsTheTotalOfItsKeysAndDoesNotKeepItsPool(t *testing.T) {
	reg := prometheus.NewPedanticRegistry()
	var ref weak.Pointer[executor.Pool]
	synctest.Test(t, func(t *testing.T) {
		p, m := build(t, executor.WithWorkers(8, 8))
		ref = weak.Make(p)
		keyed, err := executor.NewKeyed[int](p, executor.Limits{Running: 1, Waiting: 2})
		require.NoError(t, err)
		limited, err := executor.NewLimited(p, executor.Limits{Running: 1})
		require.NoError(t, err)
		named := bulkheads{"keys": keyed, "db\xff": limited}
		require.NoError(t, m.RegisterWith(reg, p, executorprom.Options{Bulkheads: named}))
		clear(named)

		for i := range 3*3 + 1 {
			go func() { _ = keyed.For(i%3).ExecuteContext(t.Context(), untilDone) }() // the last is still blocked when the test ends
		}
		require.NoError(t, limited.ExecuteContext(t.Context(), untilDone))
		synctest.Wait()
		assert.Subset(t, scrape(t, reg, "p"), map[string]float64{
			`executor_bulkhead_running{bulkhead="keys"}`:       3,
			`executor_bulkhead_waiting{bulkhead="keys"}`:       6,
			`executor_bulkhead_blocked{bulkhead="keys"}`:       1,
			"executor_bulkhead_running{bulkhead=\"db\uFFFD\"}": 1,
		})
	})
	requireCollected(t, ref)
	assert.Subset(t, scrape(t, reg, "p"), map[string]float64{`executor_bulkhead_waiting{bulkhead="keys"}`: 0})
}

func TestAForkJoinPoolSharesTheRegistryAndItsNamesWithOtherPools(t *testing.T) {
	old, reg := observed(t, executorprom.Options{})
	p, err := forkjoin.New(2)
	require.NoError(t, err)
	var m executorprom.Metrics
	require.ErrorIs(t, m.RegisterForkJoin(reg, "p", p), executor.ErrInvalid, "the name is taken")
	require.NoError(t, old.Close())
	require.NoError(t, m.RegisterForkJoin(reg, "p", p))

	_, err = forkjoin.Invoke(t.Context(), p, func(w *forkjoin.Worker) (int, error) {
		stolen, release := make(chan struct{}), make(chan struct{})
		forkjoin.Join(w, func(*forkjoin.Worker) {
			defer close(release)
			<-stolen // both workers are now busy
			for range 3 {
				assert.NoError(t, p.Execute(func(*forkjoin.Worker) {}))
			}
			assert.Equal(t, map[string]float64{
				"executor_workers": 2, "executor_workers_max": 2, "executor_tasks_queued": 3, "executor_steals_total": 1,
				`executor_state{state="running"}`: 1, `executor_state{state="shutdown"}`: 0, `executor_state{state="stop"}`: 0,
				`executor_state{state="tidying"}`: 0, `executor_state{state="terminated"}`: 0,
			}, scrape(t, reg, "p"))
		}, func(*forkjoin.Worker) { close(stolen); <-release })
		return 0, nil
	})
	require.NoError(t, err)
	require.NoError(t, p.Close())
	assert.Subset(t, scrape(t, reg, "p"), map[string]float64{`executor_state{state="terminated"}`: 1, "executor_steals_total": 1})
	requireCollected(t, weak.Make(p))
	m.Unregister()
	assert.Empty(t, scrape(t, reg, "p"))
}

func TestZeroValuesAreSafe(t *testing.T) {
	new(executorprom.Metrics).Unregister()
	named := bulkheads{"limited": new(executor.Limited), "keyed": new(executor.Keyed[int])}
	for _, pool := range []executorprom.Pool{new(executor.Pool), new(executor.ScheduledPool)} {
		reg := prometheus.NewPedanticRegistry()
		var m executorprom.Metrics
		m.Option()
		require.NoError(t, m.RegisterWith(reg, pool, executorprom.Options{Bulkheads: named}))
		assert.Contains(t, scrape(t, reg, ""), "executor_workers")
	}
	reg := prometheus.NewPedanticRegistry()
	require.NoError(t, new(executorprom.Metrics).RegisterForkJoin(reg, "", new(forkjoin.Pool)))
	assert.Contains(t, scrape(t, reg, ""), "executor_workers")
}
