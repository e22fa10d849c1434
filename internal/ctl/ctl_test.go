package ctl

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheCountNeverSpillsIntoTheState(t *testing.T) {
	var w Word
	w.bits.Store(pack(Running, MaxWorkers-1))
	require.True(t, w.AddWorker(MaxWorkers+1))
	require.False(t, w.AddWorker(MaxWorkers+1))
	require.Equal(t, Running, w.Load().State())
	require.Equal(t, MaxWorkers, w.Load().Workers())
	require.True(t, w.Load().RunningWith(MaxWorkers))
}

func TestTheStateOnlyAdvancesAndKeepsTheCount(t *testing.T) {
	var w Word
	require.True(t, w.AddWorker(1))
	require.False(t, w.AddWorker(1))
	require.False(t, w.Load().RunningWith(2))
	require.True(t, w.Advance(Shutdown))
	require.False(t, w.Load().RunningWith(0))
	require.True(t, w.AddWorker(2), "a draining pool may still need a worker")
	require.True(t, w.Advance(Stop))
	require.False(t, w.Advance(Stop))
	require.False(t, w.Advance(Shutdown))
	require.False(t, w.AddWorker(3))
	require.Equal(t, Value(pack(Stop, 2)), w.Load())
}

func TestTidyingIsEnteredOnceAfterShutdownWithNoWorkerLeft(t *testing.T) {
	for _, s := range []State{Shutdown, Stop} {
		var w Word
		require.False(t, w.Tidy())
		w.AddWorker(1)
		w.Advance(s)
		require.False(t, w.Tidy())
		w.RemoveWorker()
		require.True(t, w.Tidy())
		require.False(t, w.Tidy())
		require.Equal(t, Tidying, w.Load().State())
	}
}
