package adaptive_test

import (
	"context"
	"errors"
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
)

const latency = 20 * time.Millisecond

var errDown = errors.New("down")

// database serves so many calls at once, and the rest in turn.
type database struct {
	slots   chan struct{}
	latency atomic.Int64
}

func newDatabase(capacity int) *database {
	d := &database{slots: make(chan struct{}, capacity)}
	d.latency.Store(int64(latency))
	return d
}

func (d *database) call(context.Context) error {
	d.slots <- struct{}{}
	time.Sleep(time.Duration(d.latency.Load()))
	<-d.slots
	return nil
}

// occupy takes n of the slots away.
func (d *database) occupy(n int) (release func()) {
	for range n {
		d.slots <- struct{}{}
	}
	return func() {
		for range n {
			<-d.slots
		}
	}
}

var ignoreErrors = executor.WithErrorHandler(func(executor.Task, error) {})

func adaptivePool(t *testing.T, most int, opts ...executor.Option) *executor.Pool {
	t.Helper()
	p, err := executor.NewAdaptive(most, append(opts, ignoreErrors)...)
	require.NoError(t, err)
	CloseAtCleanup(t, p)
	return p
}

// flood keeps e's queue full of fn until the pool is shut down.
func flood(e executor.Executor, fn func(context.Context) error) {
	go func() {
		for e.ExecuteContext(context.Background(), fn, executor.OnFull(executor.Block)) == nil {
		}
	}()
}

// sizes returns p's size at 100 moments during d, in ascending order.
func sizes(p *executor.Pool, d time.Duration) (seen []int) {
	for range 100 {
		time.Sleep(d / 100)
		seen = append(seen, p.Stats().Max)
	}
	slices.Sort(seen)
	return seen
}

// assertSettlesAt gives p 3 seconds, and checks that it is then mostly a little
// above capacity. Tasks that end at the same instant do so in any order, and some
// orders make the size overshoot for a while, so one that is too high gets longer.
func assertSettlesAt(t *testing.T, p *executor.Pool, capacity int) {
	t.Helper()
	time.Sleep(3 * time.Second)
	median := sizes(p, 2*time.Second)[50]
	for tries := 0; median > capacity*3/2 && tries < 15; tries++ {
		median = sizes(p, 2*time.Second)[50]
	}
	assert.GreaterOrEqual(t, median, capacity)
	assert.LessOrEqual(t, median, capacity*3/2)
}

func TestThePoolFindsTheLeastSizeThatGetsAllTheThroughput(t *testing.T) {
	for name, capacity := range map[string]int{"below its first size": 6, "above it": 70} {
		InBubble(t, name, func(t *testing.T) {
			p := adaptivePool(t, 1000)
			flood(p, newDatabase(capacity).call)
			assertSettlesAt(t, p, capacity)
			assert.Greater(t, float64(p.Stats().Succeeded), 0.9*float64(capacity)*float64(5*time.Second/latency))
		})
	}
}

func TestThePoolGoesOnGrowingWhileADownstreamThatSlowsGraduallyGivesMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// A call waits for 20 ms, and for a millisecond more for each one in progress, up to a limit.
		const limit = 80
		p, slots := adaptivePool(t, 1000), make(chan struct{}, limit)
		flood(p, func(context.Context) error {
			slots <- struct{}{}
			time.Sleep(latency + time.Duration(len(slots))*time.Millisecond)
			<-slots
			return nil
		})
		time.Sleep(10 * time.Second)
		before := p.Stats().Succeeded
		assert.Less(t, sizes(p, 10*time.Second)[50], 2*limit)
		most := limit * 10 / (latency + limit*time.Millisecond).Seconds()
		assert.Greater(t, float64(p.Stats().Succeeded-before), 0.9*most)
	})
}

func TestTheSizeFollowsTheCapacityDownAndUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, db := adaptivePool(t, 1000), newDatabase(40)
		flood(p, db.call)
		assertSettlesAt(t, p, 40)
		release := db.occupy(30)
		assertSettlesAt(t, p, 10)
		release()
		assertSettlesAt(t, p, 40)
	})
}

func TestTasksThatAreSlowerAtAnySizeDoNotShrinkThePool(t *testing.T) {
	for name, slower := range map[string]time.Duration{"a little": latency * 4 / 3, "much": 5 * latency} {
		InBubble(t, name, func(t *testing.T) {
			p, db := adaptivePool(t, 1000), newDatabase(30)
			flood(p, db.call)
			time.Sleep(2 * time.Second)
			db.latency.Store(int64(slower))
			assertSettlesAt(t, p, 30)
		})
	}
}

func TestTheSizeStaysWithinItsBounds(t *testing.T) {
	for name, c := range map[string]struct{ capacity, least, most, reached int }{
		"at the top":    {100, 1, 30, 30},
		"at the bottom": {2, 25, 100, 25},
		"one size":      {10, 3, 3, 3},
	} {
		InBubble(t, name, func(t *testing.T) {
			p := FixedPool(t, 1, executor.WithAdaptiveSize(c.least, c.most), ignoreErrors)
			flood(p, newDatabase(c.capacity).call)
			seen := sizes(p, 5*time.Second)
			assert.Contains(t, seen, c.reached)
			assert.GreaterOrEqual(t, seen[0], c.least)
			assert.LessOrEqual(t, p.Stats().Largest, c.most)
		})
	}
}

func TestStatsGivesThePresentSizeAsBothCoreAndMax(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := adaptivePool(t, 1000)
		assert.Equal(t, executor.Stats{Core: 20, Max: 20, QueueCap: 1024}, p.Stats())
		flood(p, newDatabase(50).call)
		time.Sleep(time.Second)
		stats := p.Stats()
		assert.Greater(t, stats.Max, 20)
		assert.Equal(t, stats.Max, stats.Core)
	})
}

func TestThePoolHoldsItsSizeWhileItIsNotTheBottleneck(t *testing.T) {
	const clients = 12
	var calls atomic.Int64
	for name, task := range map[string]func(*database) func(context.Context) error{
		"the downstream is": func(db *database) func(context.Context) error { return db.call },
		"tasks get slower": func(*database) func(context.Context) error {
			start := time.Now()
			return func(ctx context.Context) error { return Taking(latency + time.Since(start)/20)(ctx) }
		},
		"a third fail": func(db *database) func(context.Context) error {
			return func(ctx context.Context) error {
				if _ = db.call(ctx); calls.Add(1)%3 == 0 {
					return errDown
				}
				return nil
			}
		},
	} {
		InBubble(t, name, func(t *testing.T) {
			p, fn := adaptivePool(t, 1000), task(newDatabase(3))
			for range clients {
				go func() {
					for !errors.Is(SubmitAndWait(context.Background(), p, fn), executor.ErrShutdown) {
					}
				}()
			}
			assert.Equal(t, []int{20}, slices.Compact(sizes(p, 10*time.Second)))
		})
	}
}

func TestKeysThatLimitTheConcurrencyLeaveTheSizeAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := adaptivePool(t, 1000)
		keys := KeysOn[int](t, p, 1, 10)
		for key := range 8 {
			flood(keys.For(key), Taking(latency))
		}
		assert.Equal(t, []int{20}, slices.Compact(sizes(p, 5*time.Second)))
	})
}

func TestManyKeysAreServedInOrderAtTheRightSize(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, db := adaptivePool(t, 1000), newDatabase(40)
		keys := KeysOn[int](t, p, 1, 2)
		for key := range 200 {
			go func() {
				next := 0
				for i := 0; keys.For(key).ExecuteContext(context.Background(), func(ctx context.Context) error {
					assert.Equal(t, next, i)
					next++
					return db.call(ctx)
				}, executor.OnFull(executor.Block)) == nil; i++ {
				}
			}()
		}
		assertSettlesAt(t, p, 40)
	})
}

func TestAShareOfErrorsThatDoesNotDependOnLoadDoesNotShrinkThePool(t *testing.T) {
	for name, c := range map[string]struct {
		inTen int64
		from  time.Duration
		quick bool
	}{
		"some":            {3, 0, false},
		"most":            {8, 0, false},
		"at once":         {5, 0, true},
		"from later":      {5, time.Second, false},
		"at once, later ": {5, time.Second, true},
	} {
		InBubble(t, name, func(t *testing.T) {
			p, db, start := adaptivePool(t, 1000), newDatabase(40), time.Now()
			var calls atomic.Int64
			flood(p, func(ctx context.Context) error {
				fails := calls.Add(1)%10 < c.inTen && time.Since(start) >= c.from
				if !fails || !c.quick {
					_ = db.call(ctx)
				}
				if fails {
					return errDown
				}
				return nil
			})
			assertSettlesAt(t, p, 40)
		})
	}
}

func TestThePoolStaysBelowADownstreamThatRefusesItsExcess(t *testing.T) {
	for name, limit := range map[string]int64{"below its first size": 10, "above it": 50} {
		InBubble(t, name, func(t *testing.T) {
			p := adaptivePool(t, 1000)
			var inside atomic.Int64
			flood(p, func(context.Context) error {
				if inside.Add(1) > limit {
					inside.Add(-1)
					time.Sleep(latency / 20)
					return errDown
				}
				time.Sleep(latency)
				inside.Add(-1)
				return nil
			})
			time.Sleep(2 * time.Second)
			before := p.Stats()
			time.Sleep(4 * time.Second)
			succeeded, failed := p.Stats().Succeeded-before.Succeeded, p.Stats().Failed-before.Failed
			assert.Greater(t, float64(succeeded), 0.85*float64(limit)*float64(4*time.Second/latency))
			assert.Less(t, failed, succeeded/10)
		})
	}
}

func TestThePoolShrinksWhileEveryTaskTimesOutAndThenRecovers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, db := adaptivePool(t, 1000), newDatabase(40)
		var hangs atomic.Bool
		flood(p, func(ctx context.Context) error {
			if hangs.Load() {
				time.Sleep(10 * latency)
				return errDown
			}
			return db.call(ctx)
		})
		time.Sleep(2 * time.Second)
		hangs.Store(true)
		time.Sleep(5 * time.Second)
		assert.Less(t, p.Stats().Max, 5)
		hangs.Store(false)
		assertSettlesAt(t, p, 40)
	})
}

func TestTasksThatNeverEndAreNotLeftWithEveryWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := adaptivePool(t, 1000)
		HoldWorkers(t, p, 15)
		flood(p, newDatabase(2).call)
		assert.Greater(t, sizes(p, 30*time.Second)[0], 15)
		assert.Greater(t, float64(p.Stats().Succeeded), 0.8*2*float64(30*time.Second/latency))
	})
}

func TestANestedWaitDoesNotReadAsASlowDownstream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// The one slot makes a parent's wait grow with the size, though no task is ever slower.
		p := adaptivePool(t, 60)
		line := BulkheadOn(t, p, 1, executor.Unbounded)
		flood(p, func(ctx context.Context) error {
			time.Sleep(latency)
			return SubmitAndWait(ctx, line, Taking(latency/4), executor.OnFull(executor.Block))
		})
		time.Sleep(5 * time.Second)
		assert.Equal(t, 60, sizes(p, 5*time.Second)[50])
	})
}

func TestTasksThatRunOnALentWorkerShowThatTheDownstreamIsCrowded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, db := adaptivePool(t, 1000), newDatabase(30)
		flood(p, func(ctx context.Context) error {
			return SubmitAndWait(ctx, p, db.call, executor.OnFull(executor.Block))
		})
		assertSettlesAt(t, p, 30)
	})
}

func TestTasksThatAreDroppedAsTheyAreAboutToStartDoNotStopTheSizing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, db := adaptivePool(t, 1000), newDatabase(40)
		ctx := &silentContext{Context: NeverEnding()}
		p.Pause()
		for range 100 {
			require.NoError(t, p.ExecuteContext(ctx, Forbidden(t)))
		}
		Elapse(time.Second)
		ctx.ended.Store(true)
		p.Resume()
		Elapse(latency)
		require.EqualValues(t, 100, p.Stats().Canceled)
		flood(p, db.call)
		assertSettlesAt(t, p, 40)
	})
}

// silentContext ends without closing its channel, so only the worker that takes its task finds out.
type silentContext struct {
	context.Context
	ended atomic.Bool
}

func (c *silentContext) Err() error {
	if c.ended.Load() {
		return context.Canceled
	}
	return nil
}

func TestAdaptiveSizeIsLiveAndALaterSizeTurnsItOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 2, ignoreErrors)
		flood(p, newDatabase(30).call)
		for range 2 {
			time.Sleep(latency / 2) // so that tasks are running
			require.NoError(t, p.Reconfigure(executor.WithAdaptiveSize(1, 1000)))
			assertSettlesAt(t, p, 30)

			require.NoError(t, p.Reconfigure(executor.WithAdaptiveSize(1, 10)))
			assert.Equal(t, 10, sizes(p, time.Second)[99])
			require.NoError(t, p.Reconfigure(executor.WithAdaptiveSize(1, 1000), executor.WithQueueCap(100)))
			require.NoError(t, p.Reconfigure(executor.WithQueueCap(200)))
			assertSettlesAt(t, p, 30)

			require.NoError(t, p.Resize(3, 3))
			assert.Equal(t, []int{3}, slices.Compact(sizes(p, time.Second)))
		}
	})
}

func TestTheLaterOfTwoSizeOptionsWins(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := adaptivePool(t, 1000, executor.WithWorkers(3, 3))
		flood(p, Taking(latency))
		assert.Equal(t, []int{3}, slices.Compact(sizes(p, time.Second)))
	})
}

func TestPlainFunctionsOnAFIFOQueueAreSizedToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, db := BuildPool(t, executor.New, executor.WithAdaptiveSize(1, 1000), ignoreErrors), newDatabase(40)
		go func() {
			for p.Execute(func() { _ = db.call(context.Background()) }) == nil {
			}
		}()
		assertSettlesAt(t, p, 40)
	})
}

func TestAnAdaptivePoolKeepsItsSizeAndNoGoroutineWhileIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// The pool is never closed, so the bubble fails if it leaves a goroutine.
		p, err := executor.NewAdaptive(1000, executor.WithCoreTimeout(true))
		require.NoError(t, err)
		var done sync.WaitGroup
		for range 500 {
			done.Add(1)
			require.NoError(t, p.Execute(func() { time.Sleep(latency); done.Done() }))
		}
		done.Wait()
		size := p.Stats().Max
		Elapse(time.Hour)
		assert.Zero(t, p.Stats().Workers)
		assert.Equal(t, size, p.Stats().Max)
	})
}

func TestBadBoundsAndPoolsThatCannotAdaptAreRefused(t *testing.T) {
	adaptive := executor.WithAdaptiveSize
	single := BuildPool(t, executor.NewSingle)
	for text, err := range map[string]error{
		"max workers is 0":         Refusal(executor.NewAdaptive(0)),
		"max workers is 536870912": Refusal(executor.NewAdaptive(executor.MaxWorkers + 1)),
		"min workers is 0":         Refusal(executor.New(adaptive(0, 4))),
		"min workers is 5":         Refusal(executor.New(adaptive(5, 4))),
		"option 0 is nil":          Refusal(executor.NewAdaptive(4, nil)),
		"NewSingle":                Refusal(executor.NewSingle(adaptive(1, 1))),
		"use NewAdaptive":          single.Reconfigure(adaptive(1, 4)),
		"ScheduledPool":            Refusal(executor.NewScheduled(1, adaptive(1, 4))),
		"order of NewSingle":       Refusal(executor.NewSingle(executor.WithQueue(executor.NewSheddingQueue(4)))),
		"capacity is -1":           Refusal(executor.New(executor.WithQueue(executor.NewSheddingQueue(-1)))),
	} {
		assert.ErrorIs(t, err, executor.ErrInvalid, text)
		assert.ErrorContains(t, err, text)
	}
}
