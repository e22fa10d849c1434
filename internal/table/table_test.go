package table

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

type item struct {
	key   int
	entry Entry[int, item]
}

func TestATableAgreesWithAMap(t *testing.T) {
	seed := rand.Uint64()
	t.Logf("seed %d", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	var table Table[int, item]
	model := map[int]*item{}
	for range 20_000 {
		key := random.IntN(500)
		it := model[key]
		if got := table.Get(KeyOf(key)); got != it {
			t.Fatalf("key %d has %p, want %p", key, got, it)
		}
		if it == nil {
			it = &item{key: key}
			table.Add(&it.entry, KeyOf(key), it)
			model[key] = it
		} else {
			table.Remove(&it.entry)
			require.Zero(t, it.entry)
			delete(model, key)
		}
	}
	var keys []int
	for it := range table.Values() {
		keys = append(keys, it.key)
	}
	slices.Sort(keys)
	require.Equal(t, slices.Sorted(maps.Keys(model)), keys)
}

func TestATableGivesBackItsBucketsAsItEmpties(t *testing.T) {
	var table Table[int, item]
	items := make([]item, 50_000)
	for i := range items {
		table.Add(&items[i].entry, KeyOf(i), &items[i])
	}
	require.GreaterOrEqual(t, len(table.buckets), len(items))
	for i := range items[1:] {
		table.Remove(&items[i+1].entry)
	}
	require.Equal(t, keptBuckets, len(table.buckets))
	require.Same(t, &items[0], table.Get(KeyOf(0)))
}
