package deque

import (
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOwnerTakesTheNewestAndThievesTheOldest(t *testing.T) {
	var d Deque[int]
	assert.Nil(t, d.Pop())
	assert.Nil(t, d.Newest())
	assert.Nil(t, d.Oldest().Item)

	const n = 5 * minSlots
	for i := range n {
		require.Equal(t, i == 0, d.Push(&i), "only the first item is the oldest")
	}
	for i := range n / 2 {
		require.Equal(t, n-2*i, d.Len())
		seen := d.Oldest()
		require.Equal(t, i, *seen.Item)
		require.True(t, d.Steal(seen))
		require.False(t, d.Steal(seen))
		require.Equal(t, n-1-i, *d.Newest())
		require.Equal(t, n-1-i, *d.Pop())
	}
	assert.Zero(t, d.Len())
	assert.Nil(t, d.Pop())
}

func TestASightingIsVoidOnceItsItemWasPoppedEvenIfItIsPushedAgain(t *testing.T) {
	var d Deque[int]
	x := new(int)
	d.Push(x)
	seen := d.Oldest()
	require.Same(t, x, d.Pop())
	d.Push(x)
	assert.False(t, d.Steal(seen))
	assert.Same(t, x, d.Pop())
}

func TestADequeForgetsWhatWasTakenAndShrinksWhenEmpty(t *testing.T) {
	var d Deque[int]
	for range 1000 {
		d.Push(new(int))
	}
	for range 499 {
		d.Pop()
		d.Steal(d.Oldest())
	}
	held := 0
	for i := range *d.ring.Load() {
		if d.ring.Load().slot(int64(i)).Load() != nil {
			held++
		}
	}
	assert.Equal(t, 2, held)
	d.Pop()
	d.Pop()
	assert.Len(t, *d.ring.Load(), minSlots)
}

func TestEachItemIsTakenExactlyOnce(t *testing.T) {
	for name, burst := range map[string]int{"one item left": 1, "a few items": 4, "through growth": 20 * minSlots} {
		t.Run(name, func(t *testing.T) {
			seed := rand.Uint64()
			t.Log("seed", seed)
			rng := rand.New(rand.NewPCG(seed, 0))

			var d Deque[int] // each item counts its takers; a second one is also a data race
			d.top.Store(1<<32 - 1000)
			d.bottom.Store(1<<32 - 1000)
			var stop atomic.Bool
			var stolen atomic.Int64
			var thieves sync.WaitGroup
			for range 4 {
				thieves.Go(func() {
					for tries := 1; !stop.Load(); tries++ {
						if seen := d.Oldest(); seen.Item != nil && d.Steal(seen) {
							*seen.Item++
							stolen.Add(1)
						}
						if tries%64 == 0 {
							runtime.Gosched()
						}
					}
				})
			}

			items := make([]int, 200_000)
			for next := 0; next < len(items); {
				for range min(1+rng.IntN(burst), len(items)-next) {
					d.Push(&items[next])
					next++
				}
				if rng.IntN(256) < burst {
					runtime.Gosched()
				}
				for x := d.Pop(); x != nil; x = d.Pop() {
					*x++
				}
			}
			stop.Store(true)
			thieves.Wait()

			assert.Positive(t, stolen.Load())
			for i, takers := range items {
				if takers != 1 {
					t.Fatalf("item %d was taken %d times", i, takers)
				}
			}
		})
	}
}

func BenchmarkPushPop(b *testing.B) {
	var d Deque[int]
	x := new(int)
	d.Push(x)
	for b.Loop() {
		d.Push(x)
		d.Pop()
	}
}
