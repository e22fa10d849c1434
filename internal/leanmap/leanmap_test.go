package leanmap_test

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor/internal/leanmap"
	"github.com/executor/executor/internal/seeded"
)

func TestTheMapAgreesWithABuiltInOne(t *testing.T) {
	const keys = 5000
	random := seeded.Rand(t)
	var m leanmap.Map[int, int]
	m.Delete(0)
	model := map[int]*int{}
	for _, puts := range []int{90, 2, 90, 0} { // of a hundred steps: it is rebuilt on each way down
		for range 4 * keys {
			if key := random.IntN(keys); random.IntN(100) < puts {
				model[key] = new(key)
				m.Put(key, model[key])
			} else {
				delete(model, key)
				m.Delete(key)
			}
		}
		for key := range keys {
			require.Same(t, model[key], m.Get(key))
		}
		yielded := 0
		for v := range m.Values() {
			require.Same(t, model[*v], v)
			yielded++
		}
		require.Equal(t, len(model), yielded)
	}
}

func TestAMapThatEmptiesGivesBackItsMemory(t *testing.T) {
	heapInUse := func() int64 {
		runtime.GC()
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	const keys = 100_000
	var m leanmap.Map[int, int]
	before, v := heapInUse(), new(int)
	for key := range keys {
		m.Put(key, v)
	}
	peak := heapInUse() - before
	for key := range keys - 1 {
		m.Delete(key)
	}
	assert.Less(t, heapInUse()-before, peak/10)
	assert.Same(t, v, m.Get(keys-1))
}
