package pipeline_test

import (
	"context"
	"iter"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	. "github.com/executor/executor/internal/pooltest"
)

func TestNothingStartsUntilTheLoopDoesAndEachLoopIsARunOfItsOwn(t *testing.T) {
	forEveryStage(t, func(t *testing.T, stage func(intSource) intSource) {
		var calls atomic.Int32
		items := stage(func(ctx context.Context) iter.Seq2[int, error] {
			calls.Add(1)
			return values(1, 2, 3)(ctx)
		})(t.Context())
		synctest.Wait()
		for loop := range 2 {
			assert.EqualValues(t, loop, calls.Load())
			got, errs := collect(t.Context(), func(context.Context) iter.Seq2[int, error] { return items })
			assert.Equal(t, []int{1, 2, 3}, got)
			assert.Empty(t, errs)
		}
	})
}

func TestAnEmptySourceYieldsNothing(t *testing.T) {
	forEveryStage(t, func(t *testing.T, stage func(intSource) intSource) {
		assert.Empty(t, timeline(t.Context(), stage(values())))
	})
}

func TestAReadyItemIsYieldedHoweverLongTheInputStaysQuiet(t *testing.T) {
	forEveryStage(t, func(t *testing.T, stage func(intSource) intSource) {
		got := timeline(t.Context(), stage(script(1, hour, 2, errBad, hour, 3, hour)))
		assert.Equal(t, []string{"1 at 0s", "2 at 1h0m0s", "bad at 1h0m0s", "3 at 2h0m0s"}, got)
	})
}

func TestAnErrorInTheInputPassesUntouchedAndTheLoopMayGoOn(t *testing.T) {
	forEveryStage(t, func(t *testing.T, stage func(intSource) intSource) {
		got, errs := collect(t.Context(), stage(script(errBad, 1, context.Canceled, executor.ErrShutdown, 2)))
		assert.Equal(t, []int{1, 2}, got)
		assert.Equal(t, []error{errBad, context.Canceled, executor.ErrShutdown}, errs)
	})
}

func TestAPanicInTheSourceIsYieldedLastWithItsStack(t *testing.T) {
	captureLog(t)
	forEveryStage(t, func(t *testing.T, stage func(intSource) intSource) {
		early := func(context.Context) iter.Seq2[int, error] { panic(errBad) }
		_, err := endsWithOneError(t, t.Context(), stage(early))
		assert.ErrorIs(t, err, errBad)

		got, err := endsWithOneError(t, t.Context(), stage(script(1, 2, explode, 3)))
		assert.Equal(t, []int{1, 2}, got)
		var panicked *executor.PanicError
		require.ErrorAs(t, err, &panicked)
		assert.Equal(t, "boom", panicked.Value)
		assert.Contains(t, string(panicked.Stack), "explode")
	})
}

func explode() { panic("boom") }

func TestGoexitInTheSourceIsYieldedLast(t *testing.T) {
	captureLog(t)
	forEveryStage(t, func(t *testing.T, stage func(intSource) intSource) {
		got, err := endsWithOneError(t, t.Context(), stage(script(1, runtime.Goexit, 2)))
		assert.Equal(t, []int{1}, got)
		assert.ErrorIs(t, err, executor.ErrGoexit)
	})
}

func TestAPanicInTheSourceThatTheLoopNeverSeesIsLogged(t *testing.T) {
	forEveryStage(t, func(t *testing.T, stage func(intSource) intSource) {
		logged := captureLog(t)
		for _, err := range stage(script(1, func() { time.Sleep(second) }, explode))(t.Context()) {
			assert.NoError(t, err)
			synctest.Wait()
			break
		}
		assert.Contains(t, logged.String(), "panic: boom")
		assert.Contains(t, logged.String(), "explode")
	})
}

func TestTheEndOfTheContextIsYieldedLastAndOnce(t *testing.T) {
	forEveryStage(t, func(t *testing.T, stage func(intSource) intSource) {
		sources := map[string]intSource{
			"stops in silence": script(1, hour, 2),
			"yields the error": func(ctx context.Context) iter.Seq2[int, error] {
				return func(yield func(int, error) bool) { _ = yield(1, nil) && yield(0, sleep(ctx, hour)) }
			},
		}
		for name, source := range sources {
			ctx, cancel := context.WithTimeout(t.Context(), second)
			assert.Equal(t, []string{"1 at 0s", "context deadline exceeded at 1s"}, timeline(ctx, stage(source)), "a source that %s", name)
			cancel()
		}
	})
}

// lateContext tells its children of its end a second late, where a real one takes a moment.
type lateContext struct{ ForeignContext }

func (c lateContext) AfterFunc(f func()) (stop func() bool) {
	return context.AfterFunc(c.Context, func() { time.Sleep(second); f() })
}

func TestASourceThatWatchesTheLoopsOwnContextDoesNotRepeatItsError(t *testing.T) {
	forEveryStage(t, func(t *testing.T, stage func(intSource) intSource) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		s := stage(script(func() { cancel() }, context.Canceled))
		_, err := endsWithOneError(t, lateContext{ForeignContext{Context: ctx}}, s)
		assert.Equal(t, context.Canceled, err)
		time.Sleep(second)
	})
}

func TestAContextThatHasEndedStartsNothing(t *testing.T) {
	forEveryStage(t, func(t *testing.T, stage func(intSource) intSource) {
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		source := script(func() { t.Error("the source was started") })
		assert.Equal(t, []string{"context canceled at 0s"}, timeline(ctx, stage(source)))
	})
}

func TestWhatWasReadyWhenTheContextEndedIsStillYielded(t *testing.T) {
	forEveryStage(t, func(t *testing.T, stage func(intSource) intSource) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		var got []int
		var last error
		for n, err := range stage(script(1, second, 2, 3, hour))(ctx) {
			time.Sleep(2 * second)
			cancel()
			got, last = append(got, n), err
		}
		assert.Equal(t, []int{1, 2, 3, 0}, got)
		assert.Equal(t, context.Canceled, last)
	})
}

func TestASourceThatIsSlowToNoticeItsContextDelaysTheLoopsEndButNotItsError(t *testing.T) {
	forEveryStage(t, func(t *testing.T, stage func(intSource) intSource) {
		ctx, cancel := context.WithTimeout(t.Context(), second)
		defer cancel()
		start := time.Now()
		got := timeline(ctx, stage(script(1, func() { time.Sleep(hour) }, 2)))
		assert.Equal(t, []string{"1 at 0s", "context deadline exceeded at 1s"}, got)
		assert.Equal(t, hour, time.Since(start))
	})
}

// forEachWayOut calls test with functions that range over a source and leave at its first item, each in another way.
func forEachWayOut(t *testing.T, test func(leave func(intSource))) {
	loop := func(s intSource, body func()) {
		for _, err := range s(t.Context()) {
			assert.NoError(t, err)
			synctest.Wait()
			body()
			break
		}
	}
	test(func(s intSource) { loop(s, func() {}) })
	test(func(s intSource) { assert.PanicsWithValue(t, "boom", func() { loop(s, explode) }) })
	test(func(s intSource) {
		exited := make(chan struct{})
		go func() {
			defer close(exited)
			loop(s, runtime.Goexit)
		}()
		<-exited
	})
}

func TestHoweverTheLoopEndsTheSourceIsCancelledAndOutlasted(t *testing.T) {
	forEveryStage(t, func(t *testing.T, stage func(intSource) intSource) {
		forEachWayOut(t, func(leave func(intSource)) {
			start := time.Now()
			leave(stage(func(ctx context.Context) iter.Seq2[int, error] {
				return script(1, func() { <-ctx.Done(); time.Sleep(second) })(ctx)
			}))
			assert.Equal(t, second, time.Since(start))
		})
	})
}

func TestABreakStopsAnEndlessSourceThatWaitsForRoom(t *testing.T) {
	forEveryStage(t, func(t *testing.T, stage func(intSource) intSource) {
		source, produced := endless()
		deaf := func(context.Context) iter.Seq2[int, error] { return source(context.Background()) }
		var before int64
		for _, err := range stage(deaf)(t.Context()) {
			assert.NoError(t, err)
			synctest.Wait()
			before = produced.Load()
			break
		}
		assert.Equal(t, before, produced.Load())
	})
}
