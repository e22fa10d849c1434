package forkjoin_test

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/executor/executor/forkjoin"
)

// benchmark measures op inside one call.
func benchmark(b *testing.B, parallelism int, op func(*worker)) {
	b.ReportAllocs()
	require.NoError(b, do(b, newPool(b, parallelism), func(w *worker) {
		for range b.N {
			op(w)
		}
	}))
}

func BenchmarkJoin(b *testing.B) {
	benchmark(b, 1, func(w *worker) { forkjoin.Join(w, nothing, nothing) })
}

func BenchmarkForkAndJoin(b *testing.B) {
	benchmark(b, 1, func(w *worker) { forkjoin.Fork(w, func(*worker) int { return 1 }).Join(w) })
}

func BenchmarkFibonacci20(b *testing.B) {
	b.Run("Join", func(b *testing.B) { benchmark(b, runtime.GOMAXPROCS(0), func(w *worker) { fib(w, 20) }) })
	b.Run("Fork", func(b *testing.B) { benchmark(b, runtime.GOMAXPROCS(0), func(w *worker) { forkFib(w, 20) }) })
}

func BenchmarkEmptyFor(b *testing.B) {
	benchmark(b, runtime.GOMAXPROCS(0), func(w *worker) { forkjoin.For(w, 0, 1<<20, func(*worker, int, int) {}) })
}

func BenchmarkInvoke(b *testing.B) {
	b.ReportAllocs()
	p := newPool(b, runtime.GOMAXPROCS(0))
	for b.Loop() {
		if _, err := forkjoin.Invoke(b.Context(), p, one); err != nil {
			b.Fatal(err)
		}
	}
}
