package keyed_test

import (
	"context"
	"math"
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
	. "github.com/executor/executor/internal/pooltest"
	"github.com/executor/executor/internal/seeded"
)

func TestTheTasksOfAKeyRunOneAtATimeInOrder(t *testing.T) {
	for name, workers := range map[string]int{"one worker": 1, "four workers": 4} {
		t.Run(name, func(t *testing.T) {
			OnTinyQueues(t, workers, func(t *testing.T, p *executor.Pool) {
				k := KeysOn[int](t, p, 1, 3)
				var seen [5][]int // unguarded: each task of a key happens before the next
				var submitters sync.WaitGroup
				for key := range seen {
					submitters.Go(func() {
						for i := range 100 {
							note := func() { seen[key] = append(seen[key], i) }
							if i%2 == 0 {
								assert.NoError(t, k.For(key).Execute(note))
							} else {
								assert.NoError(t, k.For(key).ExecuteContext(t.Context(),
									func(context.Context) error { note(); return nil }, executor.Priority(i)))
							}
						}
					})
				}
				submitters.Wait()
				require.NoError(t, p.AwaitIdle(t.Context()))
				for _, got := range seen {
					require.Equal(t, slices.Collect(Below(100)), got)
				}
			})
		})
	}
}

func TestABulkheadTakesOnlyItsShareOfTheWorkers(t *testing.T) {
	OnTinyQueues(t, 4, func(t *testing.T, p *executor.Pool) {
		l, c, w := BulkheadOn(t, p, 3, executor.Unbounded), new(Crowd), NewStopwatch()
		for range 12 {
			require.NoError(t, l.ExecuteContext(t.Context(), c.Visit))
		}
		synctest.Wait()
		stats := p.Stats()
		require.Equal(t, []int{12, 3, 9}, []int{int(stats.Accepted), stats.Active, stats.Queued})
		require.NoError(t, ErrorNow(t, Granted(p.Submit(t.Context(), Noop))), "those in line hold no worker and no room")
		require.NoError(t, p.AwaitIdle(t.Context()))
		require.Equal(t, 3, c.Peak())
		require.Equal(t, 4*time.Second, w.Elapsed())
	})
}

func TestASlowKeyWithAFullLineDelaysNoOtherKey(t *testing.T) {
	OnTinyQueues(t, 2, func(t *testing.T, p *executor.Pool) {
		k := KeysOn[string](t, p, 1, 5)
		release := HoldWorkers(t, k.For("slow"), 1)
		for range 5 {
			require.NoError(t, k.For("slow").TryExecute(func() {}))
		}
		require.ErrorIs(t, k.For("slow").TryExecute(func() {}), executor.ErrFull)
		blocked := GoCall(func() error { return k.For("slow").Execute(func() {}) })
		for range 10 {
			require.NoError(t, ErrorNow(t, Granted(k.For("quick").Submit(t.Context(), Noop))))
		}
		require.Equal(t, 1, p.Stats().Blocked)
		release()
		require.NoError(t, <-blocked)
	})
}

func TestATaskWithAFreeSlotGoesThroughThePoolsAdmission(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 1, executor.WithQueueCap(0), executor.WithRejectPolicy(executor.Abort))
		l := BulkheadOn(t, p, 1, 5)
		HoldWorkers(t, p, 1)
		require.ErrorIs(t, l.ExecuteContext(t.Context(), Forbidden(t)), executor.ErrFull)
		discarded := Granted(l.Submit(t.Context(), Forbidden(t), executor.OnFull(executor.Discard)))
		RequireNeverRan(t, ErrorNow(t, discarded), executor.ErrDiscarded)

		var next *executor.Future[struct{}]
		onCaller := Granted(l.Submit(t.Context(), func(context.Context) (err error) {
			next, err = l.Submit(t.Context(), Noop) // it holds the slot, which neither task above kept
			return err
		}, executor.OnFull(executor.CallerRuns)))
		require.NoError(t, ErrorNow(t, onCaller))
		require.Equal(t, executor.TaskQueued, next.State())
	})
}

func TestATaskWhoseTurnHasComeIsNeverRefusedAndTakesNoRoom(t *testing.T) {
	for _, q := range TinyQueues {
		InBubble(t, q.Name, func(t *testing.T) {
			p := FixedPool(t, 1, executor.WithQueue(q.Make()), executor.WithRejectPolicy(executor.DiscardOldest), new(HandlerLog).Option())
			l := BulkheadOn(t, p, 1, 5)
			release := HoldWorkers(t, l, 1)
			for range 5 {
				Granted(l.Submit(t.Context(), Noop))
			}
			require.NoError(t, l.SetLimits(executor.Limits{Running: 6}))
			room := 0
			for p.TryExecute(func() {}) == nil {
				room++
			}
			require.Equal(t, p.Stats().QueueCap, room)
			for range 10 { // these may evict one another, but none of the five
				require.NoError(t, p.Execute(func() {}))
			}
			release()
			require.NoError(t, p.AwaitIdle(t.Context()))
			stats := RequireAllEnded(t, p)
			require.EqualValues(t, 1+5+room, stats.Succeeded)
			require.EqualValues(t, 10, stats.Discarded)
		})
	}
}

func TestPastWaitingThePolicyAppliesToThatLineAlone(t *testing.T) {
	for policy, want := range map[executor.RejectPolicy]struct {
		ran       []string
		err       error
		waits     bool
		discarded uint64
	}{
		executor.Block:         {ran: []string{"old", "young", "new"}, waits: true},
		executor.CallerRuns:    {ran: []string{"old", "young", "new"}, waits: true},
		executor.Abort:         {ran: []string{"old", "young"}, err: executor.ErrFull},
		executor.Discard:       {ran: []string{"old", "young"}, discarded: 1},
		executor.DiscardOldest: {ran: []string{"young", "new"}, discarded: 1},
	} {
		InBubble(t, policy.String(), func(t *testing.T) {
			p := FixedPool(t, 1, executor.WithRejectPolicy(policy))
			k := KeysOn[int](t, p, 1, 2)
			release := HoldWorkers(t, k.For(0), 1)
			bystander := Granted(k.For(1).Submit(t.Context(), Noop))
			var ran Recorder[string]
			Granted(k.For(0).Submit(t.Context(), Adding(&ran, "old")))
			Granted(k.For(0).Submit(t.Context(), Adding(&ran, "young")))
			result := GoCall(func() error { return Refusal(k.For(0).Submit(t.Context(), Adding(&ran, "new"))) })
			require.Equal(t, want.waits, len(result) == 0)
			require.Empty(t, ran.All())
			release()
			require.ErrorIs(t, <-result, want.err)
			require.NoError(t, p.AwaitIdle(t.Context()))
			require.Equal(t, want.ran, ran.All())
			require.Equal(t, want.discarded, p.Stats().Discarded)
			require.NoError(t, ErrorNow(t, bystander))
		})
	}
}

func TestWithNoLineDiscardOldestDropsTheNewTask(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := BulkheadOn(t, FixedPool(t, 2, executor.WithRejectPolicy(executor.DiscardOldest)), 1, 0)
		HoldWorkers(t, l, 1)
		require.ErrorIs(t, l.TryExecute(func() {}), executor.ErrFull)
		RequireNeverRan(t, ErrorNow(t, Granted(l.Submit(t.Context(), Forbidden(t)))), executor.ErrDiscarded)
	})
}

func TestSubmittersThatWaitForAKeyAreServedInOrder(t *testing.T) {
	for _, full := range []string{"line", "pool"} {
		InBubble(t, "the "+full+" is full", func(t *testing.T) {
			p := FixedPool(t, 1, executor.WithQueueCap(0))
			l := BulkheadOn(t, p, 1, 0)
			release := HoldWorkers(t, map[string]executor.Executor{"line": l, "pool": p}[full], 1)
			var order Recorder[int]
			for i := range 5 {
				GoCall(func() error { return l.ExecuteContext(t.Context(), Adding(&order, i)) })
			}
			require.Equal(t, 5, p.Stats().Blocked)
			release()
			synctest.Wait()
			require.Equal(t, []int{0, 1, 2, 3, 4}, order.All())
		})
	}
}

func TestATaskThatLeavesALineEarlyFreesItsPlaceWithoutAWorker(t *testing.T) {
	for _, where := range []string{"in line", "in the queue with the slot"} {
		for how, reason := range map[string]error{"Cancel": context.Canceled, "context": context.DeadlineExceeded, "MaxWait": executor.ErrFull} {
			InBubble(t, where+", by "+how, func(t *testing.T) {
				p := FixedPool(t, 1)
				l := BulkheadOn(t, p, 1, 1)
				release := HoldWorkers(t, p, 1)
				var order Recorder[int]
				ctx, opts := t.Context(), []executor.TaskOption(nil)
				switch how {
				case "context":
					var cancel context.CancelFunc
					ctx, cancel = context.WithTimeout(ctx, time.Second)
					defer cancel()
				case "MaxWait":
					opts = append(opts, executor.MaxWait(time.Second))
				}
				if where == "in line" {
					Granted(l.Submit(t.Context(), Adding(&order, 1)))
				}
				leaver := Granted(l.Submit(ctx, Forbidden(t), opts...))
				if where != "in line" {
					Granted(l.Submit(t.Context(), Adding(&order, 1)))
				}
				blocked := GoCall(func() error { return l.ExecuteContext(t.Context(), Adding(&order, 2)) })
				require.Empty(t, blocked)
				Elapse(time.Second)
				require.Equal(t, how == "Cancel", leaver.Cancel())
				RequireNeverRan(t, ErrorNow(t, leaver), reason)
				require.NoError(t, <-blocked)
				release()
				synctest.Wait()
				require.Equal(t, []int{1, 2}, order.All())
			})
		}
	}
}

func TestASlotPassesOnHoweverItsTaskEndsAndOnlyAfterOnDone(t *testing.T) {
	OnTinyQueues(t, 2, func(t *testing.T, p *executor.Pool) {
		l := BulkheadOn(t, p, 1, executor.Unbounded)
		var events Recorder[int]
		for i, end := range []func(){func() { panic("lost") }, runtime.Goexit, func() {}} {
			Granted(l.Submit(t.Context(), func(context.Context) error { events.Add(i); end(); return ErrFirst },
				executor.OnDone(func(error) { time.Sleep(time.Second); events.Add(i) })))
		}
		require.NoError(t, p.AwaitIdle(t.Context()))
		require.Equal(t, []int{0, 0, 1, 1, 2, 2}, events.All())
	}, new(HandlerLog).Option())
}

func TestShutdownDrainsTheLinesAndRefusesThoseWhoWaitForAPlace(t *testing.T) {
	OnTinyQueues(t, 2, func(t *testing.T, p *executor.Pool) {
		l := BulkheadOn(t, p, 1, 4)
		for range 5 {
			Granted(l.Submit(t.Context(), Taking(time.Second)))
		}
		blocked := GoCall(func() error { return l.ExecuteContext(t.Context(), Forbidden(t)) })
		p.Shutdown()
		require.ErrorIs(t, <-blocked, executor.ErrShutdown)
		require.ErrorIs(t, l.Execute(func() {}), executor.ErrShutdown)
		require.NoError(t, p.Close())
		require.EqualValues(t, 5, RequireAllEnded(t, p).Succeeded)
	})
}

func TestALineBehindATaskOnACallerIsDrainedAfterTheLastWorkerHasLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 1, executor.WithQueueCap(0), executor.WithRejectPolicy(executor.CallerRuns))
		l := BulkheadOn(t, p, 1, 1)
		release := HoldWorkers(t, p, 1)
		GoCall(func() error { return l.ExecuteContext(t.Context(), Taking(time.Second)) })
		behind := Granted(l.Submit(t.Context(), Noop))
		p.Shutdown()
		release()
		require.NoError(t, p.Close())
		require.NoError(t, ErrorNow(t, behind))
	})
}

func TestShutdownNowHandsBackTheQueueAndThenEachLineInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 1)
		k := KeysOn[byte](t, p, 1, executor.Unbounded)
		HoldWorkers(t, k.For('a'), 1)
		var order Recorder[string]
		for _, name := range []string{"a1", "b1", "b2", "a2", "b3"} {
			require.NoError(t, k.For(name[0]).Execute(func() { order.Add(name) }))
		}
		last := Granted(k.For('b').Submit(t.Context(), Adding(&order, "b4")))
		for _, task := range p.ShutdownNow() {
			require.NoError(t, task.Run(t.Context()))
		}
		require.Equal(t, []string{"b1", "a1", "a2", "b2", "b3", "b4"}, order.All())
		RequireNeverRan(t, ErrorNow(t, last), executor.ErrShutdown)
		require.EqualValues(t, 6, p.Stats().Canceled)
	})
}

func TestSetLimitsActsAtOnceOnEveryKeyAndShrinkingDropsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 8)
		k := KeysOn[int](t, p, 1, 4)
		figures := func() []int {
			synctest.Wait()
			s := p.Stats()
			return []int{s.Active, s.Queued, s.Blocked}
		}
		for i := range 14 {
			GoCall(func() error { return k.For(i%2).ExecuteContext(t.Context(), Taking(time.Second)) })
		}
		require.Equal(t, []int{2, 8, 4}, figures())
		require.NoError(t, k.SetLimits(executor.Limits{Running: 1, Waiting: 5}))
		require.Equal(t, []int{2, 10, 2}, figures())
		require.NoError(t, k.SetLimits(executor.Limits{Running: 3, Waiting: 5}))
		require.Equal(t, []int{6, 8, 0}, figures())
		require.NoError(t, k.SetLimits(executor.Limits{Running: 1}))
		require.Equal(t, []int{6, 8, 0}, figures())
		Elapse(time.Second)
		require.Equal(t, []int{2, 6, 0}, figures())
		require.NoError(t, p.AwaitIdle(t.Context()))
		require.EqualValues(t, 14, p.Stats().Succeeded)
	})
}

func TestBadLimitsAndKeysAreRefused(t *testing.T) {
	p, one := FixedPool(t, 1), executor.Limits{Running: 1}
	k := KeysOn[any](t, p, 1, 0)
	g := executor.NewGroup(t.Context(), k.For(math.NaN()))
	for i, c := range []struct {
		names string
		err   error
	}{
		{"Running is 0", Refusal(executor.NewLimited(p, executor.Limits{}))},
		{"Waiting is -1", Refusal(executor.NewKeyed[int](p, executor.Limits{Running: 1, Waiting: -1}))},
		{"Running is -2", k.SetLimits(executor.Limits{Running: -2})},
		{"executor is nil", Refusal(executor.NewLimited(nil, one))},
		{"zero value", new(executor.Limited).Execute(func() {})},
		{"function is nil", k.For(1).Execute(nil)},
		{"key [1]", k.For([]int{1}).Execute(func() {})},
		{"key NaN", g.Go(t.Context(), Forbidden(t))},
		{"key NaN", g.Wait()},
	} {
		assert.ErrorIs(t, c.err, executor.ErrInvalid, "case %d", i)
		assert.ErrorContains(t, c.err, c.names, "case %d", i)
	}
	require.Zero(t, p.Stats().Accepted+p.Stats().Rejected)
	require.NoError(t, k.For(nil).Execute(func() {}), "the limits are as they were")
}

func TestAKeyWithNoTasksCostsNoMemory(t *testing.T) {
	const n = 30_000
	p := FixedPool(t, 2, executor.WithQueueCap(executor.Unbounded))
	k := KeysOn[int](t, p, 1, 1)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	before := HeapInUse()
	p.Pause() // so that all the keys are in use at once
	for key := range n {
		require.NoError(t, k.For(key).Execute(func() {}))
		Granted(k.For(key).Submit(t.Context(), Noop)).Cancel()
		require.Error(t, k.For(n+key).ExecuteContext(ended, Noop))
	}
	p.Resume()
	require.NoError(t, p.AwaitIdle(t.Context()))
	require.Less(t, HeapInUse()-before, int64(4*n), "under a pointer for each key")
	runtime.KeepAlive(k)
}

func TestAStormOnKeysKeepsTheirOrderAndGivesEachTaskOneOutcome(t *testing.T) {
	seed := seeded.Seed(t)
	for round := range uint64(40) {
		rng := rand.New(rand.NewPCG(seed, round))
		synctest.Test(t, func(t *testing.T) {
			p := FixedPool(t, 1+rng.IntN(3), executor.WithQueue(TinyQueues[rng.IntN(len(TinyQueues))].Make()))
			k := KeysOn[int](t, p, 1, rng.IntN(3))
			var accepted, done atomic.Uint64
			var latest [3][4]int // by key and submitter; unguarded, as a key's tasks never overlap
			var submitters sync.WaitGroup
			for submitter := range 4 {
				rng := rand.New(rand.NewPCG(rng.Uint64(), 0))
				submitters.Go(func() {
					for i := 1; i <= 40; i++ {
						key, length := rng.IntN(3), time.Duration(rng.IntN(3))
						f, err := k.For(key).Submit(t.Context(), func(context.Context) error {
							assert.Less(t, latest[key][submitter], i)
							time.Sleep(length)
							latest[key][submitter] = i
							return nil
						}, executor.OnFull(executor.RejectPolicy(rng.IntN(5))), executor.MaxWait(time.Duration(1+rng.IntN(20))),
							executor.OnDone(func(error) { done.Add(1) }))
						if err == nil {
							accepted.Add(1)
						}
						switch op := rng.IntN(400); {
						case op == 0:
							p.ShutdownNow()
						case op < 20:
							assert.NoError(t, k.SetLimits(executor.Limits{Running: 1, Waiting: op % 4}))
						case op < 80 && err == nil:
							f.Cancel()
						}
					}
				})
			}
			submitters.Wait()
			require.NoError(t, p.Close())
			require.Equal(t, accepted.Load(), done.Load())
			require.Equal(t, accepted.Load(), RequireAllEnded(t, p).Accepted)
		})
	}
}
