package pipeline_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"log"
	"log/slog"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/executor/executor"
	. "github.com/executor/executor/internal/pooltest"
	"github.com/executor/executor/pipeline"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	second = time.Second
	hour   = time.Hour
)

var errBad = errors.New("bad")

type (
	intSource = pipeline.Source[int]
	intFunc   = func(context.Context, int) (int, error)
	mapFunc   = func(intSource, executor.Executor, int, intFunc, ...executor.TaskOption) intSource
)

// forBothMaps runs test in virtual time with Map and with MapUnordered.
func forBothMaps(t *testing.T, test func(t *testing.T, mapStage mapFunc)) {
	InBubble(t, "Map", func(t *testing.T) { test(t, pipeline.Map[int, int]) })
	InBubble(t, "MapUnordered", func(t *testing.T) { test(t, pipeline.MapUnordered[int, int]) })
}

// forEveryStage runs test in virtual time with each kind of stage, set up to pass its items on as they are.
func forEveryStage(t *testing.T, test func(t *testing.T, stage func(intSource) intSource)) {
	forBothMaps(t, func(t *testing.T, mapStage mapFunc) {
		p := FixedPool(t, 1)
		test(t, func(s intSource) intSource { return mapStage(s, p, 4, identity) })
	})
	InBubble(t, "Chunk", func(t *testing.T) {
		test(t, func(s intSource) intSource { return flatten(pipeline.Chunk(s, 4, 0)) })
	})
	InBubble(t, "all in a chain", func(t *testing.T) {
		p := FixedPool(t, 1)
		test(t, func(s intSource) intSource {
			return pipeline.MapUnordered(flatten(pipeline.Chunk(pipeline.Map(s, p, 4, identity), 4, 0)), p, 4, identity)
		})
	})
}

func identity(_ context.Context, n int) (int, error) { return n, nil }

// sleep waits for d, or for the end of ctx.
func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// sleepSeconds takes n seconds to return n.
func sleepSeconds(ctx context.Context, n int) (int, error) {
	return n, sleep(ctx, time.Duration(n)*second)
}

func values(items ...int) intSource { return pipeline.From(slices.Values(items)) }

// script returns a source that takes the steps in turn. It yields an int or an error,
// sleeps for a Duration unless its context ends, and calls a func.
func script(steps ...any) intSource {
	return func(ctx context.Context) iter.Seq2[int, error] {
		return func(yield func(int, error) bool) {
			for _, step := range steps {
				goOn := true
				switch step := step.(type) {
				case int:
					goOn = yield(step, nil)
				case error:
					goOn = yield(0, step)
				case time.Duration:
					goOn = sleep(ctx, step) == nil
				default:
					step.(func())()
				}
				if !goOn {
					return
				}
			}
		}
	}
}

// endless returns a source of 1, 2, 3 and so on, and the number that it has produced.
func endless() (intSource, *atomic.Int64) {
	produced := new(atomic.Int64)
	return pipeline.From(func(yield func(int) bool) {
		for yield(int(produced.Add(1))) {
		}
	}), produced
}

// flatten undoes Chunk.
func flatten(s pipeline.Source[[]int]) intSource {
	return func(ctx context.Context) iter.Seq2[int, error] {
		return func(yield func(int, error) bool) {
			for chunk, err := range s(ctx) {
				if err != nil && !yield(0, err) {
					return
				}
				for _, n := range chunk {
					if !yield(n, nil) {
						return
					}
				}
			}
		}
	}
}

// timeline runs s to its end, and describes each item with the time at which it came, as "7 at 2s".
func timeline[T any](ctx context.Context, s pipeline.Source[T]) (got []string) {
	start := time.Now()
	for v, err := range s(ctx) {
		what := fmt.Sprint(v)
		if err != nil {
			what = err.Error()
		}
		got = append(got, fmt.Sprintf("%s at %v", what, time.Since(start)))
	}
	return got
}

// collect runs s to its end.
func collect[T any](ctx context.Context, s pipeline.Source[T]) (got []T, errs []error) {
	for v, err := range s(ctx) {
		if err != nil {
			errs = append(errs, err)
		} else {
			got = append(got, v)
		}
	}
	return got, errs
}

// endsWithOneError runs s to its end, and checks that its last item, and no other, is an error.
func endsWithOneError[T any](t *testing.T, ctx context.Context, s pipeline.Source[T]) (got []T, last error) {
	t.Helper()
	for v, err := range s(ctx) {
		require.NoError(t, last, "more came after an error")
		if last = err; err == nil {
			got = append(got, v)
		}
	}
	require.Error(t, last)
	return got, last
}

// captureLog sends slog's default logger to a buffer for the rest of the test.
func captureLog(t *testing.T) *bytes.Buffer {
	logger, writer, flags := slog.Default(), log.Writer(), log.Flags()
	t.Cleanup(func() {
		slog.SetDefault(logger)
		log.SetOutput(writer)
		log.SetFlags(flags)
	})
	logged := new(bytes.Buffer)
	slog.SetDefault(slog.New(slog.NewTextHandler(logged, nil)))
	return logged
}
