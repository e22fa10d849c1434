package batch_test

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
	. "github.com/executor/executor/internal/pooltest"
)

func onBothMaps(t *testing.T, test func(*testing.T, IntMapper)) {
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

func echo(_ context.Context, v int) (int, error) { return v, nil }

// echoSlowly returns v after v seconds.
func echoSlowly(ctx context.Context, v int) (int, error) {
	return answering(time.Duration(v)*time.Second, v, nil)(ctx)
}

func TestMapYieldsInInputOrderAndMapUnorderedInCompletionOrder(t *testing.T) {
	OnTinyExecutors(t, 4, func(t *testing.T, e executor.Executor, _ Owner) {
		in := slices.Values([]int{4, 1, 3, 2})
		ordered := executor.Map(t.Context(), e, in, echoSlowly)
		for range 2 { // the sequence can be ranged over again
			values, errs := Gather(ordered)
			require.Empty(t, errs)
			require.Equal(t, []int{4, 1, 3, 2}, values)
		}
		w := NewStopwatch()
		for v, err := range executor.MapUnordered(t.Context(), e, in, echoSlowly) {
			require.NoError(t, err)
			require.Equal(t, time.Duration(v)*time.Second, w.Elapsed(), "each comes as soon as it is ready")
			w.Add(w.Elapsed())
		}
		require.Equal(t, Times(time.Second, 1, 2, 3, 4), w.All())
	})
}

func TestAMapLargerThanTheQueueYieldsEveryItemOnceWithOneWorker(t *testing.T) {
	onBothMaps(t, func(t *testing.T, mapper IntMapper) {
		OnTinyExecutors(t, 1, func(t *testing.T, e executor.Executor, p Owner) {
			values, errs := Gather(mapper(t.Context(), e, Below(300), echo))
			require.Empty(t, errs)
			slices.Sort(values)
			require.Equal(t, slices.Collect(Below(300)), values)
			RequireAllEnded(t, p)
		})
	})
}

func TestMapReadsNothingUntilItIsRangedOverAndYieldsBetweenReads(t *testing.T) {
	onBothMaps(t, func(t *testing.T, mapper IntMapper) {
		synctest.Test(t, func(t *testing.T) {
			var events []string // unguarded: the input and the loop share a goroutine
			results := mapper(t.Context(), FixedPool(t, 2), func(yield func(int) bool) {
				for i := range 4 {
					Elapse(time.Minute)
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
	onBothMaps(t, func(t *testing.T, mapper IntMapper) {
		for name, c := range map[string]struct {
			workers, least, most int
			opts                 []executor.BatchOption
		}{
			"MaxInFlight":           {8, 5, 5, []executor.BatchOption{executor.MaxInFlight(5)}},
			"default, few workers":  {2, 2, 1024, nil},
			"default, many workers": {executor.MaxWorkers, 1024, 1024, nil},
		} {
			InBubble(t, name, func(t *testing.T) {
				var read, yielded, widest int
				slow := func(ctx context.Context, v int) (int, error) { return v, Taking(time.Second)(ctx) }
				for _, err := range mapper(t.Context(), FixedPool(t, c.workers), counting(&read), slow, c.opts...) {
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
			return 0, ErrFirst
		}
		return answering(time.Second, v, nil)(ctx)
	}
	synctest.Test(t, func(t *testing.T) {
		p, window := FixedPool(t, 4), executor.MaxInFlight(4)
		values, errs := Gather(executor.Map(t.Context(), p, counting(new(int)), failAtOne, window))
		require.Equal(t, []int{0}, values, "an earlier item is not cancelled by a later one")
		require.Equal(t, []error{ErrFirst}, errs)
		values, errs = Gather(executor.MapUnordered(t.Context(), p, counting(new(int)), failAtOne, window))
		require.Empty(t, values)
		require.Equal(t, []error{ErrFirst}, errs)
		RequireAllEnded(t, p)
	})
}

func TestMapGoesOnPastFailuresUnderContinueOnError(t *testing.T) {
	onBothMaps(t, func(t *testing.T, mapper IntMapper) {
		values, errs := Gather(mapper(t.Context(), FixedPool(t, 1, new(HandlerLog).Option()), Below(5), func(_ context.Context, v int) (int, error) {
			switch v {
			case 1:
				return 0, ErrFirst
			case 3:
				panic(ErrSecond)
			}
			return v, nil
		}, executor.ContinueOnError()))
		require.Equal(t, []int{0, 2, 4}, values)
		require.Len(t, errs, 2)
		require.Same(t, ErrFirst, errs[0])
		require.ErrorIs(t, errs[1], ErrSecond)
	})
}

func TestARefusalEndsMapAfterTheItemsThatWereAccepted(t *testing.T) {
	onBothMaps(t, func(t *testing.T, mapper IntMapper) {
		OnTinyExecutors(t, 1, func(t *testing.T, e executor.Executor, p Owner) {
			time.AfterFunc(4*time.Second, p.Shutdown)
			var read int
			values, errs := Gather(mapper(t.Context(), e, counting(&read), echoSlowly, executor.ContinueOnError()))
			require.Equal(t, []error{executor.ErrShutdown}, errs)
			require.ElementsMatch(t, slices.Collect(Below(read-1)), values)
		})
	})
}

func TestHoweverMapEndsItCancelsWhatIsInFlightAndWaitsForIt(t *testing.T) {
	onBothMaps(t, func(t *testing.T, mapper IntMapper) {
		for _, how := range []string{"break", "panic in the loop", "panic in the input", "context"} {
			InBubble(t, how, func(t *testing.T) {
				p, w := FixedPool(t, 3), NewStopwatch()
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
				require.Equal(t, 61*time.Second, w.Elapsed())
				require.NotZero(t, RequireAllEnded(t, p).Canceled)
			})
		}
	})
}

func TestShutdownNowEndsMapAndHandsBackItsItems(t *testing.T) {
	onBothMaps(t, func(t *testing.T, mapper IntMapper) {
		synctest.Test(t, func(t *testing.T) {
			p := FixedPool(t, 1)
			HoldWorkers(t, p, 1)
			var ran, errs = new(Recorder[int]), []error(nil)
			ended := GoCall(func() error {
				_, errs = Gather(mapper(t.Context(), p, Below(3), func(_ context.Context, v int) (int, error) { ran.Add(v); return v, nil }))
				return nil
			})
			for _, task := range p.ShutdownNow() {
				require.NoError(t, task.Run(t.Context()))
			}
			require.NoError(t, <-ended)
			require.Len(t, errs, 1)
			RequireNeverRan(t, errs[0], executor.ErrShutdown)
			require.Equal(t, []int{0, 1, 2}, ran.All())
		})
	})
}

func TestRunningAnItemThatWasHandedBackChangesNoResultOfMap(t *testing.T) {
	onBothMaps(t, func(t *testing.T, mapper IntMapper) {
		synctest.Test(t, func(t *testing.T) {
			p := FixedPool(t, 1)
			HoldWorkers(t, p, 1)
			var values []int
			ended := GoCall(func() error {
				for v, err := range mapper(t.Context(), p, Below(3), func(context.Context, int) (int, error) { return 7, nil }, executor.ContinueOnError()) {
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
	onBothMaps(t, func(t *testing.T, mapper IntMapper) {
		p, ctx := FixedPool(t, 1), t.Context()
		for names, results := range map[string]iter.Seq2[int, error]{
			"sequence is nil":  mapper(ctx, p, nil, echo),
			"function is nil":  mapper(ctx, p, Below(3), nil),
			"executor is nil":  mapper(ctx, nil, Below(3), echo),
			"MaxInFlight is 0": mapper(ctx, p, Below(3), echo, executor.MaxInFlight(0)),
		} {
			values, errs := Gather(results)
			require.Empty(t, values)
			require.Len(t, errs, 1)
			assert.ErrorIs(t, errs[0], executor.ErrInvalid)
			assert.ErrorContains(t, errs[0], names)
		}
		for v, err := range mapper(ctx, p, Below(0), echo) {
			t.Error("a result of no input:", v, err)
		}
	})
}

func TestTheMemoryOfMapStaysFlat(t *testing.T) {
	const n = 100_000
	onBothMaps(t, func(t *testing.T, mapper IntMapper) {
		p, yielded := FixedPool(t, 2), 0
		before := HeapInUse()
		for _, err := range mapper(t.Context(), p, counting(new(int)), echo) {
			require.NoError(t, err)
			if yielded++; yielded == n {
				require.Less(t, HeapInUse()-before, int64(4*n), "under a pointer for each item")
				break
			}
		}
		require.Equal(t, n, yielded)
	})
}
