package forkjoin_test

import (
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	"github.com/executor/executor/forkjoin"
	"github.com/executor/executor/internal/seeded"
)

func explode(*worker) { panic("boom") }
func exit(*worker)    { runtime.Goexit() }

func assertExploded(t *testing.T, err error) {
	var p *executor.PanicError
	if assert.ErrorAs(t, err, &p) {
		assert.Equal(t, "boom", p.Value)
		assert.Contains(t, string(p.Stack), "forkjoin_test.explode")
	}
}

func stackDepth() int { return runtime.Callers(0, make([]uintptr, 1000)) }

// eachFailure runs test with a function that panics and with one that exits. It checks
// the error that test returns, and that the pool has lost no worker.
func eachFailure(t *testing.T, parallelism int, test func(t *testing.T, p *forkjoin.Pool, fail func(*worker)) error) {
	for name, fail := range map[string]func(*worker){"panic": explode, "Goexit": exit} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, parallelism, func(t *testing.T, p *forkjoin.Pool) {
				if err := test(t, p, fail); name == "panic" {
					assertExploded(t, err)
				} else {
					assert.Equal(t, executor.ErrGoexit, err)
				}
				assertAllWorkersRun(t, p)
			})
		})
	}
}

// assertAllWorkersRun deadlocks its bubble unless one task for each worker can run at once.
func assertAllWorkersRun(t *testing.T, p *forkjoin.Pool) {
	n := p.Stats().Parallelism
	var arrived atomic.Int32
	all := make(chan struct{})
	assert.NoError(t, do(t, p, func(w *worker) {
		for range n {
			spawn(w, func(*worker) {
				if int(arrived.Add(1)) == n {
					close(all)
				}
				<-all
			})
		}
	}))
}

func TestRecursionGivesTheSerialResult(t *testing.T) {
	atEachSize(t, func(t *testing.T, p *forkjoin.Pool) {
		assert.NoError(t, do(t, p, func(w *worker) {
			assert.Equal(t, 6765, fib(w, 20))
			assert.Equal(t, 6765, forkFib(w, 20))
		}))
	})
}

func TestAWorkerRunsItsNewestTaskAndStealsTheOldest(t *testing.T) {
	for parallelism, want := range map[int][]int{1: {2, 1, 0}, 2: {0, 1, 2}} {
		inBubble(t, parallelism, func(t *testing.T, p *forkjoin.Pool) {
			var order []int
			require.NoError(t, do(t, p, func(w *worker) {
				for i := range 3 {
					spawn(w, func(*worker) { order = append(order, i) })
				}
				time.Sleep(time.Second)
			}))
			assert.Equal(t, want, order)
			assert.EqualValues(t, 3*(parallelism-1), p.Stats().Steals)
		})
	}
}

func TestAMillionForksFromOneTaskEachRunOnce(t *testing.T) {
	tasks := make([]*forkjoin.Task[int], 1_000_000)
	runs := make([]int8, len(tasks))
	wrong := 0
	require.NoError(t, do(t, newPool(t, 3), func(w *worker) {
		for i := range tasks {
			tasks[i] = forkjoin.Fork(w, func(*worker) int { runs[i]++; return i })
		}
		for i, task := range tasks[:len(tasks)/2] { // nobody joins the rest
			if task.Join(w) != i {
				wrong++
			}
		}
	}))
	assert.Zero(t, wrong)
	assert.Equal(t, []int8{1}, slices.Compact(runs))
}

func TestAChainOfUnjoinedForksDoesNotGrowTheStack(t *testing.T) {
	atEachSize(t, func(t *testing.T, p *forkjoin.Pool) {
		left, depth := 10_000, 0
		var link func(*worker)
		link = func(w *worker) {
			if left--; left > 0 {
				spawn(w, link)
			} else {
				depth = stackDepth()
			}
		}
		require.NoError(t, do(t, p, link))
		assert.Zero(t, left)
		assert.Less(t, depth, 30)
	})
}

func TestForksWakeEveryWorker(t *testing.T) {
	inBubble(t, 5, func(t *testing.T, p *forkjoin.Pool) {
		for round := range 2000 {
			assertAllWorkersRun(t, p)
			for range round % 50 { // catch the workers at each stage of parking
				runtime.Gosched()
			}
		}
	})
}

func TestAParkedJoinWakesToHelpTheTaskThatItAwaits(t *testing.T) {
	inBubble(t, 2, func(t *testing.T, p *forkjoin.Pool) {
		assert.NoError(t, do(t, p, func(w *worker) {
			spawnElsewhere(w, func(w *worker) {
				synctest.Wait() // returns only if the join parks
				for round := range 2000 {
					spawnElsewhere(w, nothing)
					for range round % 50 {
						runtime.Gosched()
					}
				}
			}).Join(w)
		}))
	})
}

func TestAJoinRunsItsOwnOtherForksWhileItWaits(t *testing.T) {
	inBubble(t, 2, func(t *testing.T, p *forkjoin.Pool) {
		assert.NoError(t, do(t, p, func(w *worker) {
			gate := make(chan struct{})
			slow := spawnElsewhere(w, func(*worker) { <-gate })
			spawn(w, func(*worker) { close(gate) })
			slow.Join(w)
		}))
	})
}

func TestAJoinDoesNotBuryItselfUnderATaskThatJoinsIt(t *testing.T) {
	inBubble(t, 3, func(t *testing.T, p *forkjoin.Pool) {
		assert.NoError(t, do(t, p, func(w *worker) {
			first := spawnElsewhere(w, func(w *worker) {
				spawnElsewhere(w, func(*worker) { time.Sleep(time.Minute) }).Join(w)
			})
			time.Sleep(time.Second)
			second := spawn(w, func(w *worker) { first.Join(w) })
			time.Sleep(time.Second) // only the worker inside first is free to steal second
			second.Join(w)
		}))
	})
}

func TestAJoinDoesNotRunTheTasksOfAnotherCall(t *testing.T) {
	inBubble(t, 3, func(t *testing.T, p *forkjoin.Pool) {
		innocent := invokeAside(t.Context(), p, func(w *worker) (int, error) {
			spawnElsewhere(w, func(*worker) { time.Sleep(time.Minute) }).Join(w)
			return 0, nil
		})
		assert.Equal(t, executor.ErrGoexit, do(t, p, func(w *worker) {
			spawn(w, exit)
			time.Sleep(time.Second)
		}))
		assert.NoError(t, <-innocent)
	})
}

func TestATaskMayBeJoinedManyTimesFromManyWorkers(t *testing.T) {
	atEachSize(t, func(t *testing.T, p *forkjoin.Pool) {
		runs := 0
		assert.NoError(t, do(t, p, func(w *worker) {
			shared := forkjoin.Fork(w, func(*worker) int { runs++; time.Sleep(time.Second); return 3 })
			assert.Equal(t, 60, forkjoin.Reduce(w, 0, 20, func(w *worker, _, _ int) int { return shared.Join(w) }, add))
			assert.Equal(t, 3, shared.Join(w))
		}))
		assert.Equal(t, 1, runs)
	})
}

func TestATaskMayBeJoinedFromAnotherCallOrPool(t *testing.T) {
	atEachSize(t, func(t *testing.T, p *forkjoin.Pool) {
		for _, other := range []*forkjoin.Pool{p, newPool(t, 1)} {
			assert.NoError(t, do(t, p, func(w *worker) {
				outer := w.Context()
				task := forkjoin.Fork(w, func(w *worker) int {
					assert.Same(t, outer, w.Context())
					time.Sleep(time.Second)
					return fib(w, 10)
				})
				v, err := forkjoin.Invoke(outer, other, func(w *worker) (int, error) { return task.Join(w), nil })
				assert.NoError(t, err)
				assert.Equal(t, 55, v)
			}))
		}
	})
}

func TestAFailureOnEitherSideOfAJoinWaitsForTheOther(t *testing.T) {
	for name, c := range map[string]struct{ parallelism, failing int }{
		"a": {1, 0}, "b": {1, 1}, "a with b stolen": {2, 0}, "stolen b": {2, 1},
	} {
		t.Run(name, func(t *testing.T) {
			eachFailure(t, c.parallelism, func(t *testing.T, p *forkjoin.Pool, fail func(*worker)) error {
				ended := false
				other := func(*worker) { time.Sleep(time.Minute); ended = true }
				halves := []func(*worker){other, other}
				halves[c.failing] = func(w *worker) { time.Sleep(time.Second); fail(w) }
				return do(t, p, func(w *worker) {
					defer func() { assert.True(t, ended) }()
					forkjoin.Join(w, halves[0], halves[1])
					t.Error("Join returned")
				})
			})
		})
	}
}

func TestAFailureOfAForkReachesItsJoin(t *testing.T) {
	eachFailure(t, 2, func(t *testing.T, p *forkjoin.Pool, fail func(*worker)) error {
		return do(t, p, func(w *worker) {
			spawnElsewhere(w, fail).Join(w)
			t.Error("Join returned")
		})
	})
}

func TestAFailureOfAnUnjoinedForkReachesInvokeAndTheOthersRun(t *testing.T) {
	eachFailure(t, 1, func(t *testing.T, p *forkjoin.Pool, fail func(*worker)) error {
		ran := 0
		v, err := forkjoin.Invoke(t.Context(), p, func(w *worker) (int, error) {
			for range 5 {
				spawn(w, func(w *worker) { ran++; fail(w) })
			}
			return 1, nil
		})
		assert.Equal(t, []int{0, 5}, []int{v, ran})
		return err
	})
}

func TestAFailureOfAHelpedTaskStillLetsJoinWaitForItsOtherHalf(t *testing.T) {
	eachFailure(t, 2, func(t *testing.T, p *forkjoin.Pool, fail func(*worker)) error {
		ended := false
		return do(t, p, func(w *worker) {
			defer func() { assert.True(t, ended) }()
			forkjoin.Join(w, func(*worker) { time.Sleep(time.Second) }, func(w *worker) {
				for range 3 {
					spawnElsewhere(w, fail)
				}
				time.Sleep(time.Second)
				ended = true
			})
		})
	})
}

func TestATreeWhoseLeavesAllFailRunsThemAllOnShallowStacks(t *testing.T) {
	eachFailure(t, 2, func(t *testing.T, p *forkjoin.Pool, fail func(*worker)) error {
		var leaves atomic.Int32
		defer func() { assert.EqualValues(t, 128, leaves.Load()) }()
		return do(t, p, func(w *worker) {
			forkjoin.For(w, 0, 128, func(w *worker, _, _ int) {
				leaves.Add(1)
				assert.Less(t, stackDepth(), 150)
				fail(w)
			})
		})
	})
}

func TestARecoveredPanicStillFailsTheCallAlongWithItsError(t *testing.T) {
	_, err := forkjoin.Invoke(t.Context(), newPool(t, 1), func(w *worker) (_ int, err error) {
		defer func() {
			assert.IsType(t, &executor.PanicError{}, recover())
			err = assert.AnError
		}()
		forkjoin.Join(w, nothing, explode)
		return 0, nil
	})
	assertExploded(t, err)
	assert.ErrorIs(t, err, assert.AnError)
}

func TestOddPanicValuesAreStillPanics(t *testing.T) {
	t.Setenv("GODEBUG", "panicnil=1")
	p := newPool(t, 1)
	for _, v := range []any{nil, executor.ErrGoexit, (*executor.PanicError)(nil)} {
		err := do(t, p, func(w *worker) {
			assert.Panics(t, func() { forkjoin.Join(w, func(*worker) { panic(v) }, nothing) })
		})
		if assert.IsType(t, &executor.PanicError{}, err) {
			assert.Equal(t, v, err.(*executor.PanicError).Value) //nolint:errorlint // it must not be wrapped
		}
	}
}

func TestJoinAllocatesNothingAndForkOnce(t *testing.T) {
	require.NoError(t, do(t, newPool(t, 1), func(w *worker) {
		assert.Zero(t, testing.AllocsPerRun(100, func() { forkjoin.Join(w, nothing, nothing) }))
		assert.EqualValues(t, 1, testing.AllocsPerRun(100, func() { forkjoin.Fork(w, func(*worker) int { return 1 }).Join(w) }))
	}))
}

// A program is a random mix of forks, joins, nested calls and failures. It would
// finish if Fork were a plain call, since a task joins only those forked before it.
type program struct {
	pool     *forkjoin.Pool
	failures bool

	forked, ended atomic.Int32
	failed        atomic.Bool
}

func (pr *program) run(w *worker, seed uint64, depth int, earlier []*forkjoin.Task[bool]) {
	defer pr.ended.Add(1)
	rng := rand.New(rand.NewPCG(seed, 0))
	child := func() func(*worker) {
		pr.forked.Add(1)
		seed, earlier := rng.Uint64(), slices.Clone(earlier)
		return func(w *worker) { pr.run(w, seed, depth-1, earlier) }
	}
	for range min(depth, 1) * 5 {
		switch op := rng.IntN(100); {
		case op < 35:
			earlier = append(earlier, spawn(w, child()))
		case op < 50:
			forkjoin.Join(w, child(), child())
		case op < 80 && len(earlier) > 0:
			earlier[rng.IntN(len(earlier))].Join(w)
		case op < 90:
			time.Sleep(time.Duration(rng.IntN(3)))
		case op < 95:
			runtime.Gosched()
		case op < 98:
			fn := child()
			if _, err := forkjoin.Invoke(w.Context(), pr.pool, func(w *worker) (int, error) { fn(w); return 0, nil }); err != nil {
				panic(err)
			}
		case pr.failures:
			pr.failed.Store(true)
			[]func(*worker){explode, exit}[op%2](w)
		}
	}
}

func TestRandomProgramsRunEveryTaskAndReportEveryFailure(t *testing.T) {
	seed := seeded.Seed(t)
	for round := range uint64(200) {
		inBubble(t, 1+int(round%5), func(t *testing.T, p *forkjoin.Pool) {
			var callers sync.WaitGroup
			for i := range uint64(3) {
				callers.Go(func() {
					pr := program{pool: p, failures: i == 0}
					err := do(t, p, func(w *worker) { pr.run(w, seed+3*round+i, 5, nil) })
					assert.Equal(t, pr.failed.Load(), err != nil, "round %d: %v", round, err)
					assert.Equal(t, pr.forked.Load()+1, pr.ended.Load(), "round %d", round)
				})
			}
			callers.Wait()
			assertAllWorkersRun(t, p)
		})
	}
}

func TestAJoinHelpsADistantDescendant(t *testing.T) {
	inBubble(t, 2, func(t *testing.T, p *forkjoin.Pool) {
		descended := make(chan struct{})
		var descend func(w *worker, n int)
		descend = func(w *worker, n int) {
			if n > 0 {
				spawn(w, func(w *worker) { descend(w, n-1) }).Join(w)
				return
			}
			close(descended)
			spawnElsewhere(w, nothing)
		}
		assert.NoError(t, do(t, p, func(w *worker) {
			deep := spawnElsewhere(w, func(w *worker) { descend(w, 1000) })
			<-descended
			deep.Join(w)
		}))
	})
}

func TestTheJoinsOfANestedCallHelpAndAreHelped(t *testing.T) {
	inBubble(t, 2, func(t *testing.T, p *forkjoin.Pool) {
		assert.NoError(t, do(t, p, func(w *worker) {
			_, err := forkjoin.Invoke(w.Context(), p, func(w *worker) (bool, error) {
				return spawnElsewhere(w, func(w *worker) {
					synctest.Wait() // the nested call's join parks
					spawnElsewhere(w, func(w *worker) {
						synctest.Wait() // and so does the other worker's
						spawnElsewhere(w, nothing)
					}).Join(w)
				}).Join(w), nil
			})
			assert.NoError(t, err)
		}))
	})
}
