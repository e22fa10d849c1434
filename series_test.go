package executor_test

import (
	"context"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

type seriesFuture = *executor.ScheduledFuture[struct{}]

// everyTen starts a series whose quick runs come at 10 s, 20 s and so on.
type everyTen func(context.Context, *executor.ScheduledPool, func(context.Context) error, ...executor.TaskOption) (seriesFuture, error)

// onEachSeries runs test in a bubble for each kind of series.
func onEachSeries(t *testing.T, test func(*testing.T, everyTen)) {
	const ten = 10 * time.Second
	for name, start := range map[string]everyTen{
		"fixed rate": func(ctx context.Context, s *executor.ScheduledPool, fn func(context.Context) error, opts ...executor.TaskOption) (seriesFuture, error) {
			return s.ScheduleAtFixedRate(ctx, ten, ten, fn, opts...)
		},
		"fixed delay": func(ctx context.Context, s *executor.ScheduledPool, fn func(context.Context) error, opts ...executor.TaskOption) (seriesFuture, error) {
			return s.ScheduleWithFixedDelay(ctx, ten, ten, fn, opts...)
		},
		"calendar": func(ctx context.Context, s *executor.ScheduledPool, fn func(context.Context) error, opts ...executor.TaskOption) (seriesFuture, error) {
			return s.ScheduleOn(ctx, onMultiplesOf(ten), fn, opts...)
		},
	} {
		inBubble(t, name, func(t *testing.T) { test(t, start) })
	}
}

// requireEndedAfterRunning checks the future of a series that has run.
func requireEndedAfterRunning(t *testing.T, f seriesFuture, reason error) {
	t.Helper()
	err := errorNow(t, f)
	require.ErrorIs(t, err, reason)
	require.NotErrorIs(t, err, executor.ErrNotRun)
	require.Equal(t, executor.TaskDone, f.State())
}

func TestFixedRateKeepsItsGrid(t *testing.T) {
	catchUp := []executor.TaskOption{executor.CatchUp()}
	for name, c := range map[string]struct {
		lengths, want []time.Duration
		opts          []executor.TaskOption
	}{
		"runs that take time do not shift it":    {times(time.Second, 3, 9, 10), times(time.Second, 1, 11, 21, 31, 41, 51), nil},
		"an overrun runs once and skips":         {times(time.Second, 35), times(time.Second, 1, 36, 41, 51), nil},
		"overruns in a row never overlap":        {times(time.Second, 15, 15, 15), times(time.Second, 1, 16, 31, 46, 51), nil},
		"MaxWait counts from the last tick lost": {times(time.Second, 35), times(time.Second, 1, 36, 41, 51), []executor.TaskOption{executor.MaxWait(6 * time.Second)}},
		"CatchUp replays the ticks that it lost": {times(time.Second, 35), times(time.Second, 1, 36, 36, 36, 41, 51), catchUp},
	} {
		inBubble(t, name, func(t *testing.T) {
			s, w := timerPool(t, 4), newStopwatch()
			granted(s.ScheduleAtFixedRate(t.Context(), time.Second, 10*time.Second, w.task(c.lengths...), c.opts...))
			elapse(time.Minute)
			require.Equal(t, c.want, w.all())
		})
	}
}

func TestAFixedRateSeriesThatStallsForAnHourRunsOnceAndReturnsToItsGrid(t *testing.T) {
	const stall = time.Hour + 2*time.Second
	want := times(time.Second, 3602, 3605, 3610)
	inBubble(t, "in its own run", func(t *testing.T) {
		s, w := timerPool(t, 2), newStopwatch()
		granted(s.ScheduleAtFixedRate(t.Context(), -time.Hour, 5*time.Second, w.task(stall)))
		elapse(stall + 10*time.Second)
		require.Equal(t, append([]time.Duration{0}, want...), w.all())
	})
	inBubble(t, "behind another task", func(t *testing.T) {
		s, w := timerPool(t, 1), newStopwatch()
		granted(s.Submit(t.Context(), taking(stall)))
		granted(s.ScheduleAtFixedRate(t.Context(), 0, 5*time.Second, w.task()))
		elapse(stall + 10*time.Second)
		require.Equal(t, want, w.all())
	})
}

func TestFixedDelayCountsFromTheEndOfEachRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, w := timerPool(t, 4), newStopwatch()
		granted(s.ScheduleWithFixedDelay(t.Context(), time.Second, 10*time.Second, w.task(3*time.Second, 25*time.Second)))
		elapse(time.Minute)
		require.Equal(t, times(time.Second, 1, 14, 49, 59), w.all())
	})
}

func TestJitterDelaysEachRunWithoutDrift(t *testing.T) {
	const period, jitter = 10 * time.Second, 9 * time.Second
	check := func(t *testing.T, w *stopwatch) {
		elapse(200*period + jitter)
		delays := w.all()
		require.Len(t, delays, 200)
		for i := range delays {
			delays[i] -= time.Duration(i+1) * period
		}
		require.InDelta(t, 1, slices.Min(delays).Seconds(), 1)
		require.InDelta(t, 8, slices.Max(delays).Seconds(), 1)
	}
	inBubble(t, "fixed rate", func(t *testing.T) {
		w := newStopwatch()
		granted(timerPool(t, 1).ScheduleAtFixedRate(t.Context(), period, period, w.task(), executor.Jitter(jitter)))
		check(t, w)
	})
	inBubble(t, "calendar", func(t *testing.T) {
		w := newStopwatch()
		granted(timerPool(t, 1).ScheduleOn(t.Context(), onMultiplesOf(period), w.task(), executor.Jitter(jitter)))
		check(t, w)
	})
}

func TestResetMovesTheGridOfASeries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, w := timerPool(t, 1), newStopwatch()
		f := granted(s.ScheduleAtFixedRate(t.Context(), 0, 10*time.Second, w.task(2*time.Second)))
		elapse(time.Second)
		require.False(t, f.Reset(time.Hour), "no run is waiting")
		elapse(2 * time.Second)
		require.Equal(t, 7*time.Second, f.Delay())
		require.True(t, f.Reset(time.Second))
		elapse(30 * time.Second)
		require.Equal(t, times(time.Second, 0, 4, 14, 24), w.all())
		f.Cancel()
		require.False(t, f.Reset(0))
		require.Zero(t, f.Delay())
	})
}

func TestEachRunOfASeriesIsATaskAndOnDoneIsCalledOnceAtTheEnd(t *testing.T) {
	onEachSeries(t, func(t *testing.T, start everyTen) {
		var names recorder[string]
		var done recorder[error]
		s := timerPool(t, 2, executor.WithHooks(executor.Hooks{
			AfterExecute: func(_ context.Context, task executor.Task, _ executor.Outcome) { names.add(task.Name()) },
		}))
		var f seriesFuture
		f = granted(start(t.Context(), s, noop, executor.Named("tick"), executor.OnDone(func(err error) {
			done.add(err)
			assert.Zero(t, s.Stats().Queued)
			select {
			case <-f.Done():
				t.Error("the future resolved before OnDone")
			default:
			}
		})))
		require.EqualValues(t, 1, s.Stats().Accepted)
		elapse(35 * time.Second)
		stats := s.Stats()
		require.Equal(t, []uint64{4, 3, 1}, []uint64{stats.Accepted, stats.Succeeded, uint64(stats.Queued)})
		require.Equal(t, []string{"tick", "tick", "tick"}, names.all())
		require.Equal(t, executor.TaskQueued, f.State())
		require.Empty(t, done.all())

		require.True(t, f.Cancel())
		requireEndedAfterRunning(t, f, context.Canceled)
		require.Equal(t, []error{context.Canceled}, done.all())
		require.EqualValues(t, 1, requireAllEnded(t, s).Canceled)
	})
}

func TestAFailedRunIsReportedAndTheSeriesGoesOn(t *testing.T) {
	onEachSeries(t, func(t *testing.T, start everyTen) {
		var log handlerLog
		s, runs := timerPool(t, 1, log.option()), 0
		granted(start(t.Context(), s, func(ctx context.Context) error {
			switch runs++; runs {
			case 1:
				panic(errFirst)
			case 2:
				runtime.Goexit()
			case 3:
				return context.Canceled // not the series' own cancellation
			case 4:
				return taking(time.Hour)(ctx)
			}
			return ctx.Err()
		}, executor.Timeout(time.Second), executor.OnDone(func(error) {})))
		elapse(65 * time.Second)
		errs := log.errs.all()
		require.Len(t, errs, 4)
		require.ErrorAs(t, errs[0], new(*executor.PanicError))
		require.Equal(t, []error{executor.ErrGoexit, context.Canceled, context.DeadlineExceeded}, errs[1:])
		stats := s.Stats()
		require.Equal(t, []uint64{2, 2, 2}, []uint64{stats.Panicked, stats.Failed, stats.Succeeded})
	})
}

func TestStopOnErrorEndsASeriesWithItsFirstFailure(t *testing.T) {
	for name, fail := range map[string]func() error{"error": func() error { return errFirst }, "panic": func() error { panic(errFirst) }} {
		t.Run(name, func(t *testing.T) {
			onEachSeries(t, func(t *testing.T, start everyTen) {
				s, runs := timerPool(t, 1, new(handlerLog).option()), 0
				f := granted(start(t.Context(), s, func(context.Context) error {
					if runs++; runs == 3 {
						return fail()
					}
					return nil
				}, executor.StopOnError()))
				elapse(time.Hour)
				requireEndedAfterRunning(t, f, errFirst)
				require.EqualValues(t, 3, requireAllEnded(t, s).Accepted)
			})
		})
	}
}

func TestASeriesEndsWithTheReasonForWhichItWasStopped(t *testing.T) {
	type controls struct {
		s      *executor.ScheduledPool
		f      seriesFuture
		cancel context.CancelCauseFunc
	}
	for name, c := range map[string]struct {
		stop   func(controls)
		reason error
	}{
		"Cancel":      {func(c controls) { c.f.Cancel() }, context.Canceled},
		"context":     {func(c controls) { c.cancel(errFirst) }, errFirst},
		"Shutdown":    {func(c controls) { c.s.Shutdown() }, executor.ErrShutdown},
		"ShutdownNow": {func(c controls) { c.s.ShutdownNow() }, executor.ErrShutdown},
	} {
		for when, after := range map[string]time.Duration{"before it runs": 5, "in a run": 11, "between runs": 15} {
			t.Run(name+" "+when, func(t *testing.T) {
				onEachSeries(t, func(t *testing.T, start everyTen) {
					var log handlerLog
					s := timerPool(t, 2, log.option())
					ctx, cancel := context.WithCancelCause(t.Context())
					defer cancel(nil)
					f := granted(start(ctx, s, func(ctx context.Context) error {
						time.Sleep(2 * time.Second)
						return ctx.Err()
					}))
					elapse(after * time.Second)
					armed := s.Stats().Accepted
					c.stop(controls{s, f, cancel})
					synctest.Wait()
					if when == "in a run" {
						require.Equal(t, executor.TaskRunning, f.State(), "it resolves only after the body has returned")
						elapse(time.Second)
					}
					if when == "before it runs" {
						requireNeverRan(t, errorNow(t, f), c.reason)
						require.Equal(t, executor.TaskDropped, f.State())
					} else {
						requireEndedAfterRunning(t, f, c.reason)
					}
					require.Equal(t, armed, requireAllEnded(t, s).Accepted)
					require.Empty(t, log.errs.all(), "being stopped is no failure")
				})
			})
		}
	}
}

func TestAFailureOfTheRunThatWasCancelledIsStillReported(t *testing.T) {
	onEachSeries(t, func(t *testing.T, start everyTen) {
		var log handlerLog
		f := granted(start(t.Context(), timerPool(t, 1, log.option()), func(ctx context.Context) error {
			<-ctx.Done()
			return errFirst
		}))
		elapse(time.Minute)
		require.False(t, f.Cancel())
		requireEndedAfterRunning(t, f, context.Canceled)
		require.Equal(t, []error{errFirst}, log.errs.all())
	})
}

func TestOneCancelFromInsideARunOrItsHookEndsTheSeries(t *testing.T) {
	for _, where := range []string{"run", "hook"} {
		t.Run(where, func(t *testing.T) {
			onEachSeries(t, func(t *testing.T, start everyTen) {
				var f seriesFuture
				cancelIn := func(here string) {
					if here == where {
						f.Cancel()
					}
				}
				s := timerPool(t, 2, executor.WithHooks(executor.Hooks{
					AfterExecute: func(context.Context, executor.Task, executor.Outcome) { cancelIn("hook") },
				}))
				f = granted(start(t.Context(), s, func(context.Context) error { cancelIn("run"); return nil }))
				s.Stats() // orders the write of f before the run
				elapse(time.Hour)
				requireEndedAfterRunning(t, f, context.Canceled)
				require.EqualValues(t, 1, requireAllEnded(t, s).Accepted)
			})
		})
	}
}

func TestOneCancelIsEnoughWhileASeriesIsBeingRearmed(t *testing.T) {
	s := timerPool(t, 2)
	for i := range 300 {
		var runs atomic.Int64
		f := granted(s.ScheduleAtFixedRate(t.Context(), 0, 1, func(context.Context) error {
			runs.Add(1)
			runtime.Gosched()
			return nil
		}, executor.CatchUp()))
		for runs.Load() < int64(i%4) {
			runtime.Gosched()
		}
		f.Cancel()
		armed := s.Stats().Accepted
		require.ErrorIs(t, refusal(f.Get(t.Context())), context.Canceled)
		require.Equal(t, armed, requireAllEnded(t, s).Accepted)
	}
}

func TestADetachedSeriesOutlivesItsContext(t *testing.T) {
	onEachSeries(t, func(t *testing.T, start everyTen) {
		s := timerPool(t, 1)
		ctx, cancel := context.WithCancel(t.Context())
		granted(start(ctx, s, func(ctx context.Context) error { return ctx.Err() }, executor.Detached()))
		cancel()
		elapse(30 * time.Second)
		require.EqualValues(t, 3, s.Stats().Succeeded)
	})
}

func TestMaxWaitDropsOneRunOfASeries(t *testing.T) {
	onEachSeries(t, func(t *testing.T, start everyTen) {
		var log handlerLog
		s, w := timerPool(t, 1, log.option()), newStopwatch()
		granted(s.Submit(t.Context(), taking(15*time.Second)))
		granted(start(t.Context(), s, w.task(), executor.MaxWait(time.Second), executor.StopOnError()))
		elapse(25 * time.Second)
		require.Len(t, log.errs.all(), 1)
		requireNeverRan(t, log.errs.all()[0], executor.ErrFull)
		require.Len(t, w.all(), 1)
		require.GreaterOrEqual(t, w.all()[0], 20*time.Second)
	})
}

func TestAFullQueueNeverEndsASeries(t *testing.T) {
	onEachSeries(t, func(t *testing.T, start everyTen) {
		s := timerPool(t, 1, executor.WithQueueCap(1))
		var errs recorder[error]
		granted(start(t.Context(), s, func(context.Context) error {
			errs.add(refusal(s.Schedule(t.Context(), time.Hour, noop)))
			return nil
		}))
		elapse(30 * time.Second)
		require.Equal(t, []error{nil, executor.ErrFull, executor.ErrFull}, errs.all())
	})
}

func TestARefusedSeriesLeavesNothingBehind(t *testing.T) {
	onEachSeries(t, func(t *testing.T, start everyTen) {
		s := timerPool(t, 1, executor.WithPeriodicAfterShutdown(true))
		onDone := executor.OnDone(func(error) { t.Error("OnDone of a refused series") })
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		require.ErrorIs(t, refusal(start(ended, s, forbidden(t), onDone)), context.Canceled)
		release := holdWorkers(t, s, 1)
		s.Shutdown()
		require.ErrorIs(t, refusal(start(t.Context(), s, forbidden(t), onDone)), executor.ErrShutdown)
		release()
		require.NoError(t, s.Close())
		require.EqualValues(t, 2, s.Stats().Rejected)
	})
}

func TestWithPeriodicAfterShutdownASeriesGoesOnUntilItIsStopped(t *testing.T) {
	onEachSeries(t, func(t *testing.T, start everyTen) {
		s, w := timerPool(t, 2, executor.WithPeriodicAfterShutdown(true)), newStopwatch()
		first := granted(start(t.Context(), s, w.task()))
		second := granted(start(t.Context(), s, noop))
		oneShot := granted(s.Schedule(t.Context(), time.Second, forbidden(t)))
		closed := inBackground(s.Close)
		requireNeverRan(t, errorNow(t, oneShot), executor.ErrShutdown)
		elapse(30 * time.Second)
		require.Equal(t, times(time.Second, 10, 20, 30), w.all())
		first.Cancel()
		elapse(30 * time.Second)
		require.Empty(t, closed)
		require.Len(t, s.ShutdownNow(), 1)
		require.NoError(t, <-closed)
		requireEndedAfterRunning(t, second, executor.ErrShutdown)
	})
}

func TestTerminationWaitsForTheOnDoneOfASeriesHoweverThatEnds(t *testing.T) {
	for name, end := range map[string]func(){"panic": func() { panic(executor.ErrGoexit) }, "Goexit": runtime.Goexit} {
		inBubble(t, name, func(t *testing.T) {
			var log handlerLog
			s, w := timerPool(t, 1, log.option()), newStopwatch()
			f := granted(s.ScheduleAtFixedRate(t.Context(), 0, time.Hour, taking(time.Second), executor.OnDone(func(error) {
				time.Sleep(time.Minute)
				end()
			})))
			synctest.Wait()
			require.NoError(t, s.Close())
			require.Equal(t, 61*time.Second, w.elapsed())
			requireEndedAfterRunning(t, f, executor.ErrShutdown)
			require.Len(t, log.errs.all(), 1)
			require.ErrorIs(t, log.errs.all()[0], executor.ErrGoexit)
		})
	}
}

func TestAStallShorterThanThePeriodCostsAJitteredSeriesNoRun(t *testing.T) {
	const period = 10 * time.Second
	jitter := executor.Jitter(9 * time.Second)
	check := func(t *testing.T, s *executor.ScheduledPool, w *stopwatch, f seriesFuture) {
		for range 200 {
			s.Pause()
			elapse(f.Delay() + 5*time.Second)
			s.Resume()
			synctest.Wait()
		}
		require.InDelta(t, int(w.elapsed()/period), len(w.all()), 1)
	}
	inBubble(t, "fixed rate", func(t *testing.T) {
		s, w := timerPool(t, 1), newStopwatch()
		check(t, s, w, granted(s.ScheduleAtFixedRate(t.Context(), period, period, w.task(), jitter)))
	})
	inBubble(t, "calendar", func(t *testing.T) {
		s, w := timerPool(t, 1), newStopwatch()
		check(t, s, w, granted(s.ScheduleOn(t.Context(), onMultiplesOf(period), w.task(), jitter)))
	})
}

func TestTheNextRunOfASeriesGoesAheadOfABacklogThatWasDueLater(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := timerPool(t, 1)
		var order recorder[string]
		s.Pause()
		granted(s.ScheduleAtFixedRate(t.Context(), time.Second, 10*time.Second, noting(&order, "run"), executor.CatchUp()))
		for range 2 {
			granted(s.Schedule(t.Context(), 15*time.Second, noting(&order, "once")))
		}
		elapse(25 * time.Second)
		s.Resume()
		synctest.Wait()
		require.Equal(t, []string{"run", "run", "once", "once", "run"}, order.all())
	})
}

func TestShutdownEndsASeriesWhoseRunIsDueBehindAnotherTask(t *testing.T) {
	onEachSeries(t, func(t *testing.T, start everyTen) {
		s := timerPool(t, 1)
		granted(s.Schedule(t.Context(), 10*time.Second, taking(time.Hour)))
		f := granted(start(t.Context(), s, forbidden(t)))
		elapse(time.Minute)
		s.Shutdown()
		requireNeverRan(t, errorNow(t, f), executor.ErrShutdown)
	})
}
