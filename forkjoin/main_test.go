package forkjoin_test

import (
	"bytes"
	"fmt"
	"log"
	"log/slog"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/executor/executor/forkjoin"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type worker = forkjoin.Worker

func newPool(t testing.TB, parallelism int) *forkjoin.Pool {
	p, err := forkjoin.New(parallelism)
	require.NoError(t, err)
	t.Cleanup(func() { p.Close() })
	return p
}

// inBubble runs test in a synctest bubble, where a deadlock or a lost wake-up fails at once.
func inBubble(t *testing.T, parallelism int, test func(*testing.T, *forkjoin.Pool)) {
	synctest.Test(t, func(t *testing.T) { test(t, newPool(t, parallelism)) })
}

// atEachSize is inBubble for several parallelisms.
func atEachSize(t *testing.T, test func(*testing.T, *forkjoin.Pool)) {
	for _, n := range []int{1, 2, 8} {
		t.Run(fmt.Sprint("parallelism ", n), func(t *testing.T) { inBubble(t, n, test) })
	}
}

// do is Invoke for a function with no result.
func do(t testing.TB, p *forkjoin.Pool, fn func(*worker)) error {
	_, err := forkjoin.Invoke(t.Context(), p, func(w *worker) (struct{}, error) {
		fn(w)
		return struct{}{}, nil
	})
	return err
}

// spawn is Fork for a function with no result.
func spawn(w *worker, fn func(*worker)) *forkjoin.Task[bool] {
	return forkjoin.Fork(w, func(w *worker) bool {
		fn(w)
		return true
	})
}

// spawnElsewhere is spawn that returns only once another worker has started fn.
func spawnElsewhere(w *worker, fn func(*worker)) *forkjoin.Task[bool] {
	started := make(chan struct{})
	task := spawn(w, func(w *worker) {
		close(started)
		fn(w)
	})
	<-started
	return task
}

func nothing(*worker) {}

func fib(w *worker, n int) int {
	if n < 2 {
		return n
	}
	var x, y int
	forkjoin.Join(w, func(w *worker) { x = fib(w, n-1) }, func(w *worker) { y = fib(w, n-2) })
	return x + y
}

func forkFib(w *worker, n int) int {
	if n < 2 {
		return n
	}
	y := forkjoin.Fork(w, func(w *worker) int { return forkFib(w, n-2) })
	return forkFib(w, n-1) + y.Join(w)
}

// captureLog redirects slog.Default for the rest of the test.
func captureLog(t *testing.T) *bytes.Buffer {
	var out bytes.Buffer
	logger, writer, flags := slog.Default(), log.Writer(), log.Flags()
	slog.SetDefault(slog.New(slog.NewTextHandler(&out, nil)))
	t.Cleanup(func() {
		slog.SetDefault(logger)
		log.SetOutput(writer)
		log.SetFlags(flags)
	})
	return &out
}
