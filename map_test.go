package executor_test

import (
	"context"
	"iter"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

type intMapper = func(context.Context, executor.Executor, iter.Seq[int], func(context.Context, int) (int, error), ...executor.BatchOption) iter.Seq2[int, error]

func onBothMaps(t *testing.T, test func(*testing.T, intMapper)) {
	t.Run("Map", func(t *testing.T) { test(t, executor.Map[int, int]) })
	t.Run("MapUnordered", func(t *testing.T) { test(t, executor.MapUnordered[int, int]) })
}

// counting yields 0, 1, 2 and on for ever, and keeps in read how many it has given.
func counting(read *int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for *read = 1; yield(*read - 1); *read++ {
		}
	}
}

// below yields 0 to n-1.
func below(n int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := 0; i < n && yield(i); i++ {
		}
	}
}

func echo(_ context.Context, v int) (int, error) { return v, nil }

// echoSlowly returns v after v seconds.
func echoSlowly(ctx context.Context, v int) (int, error) {
	return answering(time.Duration(v)*time.Second, v, nil)(ctx)
}

// gather returns the values that came without an error, and the errors.
func gather(results iter.Seq2[int, error]) (values []int, errs []error) {
	for v, err := range results {
		if err != nil {
			errs = append(errs, err)
		} else {
			values = append(values, v)
		}
	}
	return values, errs
}

func TestMapYieldsInInputOrderAndMapUnorderedInCompletionOrder(t *testing.T) {
	onTinyExecutors(t, 4, func(t *testing.T, e executor.Executor, _ owner) {
		in := slices.Values([]int{4, 1, 3, 2})
		ordered := executor.Map(t.Context(), e, in, echoSlowly)
		for range 2 { // the sequence can be ranged over again
			values, errs := gather(ordered)
			require.Empty(t, errs)
			require.Equal(t, []int{4, 1, 3, 2}, values)
		}
		w := newStopwatch()
		for v, err := range executor.MapUnordered(t.Context(), e, in, echoSlowly) {
			require.NoError(t, err)
			require.Equal(t, time.Duration(v)*time.Second, w.elapsed(), "each comes as soon as it is ready")
			w.add(w.elapsed())
		}
		require.Equal(t, times(time.Second, 1, 2, 3, 4), w.all())
	})
}

func TestAMapLargerThanTheQueueYieldsEveryItemOnceWithOneWorker(t *testing.T) {
	onBothMaps(t, func(t *testing.T, mapper intMapper) {
		onTinyExecutors(t, 1, func(t *testing.T, e executor.Executor, p owner) {
			values, errs := gather(mapper(t.Context(), e, below(300), echo))
			require.Empty(t, errs)
			slices.Sort(values)
			require.Equal(t, slices.Collect(below(300)), values)
			requireAllEnded(t, p)
		})
	})
}

func TestMapReadsNothingUntilItIsRangedOverAndYieldsBetweenReads(t *testing.T) {
	onBothMaps(t, func(t *testing.T, mapper intMapper) {
		synctest.Test(t, func(t *testing.T) {
			var events []string // unguarded: the input and the loop share a goroutine
			results := mapper(t.Context(), fixedPool(t, 2), func(yield func(int) bool) {
				for i := range 4 {
					elapse(time.Minute)
					events = append(events, "read")
					yield(i + 1)
				}
			}, echoSlowly)
			require.Empty(t, events)
			for _, err := range results {
				require.NoError(t, err)
				events = append(events, "result")
			}
			require.Equal(t, []string{"read", "read", "result", "read", "result", "read", "result", "result"}, events)
		})
	})
}

func TestMapHoldsABoundedWindowOfAnEndlessInput(t *testing.T) {
	onBothMaps(t, func(t *testing.T, mapper intMapper) {
		for name, c := range map[string]struct {
			workers, least, most int
			opts                 []executor.BatchOption
		}{
			"MaxInFlight":           {8, 5, 5, []executor.BatchOption{executor.MaxInFlight(5)}},
			"default, few workers":  {2, 2, 1024, nil},
			"default, many workers": {executor.MaxWorkers, 1024, 1024, nil},
		} {
			inBubble(t, name, func(t *testing.T) {
				var read, yielded, widest int
				slow := func(ctx context.Context, v int) (int, error) { return v, taking(time.Second)(ctx) }
				for _, err := range mapper(t.Context(), fixedPool(t, c.workers), counting(&read), slow, c.opts...) {
					require.NoError(t, err)
					widest = max(widest, read-yielded)
					if yielded++; yielded == 50 {
						break
					}
				}
				require.GreaterOrEqual(t, widest, c.least)
				require.LessOrEqual(t, widest, c.most)
			})
		}
	})
}

func TestMapEndsWithTheFirstErrorThatItYields(t *testing.T) {
	failAtOne := func(ctx context.Context, v int) (int, error) {
		if v == 1 {
			return 0, errFirst
		}
		return answering(time.Second, v, nil)(ctx)
	}
	synctest.Test(t, func(t *testing.T) {
		p, window := fixedPool(t, 4), executor.MaxInFlight(4)
		values, errs := gather(executor.Map(t.Context(), p, counting(new(int)), failAtOne, window))
		require.Equal(t, []int{0}, values, "an earlier item is not cancelled by a later one")
		require.Equal(t, []error{errFirst}, errs)
		values, errs = gather(executor.MapUnordered(t.Context(), p, counting(new(int)), failAtOne, window))
		require.Empty(t, values)
		require.Equal(t, []error{errFirst}, errs)
		requireAllEnded(t, p)
	})
}

func TestMapGoesOnPastFailuresUnderContinueOnError(t *testing.T) {
	onBothMaps(t, func(t *testing.T, mapper intMapper) {
		values, errs := gather(mapper(t.Context(), fixedPool(t, 1, new(handlerLog).option()), below(5), func(_ context.Context, v int) (int, error) {
			switch v {
			case 1:
				return 0, errFirst
			case 3:
				panic(errSecond)
			}
			return v, nil
		}, executor.ContinueOnError()))
		require.Equal(t, []int{0, 2, 4}, values)
		require.Len(t, errs, 2)
		require.Same(t, errFirst, errs[0])
		require.ErrorIs(t, errs[1], errSecond)
	})
}

func TestARefusalEndsMapAfterTheItemsThatWereAccepted(t *testing.T) {
	onBothMaps(t, func(t *testing.T, mapper intMapper) {
		onTinyExecutors(t, 1, func(t *testing.T, e executor.Executor, p owner) {
			time.AfterFunc(4*time.Second, p.Shutdown)
			var read int
			values, errs := gather(mapper(t.Context(), e, counting(&read), echoSlowly, executor.ContinueOnError()))
			require.Equal(t, []error{executor.ErrShutdown}, errs)
			require.ElementsMatch(t, slices.Collect(below(read-1)), values)
		})
	})
}

func TestHoweverMapEndsItCancelsWhatIsInFlightAndWaitsForIt(t *testing.T) {
	onBothMaps(t, func(t *testing.T, mapper intMapper) {
		for _, how := range []string{"break", "panic in the loop", "panic in the input", "context"} {
			inBubble(t, how, func(t *testing.T) {
				p, w := fixedPool(t, 3), newStopwatch()
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				in := func(yield func(int) bool) {
					for i := 0; yield(i); i++ {
						if i == 5 && how == "panic in the input" {
							panic(how)
						}
					}
				}
				lingering := func(ctx context.Context, v int) (int, error) {
					if v == 0 {
						return answering(time.Second, 0, nil)(ctx)
					}
					<-ctx.Done()
					time.Sleep(time.Minute)
					return 0, ctx.Err()
				}
				consume := func() {
					for v, err := range mapper(ctx, p, in, lingering, executor.MaxInFlight(6)) {
						if err != nil {
							require.ErrorIs(t, err, context.Canceled)
						}
						require.Zero(t, v)
						switch how {
						case "break":
							return
						case "panic in the loop":
							panic(how)
						case "context":
							cancel()
						}
					}
				}
				if how == "break" || how == "context" {
					consume()
				} else {
					require.PanicsWithValue(t, how, consume)
				}
				require.Equal(t, 61*time.Second, w.elapsed())
				require.NotZero(t, requireAllEnded(t, p).Canceled)
			})
		}
	})
}

func TestShutdownNowEndsMapAndHandsBackItsItems(t *testing.T) {
	onBothMaps(t, func(t *testing.T, mapper intMapper) {
		synctest.Test(t, func(t *testing.T) {
			p := fixedPool(t, 1)
			holdWorkers(t, p, 1)
			var ran, errs = new(recorder[int]), []error(nil)
			ended := inBackground(func() error {
				_, errs = gather(mapper(t.Context(), p, below(3), func(_ context.Context, v int) (int, error) { ran.add(v); return v, nil }))
				return nil
			})
			for _, task := range p.ShutdownNow() {
				require.NoError(t, task.Run(t.Context()))
			}
			require.NoError(t, <-ended)
			require.Len(t, errs, 1)
			requireNeverRan(t, errs[0], executor.ErrShutdown)
			require.Equal(t, []int{0, 1, 2}, ran.all())
		})
	})
}

func TestRunningAnItemThatWasHandedBackChangesNoResultOfMap(t *testing.T) {
	onBothMaps(t, func(t *testing.T, mapper intMapper) {
		synctest.Test(t, func(t *testing.T) {
			p := fixedPool(t, 1)
			holdWorkers(t, p, 1)
			var values []int
			ended := inBackground(func() error {
				for v, err := range mapper(t.Context(), p, below(3), func(context.Context, int) (int, error) { return 7, nil }, executor.ContinueOnError()) {
					assert.ErrorIs(t, err, executor.ErrNotRun)
					values = append(values, v)
					time.Sleep(time.Second)
				}
				return nil
			})
			for _, task := range p.ShutdownNow() {
				require.NoError(t, task.Run(t.Context()))
			}
			require.NoError(t, <-ended)
			require.Equal(t, []int{0, 0, 0}, values)
		})
	})
}

func TestMapYieldsOneErrorForBadInputAndNothingForNoInput(t *testing.T) {
	onBothMaps(t, func(t *testing.T, mapper intMapper) {
		p, ctx := fixedPool(t, 1), t.Context()
		for names, results := range map[string]iter.Seq2[int, error]{
			"sequence is nil":  mapper(ctx, p, nil, echo),
			"function is nil":  mapper(ctx, p, below(3), nil),
			"executor is nil":  mapper(ctx, nil, below(3), echo),
			"MaxInFlight is 0": mapper(ctx, p, below(3), echo, executor.MaxInFlight(0)),
		} {
			values, errs := gather(results)
			require.Empty(t, values)
			require.Len(t, errs, 1)
			assert.ErrorIs(t, errs[0], executor.ErrInvalid)
			assert.ErrorContains(t, errs[0], names)
		}
		for v, err := range mapper(ctx, p, below(0), echo) {
			t.Error("a result of no input:", v, err)
		}
	})
}

func TestTheMemoryOfMapStaysFlat(t *testing.T) {
	const n = 100_000
	onBothMaps(t, func(t *testing.T, mapper intMapper) {
		p, yielded := fixedPool(t, 2), 0
		before := heapInUse()
		for _, err := range mapper(t.Context(), p, counting(new(int)), echo) {
			require.NoError(t, err)
			if yielded++; yielded == n {
				require.Less(t, heapInUse()-before, int64(4*n), "under a pointer for each item")
				break
			}
		}
		require.Equal(t, n, yielded)
	})
}
