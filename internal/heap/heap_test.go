package heap_test

import (
	"cmp"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor/internal/heap"
	"github.com/executor/executor/internal/seeded"
)

type value struct {
	key            int64
	arrival, index int
}

func compare(a, b *value) int {
	return cmp.Or(cmp.Compare(a.key, b.key), cmp.Compare(a.arrival, b.arrival))
}

// pair is a heap and its model.
type pair struct {
	heap.Heap[value]
	ordered  []*value // sorted
	deferred []*value
}

func newPair() *pair {
	p := new(pair)
	p.Moved = func(v *value, i int) { v.index = i }
	return p
}

// file puts v in the model, on the side that its index tells.
func (p *pair) file(v *value) {
	if v.index < 0 {
		p.deferred = append(p.deferred, v)
		return
	}
	i, _ := slices.BinarySearchFunc(p.ordered, v, compare)
	p.ordered = slices.Insert(p.ordered, i, v)
}

// unfile takes the i-th of all values out of the model.
func (p *pair) unfile(i int) *value {
	side := &p.ordered
	if i >= len(p.ordered) {
		side, i = &p.deferred, i-len(p.ordered)
	}
	v := (*side)[i]
	*side = slices.Delete(*side, i, i+1)
	return v
}

// order is Order on both.
func (p *pair) order(t *testing.T, n int) {
	want, deferred := max(0, len(p.deferred)-n), p.deferred
	p.Order(n)
	p.deferred = nil
	for _, v := range deferred {
		p.file(v)
	}
	require.Len(t, p.deferred, want)
}

func (p *pair) check(t *testing.T, thoroughly bool) {
	n, floor := p.Deferred()
	if p.Len() != len(p.ordered) || n != len(p.deferred) {
		t.Fatalf("%d ordered and %d deferred, want %d and %d", p.Len(), n, len(p.ordered), len(p.deferred))
	}
	if p.Len() > 0 {
		if v, key := p.Min(); v != p.ordered[0] || key != v.key {
			t.Fatalf("the least is %+v at key %d, want %+v", v, key, p.ordered[0])
		}
	}
	require.False(t, slices.ContainsFunc(p.deferred, func(v *value) bool { return v.key < floor }))
	if thoroughly {
		want := slices.SortedFunc(slices.Values(slices.Concat(p.ordered, p.deferred)), compare)
		require.True(t, slices.Equal(want, slices.SortedFunc(slices.Values(p.Values()), compare)))
	}
}

// keyRanges draw keys that are mostly equal, close together, and as far apart as can be.
var keyRanges = []func(*rand.Rand) int64{
	func(r *rand.Rand) int64 { return r.Int64N(4) },
	func(r *rand.Rand) int64 { return r.Int64N(2000) - 1000 },
	func(r *rand.Rand) int64 { return []int64{math.MinInt64, math.MaxInt64, int64(r.Uint64())}[r.IntN(3)] },
}

func TestTheHeapAgreesWithASortedSlice(t *testing.T) {
	random := seeded.Rand(t)
	for _, draw := range keyRanges {
		p := newPair()
		for step := range 12_000 {
			adds := []int{75, 20}[step/3000%2] // of a hundred steps: it grows over several pages, then empties
			size := len(p.ordered) + len(p.deferred)
			if random.IntN(100) < adds || size == 0 {
				v := &value{key: draw(random), arrival: step}
				deferred := random.IntN(3) == 0
				if deferred {
					p.Defer(v, v.key)
				} else {
					p.Push(v, v.key)
				}
				require.Equal(t, deferred, v.index < 0)
				p.file(v)
			} else {
				switch random.IntN(6) {
				case 0, 1:
					v := p.unfile(random.IntN(size))
					require.True(t, p.Holds(v.index, v))
					p.Remove(v.index)
					require.False(t, p.Holds(v.index, v))
				case 2, 3:
					v := p.unfile(random.IntN(size))
					v.key = draw(random)
					p.Rekey(v.index, v.key)
					p.file(v)
				case 4:
					p.order(t, random.IntN(8))
				default:
					for range min(random.IntN(4), len(p.ordered)) {
						p.Remove(p.unfile(0).index)
					}
				}
			}
			p.check(t, step%500 == 0)
		}
	}
}

func TestASortedRunKeepsTheOrderThroughEveryOtherChange(t *testing.T) {
	random := seeded.Rand(t)
	for round, draw := range slices.Concat(keyRanges, keyRanges) {
		const size = 7000
		p := newPair()
		for i := range size {
			v := &value{key: draw(random), arrival: i}
			p.Push(v, v.key)
			p.ordered = append(p.ordered, v)
		}
		slices.SortFunc(p.ordered, compare)
		limit := p.ordered[size*4/5].key
		for range size / 10 {
			p.Remove(p.unfile(0).index)
			p.ExpectTaking(limit)
		}
		require.Greater(t, p.ordered[0].index, size, "the least value has left the heap for a run")

		takes := []int{0, 60}[round%2] // of a hundred steps; with none, the run fills with holes
		for step := 0; len(p.ordered) > 0; step++ {
			switch choice := random.IntN(100); {
			case choice < takes:
				p.Remove(p.unfile(0).index)
				p.ExpectTaking(limit)
			case choice < 80:
				v := p.unfile(random.IntN(len(p.ordered)))
				require.True(t, p.Holds(v.index, v))
				p.Remove(v.index)
				require.False(t, p.Holds(v.index, v))
			case choice < 90:
				v := p.unfile(random.IntN(len(p.ordered)))
				v.key = draw(random)
				p.Rekey(v.index, v.key)
				p.file(v)
			default:
				v := &value{key: draw(random), arrival: size + step}
				p.Push(v, v.key)
				p.file(v)
			}
			p.check(t, step%1000 == 0)
		}
	}
}

func TestAHeapThatEmptiesGivesBackItsMemory(t *testing.T) {
	heapInUse := func() int64 {
		runtime.GC()
		runtime.GC()
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	const size = 100_000
	p, before := newPair(), heapInUse()
	for i := range size {
		p.Defer(new(value), int64(i))
	}
	p.Order(size)
	peak := heapInUse() - before
	for range size {
		least, _ := p.Min()
		p.Remove(least.index)
	}
	assert.Less(t, heapInUse()-before, peak/50)
	runtime.KeepAlive(p)
}
