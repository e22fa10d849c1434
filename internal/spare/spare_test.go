package spare_test

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor/internal/seeded"
	"github.com/executor/executor/internal/spare"
)

func TestAStockGivesOutOnlyWhatItHoldsAndEachValueOnce(t *testing.T) {
	random := seeded.Rand(t)
	var s spare.Stock[int]
	require.Nil(t, s.Get())
	held := map[*int]bool{}
	given := 0
	for step := range 20_000 {
		if random.IntN(10) < []int{8, 1}[step/500%2] {
			v := new(step)
			held[v] = true
			s.Put(v)
		} else if v := s.Get(); v != nil { // it may lose any that it has boxed up
			require.True(t, held[v])
			delete(held, v)
			given++
		}
	}
	assert.Greater(t, given, 1000)
}

func TestAStockKeepsAHandfulAndLetsTheRestBeCollected(t *testing.T) {
	var s spare.Stock[int]
	for i := range 1000 {
		s.Put(new(i))
	}
	runtime.GC()
	runtime.GC()
	kept := 0
	for s.Get() != nil {
		kept++
	}
	assert.Positive(t, kept)
	assert.Less(t, kept, 32)
}

func TestAStockTakesTheFullBoxesOfOneThatItSharesWith(t *testing.T) {
	var from, to spare.Stock[int]
	to.Share(&from)
	for i := range 1000 {
		from.Put(new(i))
	}
	given := map[int]bool{}
	for _, s := range []*spare.Stock[int]{&to, &from} {
		before := len(given)
		for v := s.Get(); v != nil; v = s.Get() {
			require.False(t, given[*v])
			given[*v] = true
		}
		assert.Greater(t, len(given), before)
	}
}
