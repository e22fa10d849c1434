package schedule_test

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
	. "github.com/executor/executor/internal/pooltest"
)

// everyTen starts a series whose quick runs come at 10 s, 20 s and so on.
type everyTen func(context.Context, *executor.ScheduledPool, func(context.Context) error, ...executor.TaskOption) (SeriesFuture, error)

// onEachSeries runs test in a bubble for each kind of series.
func onEachSeries(t *testing.T, test func(*testing.T, everyTen)) {
	const ten = 10 * time.Second
	for name, start := range map[string]everyTen{
		"fixed rate": func(ctx context.Context, s *executor.ScheduledPool, fn func(context.Context) error, opts ...executor.TaskOption) (SeriesFuture, error) {
			return s.ScheduleAtFixedRate(ctx, ten, ten, fn, opts...)
		},
		"fixed delay": func(ctx context.Context, s *executor.ScheduledPool, fn func(context.Context) error, opts ...executor.TaskOption) (SeriesFuture, error) {
			return s.ScheduleWithFixedDelay(ctx, ten, ten, fn, opts...)
		},
		"calendar": func(ctx context.Context, s *executor.ScheduledPool, fn func(context.Context) error, opts ...executor.TaskOption) (SeriesFuture, error) {
			return s.ScheduleOn(ctx, OnMultiplesOf(ten), fn, opts...)
		},
	} {
		InBubble(t, name, func(t *testing.T) { test(t, start) })
	}
}

func TestFixedRateKeepsItsGrid(t *testing.T) {
	catchUp := []executor.TaskOption{executor.CatchUp()}
	for name, c := range map[string]struct {
		lengths, want []time.Duration
		opts          []executor.TaskOption
	}{
		"runs that take time do not shift it":    {Times(time.Second, 3, 9, 10), Times(time.Second, 1, 11, 21, 31, 41, 51), nil},
		"an overrun runs once and skips":         {Times(time.Second, 35), Times(time.Second, 1, 36, 41, 51), nil},
		"overruns in a row never overlap":        {Times(time.Second, 15, 15, 15), Times(time.Second, 1, 16, 31, 46, 51), nil},
		"MaxWait counts from the last tick lost": {Times(time.Second, 35), Times(time.Second, 1, 36, 41, 51), []executor.TaskOption{executor.MaxWait(6 * time.Second)}},
		"CatchUp replays the ticks that it lost": {Times(time.Second, 35), Times(time.Second, 1, 36, 36, 36, 41, 51), catchUp},
	} {
		InBubble(t, name, func(t *testing.T) {
			s, w := TimerPool(t, 4), NewStopwatch()
			Granted(s.ScheduleAtFixedRate(t.Context(), time.Second, 10*time.Second, w.Task(c.lengths...), c.opts...))
			Elapse(time.Minute)
			require.Equal(t, c.want, w.All())
		})
	}
}

func TestAFixedRateSeriesThatStallsForAnHourRunsOnceAndReturnsToItsGrid(t *testing.T) {
	const stall = time.Hour + 2*time.Second
	want := Times(time.Second, 3602, 3605, 3610)
	InBubble(t, "in its own run", func(t *testing.T) {
		s, w := TimerPool(t, 2), NewStopwatch()
		Granted(s.ScheduleAtFixedRate(t.Context(), -time.Hour, 5*time.Second, w.Task(stall)))
		Elapse(stall + 10*time.Second)
		require.Equal(t, append([]time.Duration{0}, want...), w.All())
	})
	InBubble(t, "behind another task", func(t *testing.T) {
		s, w := TimerPool(t, 1), NewStopwatch()
		Granted(s.Submit(t.Context(), Taking(stall)))
		Granted(s.ScheduleAtFixedRate(t.Context(), 0, 5*time.Second, w.Task()))
		Elapse(stall + 10*time.Second)
		require.Equal(t, want, w.All())
	})
}

func TestFixedDelayCountsFromTheEndOfEachRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, w := TimerPool(t, 4), NewStopwatch()
		Granted(s.ScheduleWithFixedDelay(t.Context(), time.Second, 10*time.Second, w.Task(3*time.Second, 25*time.Second)))
		Elapse(time.Minute)
		require.Equal(t, Times(time.Second, 1, 14, 49, 59), w.All())
	})
}

func TestJitterDelaysEachRunWithoutDrift(t *testing.T) {
	const period, jitter = 10 * time.Second, 9 * time.Second
	check := func(t *testing.T, w *Stopwatch) {
		Elapse(200*period + jitter)
		delays := w.All()
		require.Len(t, delays, 200)
		for i := range delays {
			delays[i] -= time.Duration(i+1) * period
		}
		require.InDelta(t, 1, slices.Min(delays).Seconds(), 1)
		require.InDelta(t, 8, slices.Max(delays).Seconds(), 1)
	}
	InBubble(t, "fixed rate", func(t *testing.T) {
		w := NewStopwatch()
		Granted(TimerPool(t, 1).ScheduleAtFixedRate(t.Context(), period, period, w.Task(), executor.Jitter(jitter)))
		check(t, w)
	})
	InBubble(t, "calendar", func(t *testing.T) {
		w := NewStopwatch()
		Granted(TimerPool(t, 1).ScheduleOn(t.Context(), OnMultiplesOf(period), w.Task(), executor.Jitter(jitter)))
		check(t, w)
	})
}

func TestResetMovesTheGridOfASeries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, w := TimerPool(t, 1), NewStopwatch()
		f := Granted(s.ScheduleAtFixedRate(t.Context(), 0, 10*time.Second, w.Task(2*time.Second)))
		Elapse(time.Second)
		require.False(t, f.Reset(time.Hour), "no run is waiting")
		Elapse(2 * time.Second)
		require.Equal(t, 7*time.Second, f.Delay())
		require.True(t, f.Reset(time.Second))
		Elapse(30 * time.Second)
		require.Equal(t, Times(time.Second, 0, 4, 14, 24), w.All())
		f.Cancel()
		require.False(t, f.Reset(0))
		require.Zero(t, f.Delay())
	})
}

func TestEachRunOfASeriesIsATaskAndOnDoneIsCalledOnceAtTheEnd(t *testing.T) {
	onEachSeries(t, func(t *testing.T, start everyTen) {
		var names Recorder[string]
		var done Recorder[error]
		s := TimerPool(t, 2, executor.WithHooks(executor.Hooks{
			AfterExecute: func(_ context.Context, task executor.Task, _ executor.Outcome) { names.Add(task.Name()) },
		}))
		var f SeriesFuture
		f = Granted(start(t.Context(), s, Noop, executor.Named("tick"), executor.OnDone(func(err error) {
			done.Add(err)
			assert.Zero(t, s.Stats().Queued)
			select {
			case <-f.Done():
				t.Error("the future resolved before OnDone")
			default:
			}
		})))
		require.EqualValues(t, 1, s.Stats().Accepted)
		Elapse(35 * time.Second)
		stats := s.Stats()
		require.Equal(t, []uint64{4, 3, 1}, []uint64{stats.Accepted, stats.Succeeded, uint64(stats.Queued)})
		require.Equal(t, []string{"tick", "tick", "tick"}, names.All())
		require.Equal(t, executor.TaskQueued, f.State())
		require.Empty(t, done.All())

		require.True(t, f.Cancel())
		RequireEndedAfterRunning(t, f, context.Canceled)
		require.Equal(t, []error{context.Canceled}, done.All())
		require.EqualValues(t, 1, RequireAllEnded(t, s).Canceled)
	})
}

func TestAFailedRunIsReportedAndTheSeriesGoesOn(t *testing.T) {
	onEachSeries(t, func(t *testing.T, start everyTen) {
		var log HandlerLog
		s, runs := TimerPool(t, 1, log.Option()), 0
		Granted(start(t.Context(), s, func(ctx context.Context) error {
			switch runs++; runs {
			case 1:
				panic(ErrFirst)
			case 2:
				runtime.Goexit()
			case 3:
				return context.Canceled // not the series' own cancellation
			case 4:
				return Taking(time.Hour)(ctx)
			}
			return ctx.Err()
		}, executor.Timeout(time.Second), executor.OnDone(func(error) {})))
		Elapse(65 * time.Second)
		errs := log.Errs.All()
		require.Len(t, errs, 4)
		require.ErrorAs(t, errs[0], new(*executor.PanicError))
		require.Equal(t, []error{executor.ErrGoexit, context.Canceled, context.DeadlineExceeded}, errs[1:])
		stats := s.Stats()
		require.Equal(t, []uint64{2, 2, 2}, []uint64{stats.Panicked, stats.Failed, stats.Succeeded})
	})
}

func TestStopOnErrorEndsASeriesWithItsFirstFailure(t *testing.T) {
	for name, fail := range map[string]func() error{"error": func() error { return ErrFirst }, "panic": func() error { panic(ErrFirst) }} {
		t.Run(name, func(t *testing.T) {
			onEachSeries(t, func(t *testing.T, start everyTen) {
				s, runs := TimerPool(t, 1, new(HandlerLog).Option()), 0
				f := Granted(start(t.Context(), s, func(context.Context) error {
					if runs++; runs == 3 {
						return fail()
					}
					return nil
				}, executor.StopOnError()))
				Elapse(time.Hour)
				RequireEndedAfterRunning(t, f, ErrFirst)
				require.EqualValues(t, 3, RequireAllEnded(t, s).Accepted)
			})
		})
	}
}

func TestASeriesEndsWithTheReasonForWhichItWasStopped(t *testing.T) {
	type controls struct {
		s      *executor.ScheduledPool
		f      SeriesFuture
		cancel context.CancelCauseFunc
	}
	for name, c := range map[string]struct {
		stop   func(controls)
		reason error
	}{
		"Cancel":      {func(c controls) { c.f.Cancel() }, context.Canceled},
		"context":     {func(c controls) { c.cancel(ErrFirst) }, ErrFirst},
		"Shutdown":    {func(c controls) { c.s.Shutdown() }, executor.ErrShutdown},
		"ShutdownNow": {func(c controls) { c.s.ShutdownNow() }, executor.ErrShutdown},
	} {
		for when, after := range map[string]time.Duration{"before it runs": 5, "in a run": 11, "between runs": 15} {
			t.Run(name+" "+when, func(t *testing.T) {
				onEachSeries(t, func(t *testing.T, start everyTen) {
					var log HandlerLog
					s := TimerPool(t, 2, log.Option())
					ctx, cancel := context.WithCancelCause(t.Context())
					defer cancel(nil)
					f := Granted(start(ctx, s, func(ctx context.Context) error {
						time.Sleep(2 * time.Second)
						return ctx.Err()
					}))
					Elapse(after * time.Second)
					armed := s.Stats().Accepted
					c.stop(controls{s, f, cancel})
					synctest.Wait()
					if when == "in a run" {
						require.Equal(t, executor.TaskRunning, f.State(), "it resolves only after the body has returned")
						Elapse(time.Second)
					}
					if when == "before it runs" {
						RequireNeverRan(t, ErrorNow(t, f), c.reason)
						require.Equal(t, executor.TaskDropped, f.State())
					} else {
						RequireEndedAfterRunning(t, f, c.reason)
					}
					require.Equal(t, armed, RequireAllEnded(t, s).Accepted)
					require.Empty(t, log.Errs.All(), "being stopped is no failure")
				})
			})
		}
	}
}

func TestAFailureOfTheRunThatWasCancelledIsStillReported(t *testing.T) {
	onEachSeries(t, func(t *testing.T, start everyTen) {
		var log HandlerLog
		f := Granted(start(t.Context(), TimerPool(t, 1, log.Option()), func(ctx context.Context) error {
			<-ctx.Done()
			return ErrFirst
		}))
		Elapse(time.Minute)
		require.False(t, f.Cancel())
		RequireEndedAfterRunning(t, f, context.Canceled)
		require.Equal(t, []error{ErrFirst}, log.Errs.All())
	})
}

func TestOneCancelFromInsideARunOrItsHookEndsTheSeries(t *testing.T) {
	for _, where := range []string{"run", "hook"} {
		t.Run(where, func(t *testing.T) {
			onEachSeries(t, func(t *testing.T, start everyTen) {
				var f SeriesFuture
				cancelIn := func(here string) {
					if here == where {
						f.Cancel()
					}
				}
				s := TimerPool(t, 2, executor.WithHooks(executor.Hooks{
					AfterExecute: func(context.Context, executor.Task, executor.Outcome) { cancelIn("hook") },
				}))
				f = Granted(start(t.Context(), s, func(context.Context) error { cancelIn("run"); return nil }))
				s.Stats() // orders the write of f before the run
				Elapse(time.Hour)
				RequireEndedAfterRunning(t, f, context.Canceled)
				require.EqualValues(t, 1, RequireAllEnded(t, s).Accepted)
			})
		})
	}
}

func TestOneCancelIsEnoughWhileASeriesIsBeingRearmed(t *testing.T) {
	s := TimerPool(t, 2)
	for i := range 300 {
		var runs atomic.Int64
		f := Granted(s.ScheduleAtFixedRate(t.Context(), 0, 1, func(context.Context) error {
			runs.Add(1)
			runtime.Gosched()
			return nil
		}, executor.CatchUp()))
		for runs.Load() < int64(i%4) {
			runtime.Gosched()
		}
		f.Cancel()
		armed := s.Stats().Accepted
		require.ErrorIs(t, Refusal(f.Get(t.Context())), context.Canceled)
		require.Equal(t, armed, RequireAllEnded(t, s).Accepted)
	}
}

func TestADetachedSeriesOutlivesItsContext(t *testing.T) {
	onEachSeries(t, func(t *testing.T, start everyTen) {
		s := TimerPool(t, 1)
		ctx, cancel := context.WithCancel(t.Context())
		Granted(start(ctx, s, func(ctx context.Context) error { return ctx.Err() }, executor.Detached()))
		cancel()
		Elapse(30 * time.Second)
		require.EqualValues(t, 3, s.Stats().Succeeded)
	})
}

func TestMaxWaitDropsOneRunOfASeries(t *testing.T) {
	onEachSeries(t, func(t *testing.T, start everyTen) {
		var log HandlerLog
		s, w := TimerPool(t, 1, log.Option()), NewStopwatch()
		Granted(s.Submit(t.Context(), Taking(15*time.Second)))
		Granted(start(t.Context(), s, w.Task(), executor.MaxWait(time.Second), executor.StopOnError()))
		Elapse(25 * time.Second)
		require.Len(t, log.Errs.All(), 1)
		RequireNeverRan(t, log.Errs.All()[0], executor.ErrFull)
		require.Len(t, w.All(), 1)
		require.GreaterOrEqual(t, w.All()[0], 20*time.Second)
	})
}

func TestAFullQueueNeverEndsASeries(t *testing.T) {
	onEachSeries(t, func(t *testing.T, start everyTen) {
		s := TimerPool(t, 1, executor.WithQueueCap(1))
		var errs Recorder[error]
		Granted(start(t.Context(), s, func(context.Context) error {
			errs.Add(Refusal(s.Schedule(t.Context(), time.Hour, Noop)))
			return nil
		}))
		Elapse(30 * time.Second)
		require.Equal(t, []error{nil, executor.ErrFull, executor.ErrFull}, errs.All())
	})
}

func TestARefusedSeriesLeavesNothingBehind(t *testing.T) {
	onEachSeries(t, func(t *testing.T, start everyTen) {
		s := TimerPool(t, 1, executor.WithPeriodicAfterShutdown(true))
		onDone := executor.OnDone(func(error) { t.Error("OnDone of a refused series") })
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		require.ErrorIs(t, Refusal(start(ended, s, Forbidden(t), onDone)), context.Canceled)
		release := HoldWorkers(t, s, 1)
		s.Shutdown()
		require.ErrorIs(t, Refusal(start(t.Context(), s, Forbidden(t), onDone)), executor.ErrShutdown)
		release()
		require.NoError(t, s.Close())
		require.EqualValues(t, 2, s.Stats().Rejected)
	})
}

func TestWithPeriodicAfterShutdownASeriesGoesOnUntilItIsStopped(t *testing.T) {
	onEachSeries(t, func(t *testing.T, start everyTen) {
		s, w := TimerPool(t, 2, executor.WithPeriodicAfterShutdown(true)), NewStopwatch()
		first := Granted(start(t.Context(), s, w.Task()))
		second := Granted(start(t.Context(), s, Noop))
		oneShot := Granted(s.Schedule(t.Context(), time.Second, Forbidden(t)))
		closed := GoCall(s.Close)
		RequireNeverRan(t, ErrorNow(t, oneShot), executor.ErrShutdown)
		Elapse(30 * time.Second)
		require.Equal(t, Times(time.Second, 10, 20, 30), w.All())
		first.Cancel()
		Elapse(30 * time.Second)
		require.Empty(t, closed)
		require.Len(t, s.ShutdownNow(), 1)
		require.NoError(t, <-closed)
		RequireEndedAfterRunning(t, second, executor.ErrShutdown)
	})
}

func TestTerminationWaitsForTheOnDoneOfASeriesHoweverThatEnds(t *testing.T) {
	for name, end := range map[string]func(){"panic": func() { panic(executor.ErrGoexit) }, "Goexit": runtime.Goexit} {
		InBubble(t, name, func(t *testing.T) {
			var log HandlerLog
			s, w := TimerPool(t, 1, log.Option()), NewStopwatch()
			f := Granted(s.ScheduleAtFixedRate(t.Context(), 0, time.Hour, Taking(time.Second), executor.OnDone(func(error) {
				time.Sleep(time.Minute)
				end()
			})))
			synctest.Wait()
			require.NoError(t, s.Close())
			require.Equal(t, 61*time.Second, w.Elapsed())
			RequireEndedAfterRunning(t, f, executor.ErrShutdown)
			require.Len(t, log.Errs.All(), 1)
			require.ErrorIs(t, log.Errs.All()[0], executor.ErrGoexit)
		})
	}
}

func TestAStallShorterThanThePeriodCostsAJitteredSeriesNoRun(t *testing.T) {
	const period = 10 * time.Second
	jitter := executor.Jitter(9 * time.Second)
	check := func(t *testing.T, s *executor.ScheduledPool, w *Stopwatch, f SeriesFuture) {
		for range 200 {
			s.Pause()
			Elapse(f.Delay() + 5*time.Second)
			s.Resume()
			synctest.Wait()
		}
		require.InDelta(t, int(w.Elapsed()/period), len(w.All()), 1)
	}
	InBubble(t, "fixed rate", func(t *testing.T) {
		s, w := TimerPool(t, 1), NewStopwatch()
		check(t, s, w, Granted(s.ScheduleAtFixedRate(t.Context(), period, period, w.Task(), jitter)))
	})
	InBubble(t, "calendar", func(t *testing.T) {
		s, w := TimerPool(t, 1), NewStopwatch()
		check(t, s, w, Granted(s.ScheduleOn(t.Context(), OnMultiplesOf(period), w.Task(), jitter)))
	})
}

func TestTheNextRunOfASeriesGoesAheadOfABacklogThatWasDueLater(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := TimerPool(t, 1)
		var order Recorder[string]
		s.Pause()
		Granted(s.ScheduleAtFixedRate(t.Context(), time.Second, 10*time.Second, Adding(&order, "run"), executor.CatchUp()))
		for range 2 {
			Granted(s.Schedule(t.Context(), 15*time.Second, Adding(&order, "once")))
		}
		Elapse(25 * time.Second)
		s.Resume()
		synctest.Wait()
		require.Equal(t, []string{"run", "run", "once", "once", "run"}, order.All())
	})
}

func TestShutdownEndsASeriesWhoseRunIsDueBehindAnotherTask(t *testing.T) {
	onEachSeries(t, func(t *testing.T, start everyTen) {
		s := TimerPool(t, 1)
		Granted(s.Schedule(t.Context(), 10*time.Second, Taking(time.Hour)))
		f := Granted(start(t.Context(), s, Forbidden(t)))
		Elapse(time.Minute)
		s.Shutdown()
		RequireNeverRan(t, ErrorNow(t, f), executor.ErrShutdown)
	})
}
