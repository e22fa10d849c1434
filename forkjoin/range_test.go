package forkjoin_test

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor/forkjoin"
)

func add(a, b int) int { return a + b }

func TestReduceCombinesPiecesInOrderThatCoverAnyRange(t *testing.T) {
	atEachSize(t, func(t *testing.T, p *forkjoin.Pool) {
		for _, r := range [][2]int{
			{0, 1}, {-3, 4}, {0, 65}, {5, 100_003}, {math.MinInt, math.MaxInt}, {-1, math.MaxInt},
			{math.MaxInt - 9, math.MaxInt}, {math.MinInt, math.MinInt + 9},
		} {
			pieces, err := forkjoin.Invoke(t.Context(), p, func(w *worker) ([][2]int, error) {
				return forkjoin.Reduce(w, r[0], r[1],
					func(_ *worker, lo, hi int) [][2]int { return [][2]int{{lo, hi}} },
					func(a, b [][2]int) [][2]int { return append(a, b...) }), nil
			})
			require.NoError(t, err)
			next := r[0]
			for _, piece := range pieces {
				require.Equal(t, next, piece[0])
				require.Less(t, piece[0], piece[1])
				next = piece[1]
			}
			assert.Equal(t, r[1], next)
			assert.LessOrEqual(t, len(pieces), 128*p.Stats().Parallelism)
			if uint(r[1]-r[0]) > 100_000 {
				assert.GreaterOrEqual(t, len(pieces), 64*p.Stats().Parallelism)
			}
		}
	})
}

func TestAnEmptyRangeCallsNothingAndGivesTheZeroValue(t *testing.T) {
	require.NoError(t, do(t, newPool(t, 1), func(w *worker) {
		for _, r := range [][2]int{{0, 0}, {5, 4}, {math.MaxInt, math.MinInt}} {
			forkjoin.For(w, r[0], r[1], func(*worker, int, int) { t.Error("body ran") })
			assert.Zero(t, forkjoin.Reduce(w, r[0], r[1], func(*worker, int, int) int { return 1 }, add))
		}
	}))
}

func TestNestedForVisitsEachIndexOnce(t *testing.T) {
	atEachSize(t, func(t *testing.T, p *forkjoin.Pool) {
		const side = 150
		visits := make([]int, side*side)
		require.NoError(t, do(t, p, func(w *worker) {
			forkjoin.For(w, 0, side, func(w *worker, lo, hi int) {
				forkjoin.For(w, lo*side, hi*side, func(_ *worker, lo, hi int) {
					for i := lo; i < hi; i++ {
						visits[i]++
					}
				})
			})
		}))
		assert.Equal(t, []int{1}, slices.Compact(visits))
	})
}
