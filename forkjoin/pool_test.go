package forkjoin_test

import (
	"context"
	"errors"
	"runtime"
	"runtime/pprof"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/executor/executor"
	"github.com/executor/executor/forkjoin"
)

func one(*worker) (int, error) { return 1, nil }

// hold occupies one worker until the returned function is called.
func hold(t *testing.T, p *forkjoin.Pool) (release func()) {
	gate := make(chan struct{})
	require.NoError(t, p.Execute(func(*worker) { <-gate }))
	synctest.Wait()
	return func() { close(gate) }
}

// invokeAside calls Invoke on a new goroutine, and returns once all is at rest.
func invokeAside(ctx context.Context, p *forkjoin.Pool, fn func(*worker) (int, error)) <-chan error {
	result := make(chan error, 1)
	go func() {
		_, err := forkjoin.Invoke(ctx, p, fn)
		result <- err
	}()
	synctest.Wait()
	return result
}

func mustNotRun(t *testing.T) func(*worker) (int, error) {
	return func(*worker) (int, error) {
		t.Error("the call ran")
		return 0, nil
	}
}

func TestBadInputIsErrInvalid(t *testing.T) {
	for _, n := range []int{0, -1, executor.MaxWorkers + 1} {
		_, err := forkjoin.New(n)
		assert.ErrorIs(t, err, executor.ErrInvalid)
	}
	p := newPool(t, 1)
	var noContext context.Context
	var stale *worker
	require.NoError(t, do(t, p, func(w *worker) { stale = w }))
	errOf := func(_ int, err error) error { return err }
	leaf := func(*worker, int, int) int { return 0 }
	for name, err := range map[string]error{
		"Execute":          p.Execute(nil),
		"Invoke function":  errOf(forkjoin.Invoke[int](t.Context(), p, nil)),
		"Invoke context":   errOf(forkjoin.Invoke(noContext, p, one)),
		"Invoke pool":      errOf(forkjoin.Invoke(t.Context(), nil, one)),
		"AwaitTermination": p.AwaitTermination(noContext),
		"Stop":             p.Stop(noContext),
		"Join a":           do(t, p, func(w *worker) { forkjoin.Join(w, nil, nothing) }),
		"Join b":           do(t, p, func(w *worker) { forkjoin.Join(w, nothing, nil) }),
		"Join worker":      do(t, p, func(*worker) { forkjoin.Join(nil, nothing, nothing) }),
		"Fork":             do(t, p, func(w *worker) { forkjoin.Fork[int](w, nil) }),
		"For":              do(t, p, func(w *worker) { forkjoin.For(w, 0, 0, nil) }),
		"Reduce leaf":      do(t, p, func(w *worker) { forkjoin.Reduce(w, 0, 0, nil, func(a, _ int) int { return a }) }),
		"Reduce combine":   do(t, p, func(w *worker) { forkjoin.Reduce(w, 0, 0, leaf, nil) }),
	} {
		assert.ErrorIs(t, err, executor.ErrInvalid, name)
	}
	assert.Equal(t, executor.StateRunning, p.State())
	assert.Panics(t, func() { spawn(stale, nothing) })
}

func TestANewPoolHasNoGoroutineAndClosesAtOnce(t *testing.T) {
	before := goleak.IgnoreCurrent()
	p := newPool(t, executor.MaxWorkers)
	goleak.VerifyNone(t, before)
	assert.Equal(t, forkjoin.Stats{Parallelism: executor.MaxWorkers}, p.Stats())
	p.Shutdown()
	assert.Equal(t, executor.StateTerminated, p.State())
}

func TestInvokeReturnsTheValueAndTheErrorOfItsFunction(t *testing.T) {
	v, err := forkjoin.Invoke(t.Context(), newPool(t, 1), func(*worker) (int, error) { return 7, assert.AnError })
	assert.Equal(t, 7, v)
	assert.Same(t, assert.AnError, err)
}

func TestCallsUseEveryWorkerAndNoMore(t *testing.T) {
	inBubble(t, 3, func(t *testing.T, p *forkjoin.Pool) {
		for range 3 { // new workers, then parked ones
			start := time.Now()
			var calls sync.WaitGroup
			for range 9 {
				calls.Add(1)
				require.NoError(t, p.Execute(func(*worker) {
					time.Sleep(time.Second)
					calls.Done()
				}))
			}
			synctest.Wait()
			assert.Equal(t, forkjoin.Stats{Parallelism: 3, Workers: 3, Queued: 6}, p.Stats())
			calls.Wait()
			assert.Equal(t, 3*time.Second, time.Since(start))
			synctest.Wait()
		}
	})
}

func TestAnEndedContextIsRefused(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := forkjoin.Invoke(ctx, newPool(t, 1), mustNotRun(t))
	assert.Equal(t, context.Canceled, err)
}

func TestAQueuedInvokeEndsWithItsContextWithoutAWorker(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, p *forkjoin.Pool) {
		defer hold(t, p)()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := forkjoin.Invoke(ctx, p, mustNotRun(t))
		assert.ErrorIs(t, err, executor.ErrNotRun)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Zero(t, p.Stats().Queued)
	})
}

func TestAWorkerDoesNotStartACallWhoseContextHasJustEnded(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, p *forkjoin.Pool) {
		for range 100 {
			ctx, cancel := context.WithCancel(t.Context())
			gate := make(chan struct{})
			require.NoError(t, p.Execute(func(*worker) { <-gate; cancel() }))
			result := invokeAside(ctx, p, mustNotRun(t))
			close(gate)
			require.ErrorIs(t, <-result, executor.ErrNotRun)
		}
	})
}

func TestCancellingARunningInvokeEndsItsContextAndStillWaitsForItsForks(t *testing.T) {
	atEachSize(t, func(t *testing.T, p *forkjoin.Pool) {
		type key struct{}
		ctx, cancel := context.WithCancel(context.WithValue(t.Context(), key{}, "value"))
		ran := false
		result := invokeAside(ctx, p, func(w *worker) (int, error) {
			<-w.Context().Done()
			spawn(w, func(w *worker) {
				time.Sleep(time.Second)
				ran = w.Context().Value(key{}) == "value"
			})
			return 0, w.Context().Err()
		})
		cancel()
		assert.Equal(t, context.Canceled, <-result)
		assert.True(t, ran)
	})
}

func TestTheContextEndsWithTheCall(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, p *forkjoin.Pool) {
		var ctx context.Context
		require.NoError(t, p.Execute(func(w *worker) { ctx = w.Context() }))
		synctest.Wait()
		assert.Error(t, ctx.Err())
	})
}

func TestShutdownFinishesTheQueueAndLetsItForkOnEveryWorker(t *testing.T) {
	inBubble(t, 2, func(t *testing.T, p *forkjoin.Pool) {
		first, second := hold(t, p), hold(t, p)
		result := invokeAside(t.Context(), p, func(w *worker) (int, error) {
			time.Sleep(time.Second) // the other worker goes idle
			spawnElsewhere(w, nothing)
			return 0, w.Context().Err()
		})
		p.Shutdown()
		assert.Equal(t, executor.StateShutdown, p.State())
		assert.ErrorIs(t, p.Execute(nothing), executor.ErrShutdown)
		assert.ErrorIs(t, <-invokeAside(t.Context(), p, mustNotRun(t)), executor.ErrShutdown)
		first()
		second()
		assert.NoError(t, <-result)
		require.NoError(t, p.AwaitTermination(t.Context()))
		assert.Equal(t, executor.StateTerminated, p.State())
		assert.Zero(t, p.Stats().Workers)
	})
}

func TestShutdownNowDropsTheQueueAndCancelsWhatRuns(t *testing.T) {
	logged := captureLog(t)
	inBubble(t, 1, func(t *testing.T, p *forkjoin.Pool) {
		running := invokeAside(t.Context(), p, func(w *worker) (int, error) {
			<-w.Context().Done()
			assert.Equal(t, executor.StateStop, p.State())
			assert.Equal(t, 55, fib(w, 10))
			return 0, context.Cause(w.Context())
		})
		queued := invokeAside(t.Context(), p, mustNotRun(t))
		for range 2 {
			require.NoError(t, p.Execute(func(*worker) { t.Error("the call ran") }))
		}
		p.ShutdownNow()
		assert.Equal(t, executor.ErrShutdown, <-running)
		err := <-queued
		assert.ErrorIs(t, err, executor.ErrNotRun)
		assert.ErrorIs(t, err, executor.ErrShutdown)
		assert.Contains(t, logged.String(), "count=2")
		assert.Regexp(t, `^\S+ level=WARN .*\n$`, logged.String())
	})
}

func TestStopGivesUpWhenItsContextEnds(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, p *forkjoin.Pool) {
		release := hold(t, p)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		assert.Equal(t, context.DeadlineExceeded, p.Stop(ctx))
		assert.Equal(t, executor.StateStop, p.State())
		release()
		require.NoError(t, p.Close())
		for range 20 {
			assert.NoError(t, p.Stop(ctx), "termination wins over an ended context")
		}
	})
}

func TestATaskMayShutItsPoolDown(t *testing.T) {
	atEachSize(t, func(t *testing.T, p *forkjoin.Pool) {
		require.NoError(t, do(t, p, func(w *worker) {
			forkjoin.Join(w, func(*worker) { p.Shutdown() }, func(*worker) { p.ShutdownNow() })
		}))
		assert.NoError(t, p.AwaitTermination(t.Context()))
	})
}

func TestAnInvokeThatRacesShutdownRunsOnceOrSaysWhyNot(t *testing.T) {
	for round := range 500 {
		inBubble(t, 1+round%3, func(t *testing.T, p *forkjoin.Pool) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			var callers sync.WaitGroup
			for i := range 6 {
				if i == round%5 {
					callers.Go([]func(){p.Shutdown, p.ShutdownNow, cancel, p.ShutdownNow}[round%4])
				}
				callers.Go(func() {
					runs := 0
					v, err := forkjoin.Invoke(ctx, p, func(w *worker) (int, error) {
						runs++
						assert.Less(t, p.State(), executor.StateTidying)
						return fib(w, 6), nil
					})
					if err == nil {
						assert.Equal(t, []int{1, 8}, []int{runs, v})
					} else {
						assert.Zero(t, runs)
						assert.True(t, errors.Is(err, executor.ErrShutdown) || errors.Is(err, context.Canceled), err)
					}
				})
			}
			callers.Wait()
		})
	}
}

func TestAFailureOfExecuteIsLoggedBeforeTermination(t *testing.T) {
	logged := captureLog(t)
	p := newPool(t, 1)
	require.NoError(t, p.Execute(func(w *worker) { spawn(w, explode) }))
	require.NoError(t, p.Execute(func(*worker) { runtime.Goexit() }))
	require.NoError(t, p.Close())
	for _, want := range []string{"boom", "forkjoin_test.explode", "Goexit"} {
		assert.Contains(t, logged.String(), want)
	}
}

func TestANestedInvokeNeedsNoFreeWorkerEvenAfterShutdown(t *testing.T) {
	atEachSize(t, func(t *testing.T, p *forkjoin.Pool) {
		var nested func(w *worker, n int) int
		nested = func(w *worker, n int) int {
			p.Shutdown()
			if n == 0 {
				return fib(w, 5)
			}
			return forkjoin.Reduce(w, 0, 3, func(w *worker, _, _ int) int {
				v, err := forkjoin.Invoke(w.Context(), p, func(w *worker) (int, error) { return nested(w, n-1), nil })
				assert.NoError(t, err)
				return v
			}, add)
		}
		assert.NoError(t, do(t, p, func(w *worker) { assert.Equal(t, 81*5, nested(w, 4)) }))
	})
}

func TestANestedInvokeSharesItsForksAndKeepsItsPanic(t *testing.T) {
	inBubble(t, 2, func(t *testing.T, p *forkjoin.Pool) {
		assert.NoError(t, do(t, p, func(w *worker) {
			_, err := forkjoin.Invoke(w.Context(), p, func(w *worker) (int, error) {
				spawnElsewhere(w, func(w *worker) { time.Sleep(time.Second); explode(w) })
				return 1, nil
			})
			assertExploded(t, err)
		}))
	})
}

func TestGoexitInANestedInvokeEndsTheCallerAfterTheForks(t *testing.T) {
	atEachSize(t, func(t *testing.T, p *forkjoin.Pool) {
		var ran atomic.Int32
		assert.Equal(t, executor.ErrGoexit, do(t, p, func(w *worker) {
			defer func() { assert.EqualValues(t, 10, ran.Load()) }()
			_, err := forkjoin.Invoke(w.Context(), p, func(w *worker) (int, error) {
				for range 10 {
					spawn(w, func(w *worker) { time.Sleep(time.Second); ran.Add(1); exit(w) })
				}
				exit(w)
				return 0, nil
			})
			t.Error("Invoke returned", err)
		}))
	})
}

func TestShutdownNowCancelsAndRefusesNestedCallsThatAreDetached(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, p *forkjoin.Pool) {
		assert.NoError(t, do(t, p, func(w *worker) {
			ctx := context.WithoutCancel(w.Context())
			_, err := forkjoin.Invoke(ctx, p, func(w *worker) (int, error) {
				p.ShutdownNow()
				return 0, context.Cause(w.Context())
			})
			assert.Equal(t, executor.ErrShutdown, err)
			_, err = forkjoin.Invoke(ctx, p, mustNotRun(t))
			assert.Equal(t, executor.ErrShutdown, err)
		}))
	})
}

func TestTheContextOfAnEndedCallOrAnotherPoolDoesNotNest(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, p *forkjoin.Pool) {
		var ended, foreign context.Context
		require.NoError(t, do(t, p, func(w *worker) { ended = context.WithoutCancel(w.Context()) }))
		require.NoError(t, newPool(t, 1).Execute(func(w *worker) { foreign = w.Context(); time.Sleep(time.Hour) }))
		release := hold(t, p)
		first, second := invokeAside(ended, p, one), invokeAside(foreign, p, one)
		assert.Equal(t, 2, p.Stats().Queued)
		release()
		assert.NoError(t, errors.Join(<-first, <-second))
	})
}

func TestWorkersDoNotWearTheLabelsOfTheFirstCaller(t *testing.T) {
	p := newPool(t, 1)
	pprof.Do(t.Context(), pprof.Labels("who", "first caller"), func(context.Context) { require.NoError(t, do(t, p, nothing)) })
	var profile strings.Builder
	require.NoError(t, pprof.Lookup("goroutine").WriteTo(&profile, 1))
	assert.NotContains(t, profile.String(), "first caller")
}

// A tracker makes objects and counts those that have not been collected.
type tracker struct {
	mu   sync.Mutex
	made []weak.Pointer[[64]byte]
}

func (tr *tracker) make() *[64]byte {
	x := new([64]byte)
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.made = append(tr.made, weak.Make(x))
	return x
}

func (tr *tracker) alive() (n int) {
	runtime.GC()
	tr.mu.Lock()
	defer tr.mu.Unlock()
	for _, x := range tr.made {
		if x.Value() != nil {
			n++
		}
	}
	return n
}

func (tr *tracker) task(*worker) *[64]byte { return tr.make() }

func TestFinishedCallsAreCollectedWhileThePoolLives(t *testing.T) {
	atEachSize(t, func(t *testing.T, p *forkjoin.Pool) {
		var tr tracker
		type key struct{}
		_, err := forkjoin.Invoke(context.WithValue(t.Context(), key{}, tr.make()), p, func(w *worker) (*[64]byte, error) {
			for range 1000 {
				x := tr.make()
				forkjoin.Fork(w, tr.task)
				forkjoin.Join(w, func(*worker) { runtime.Gosched() }, func(*worker) { x[0]++ })
			}
			return tr.make(), nil
		})
		require.NoError(t, err)
		synctest.Wait()
		assert.Zero(t, tr.alive())
	})
}

func TestResultsJoinedOutOfOrderAreCollectedWhileTheCallRuns(t *testing.T) {
	var tr tracker
	require.NoError(t, do(t, newPool(t, 1), func(w *worker) {
		last := forkjoin.Fork(w, tr.task)
		for range 10_000 {
			next := forkjoin.Fork(w, tr.task)
			last.Join(w)
			last = next
		}
		assert.Less(t, tr.alive(), 100)
	}))
}

func TestATaskDoesNotKeepAllItsEndedAncestors(t *testing.T) {
	var tr tracker
	var link func(w *worker, left int)
	link = func(w *worker, left int) {
		if left == 0 {
			assert.Less(t, tr.alive(), 10)
			return
		}
		forkjoin.Fork(w, func(w *worker) *[64]byte { link(w, left-1); return tr.make() })
	}
	require.NoError(t, do(t, newPool(t, 1), func(w *worker) { link(w, 10_000) }))
}
