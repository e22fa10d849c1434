package pool_test

import (
	"context"
	"io"
	"math"
	"runtime/pprof"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	. "github.com/executor/executor/internal/pooltest"
)

// workersAfter lets d pass in the bubble, and returns the pool's size then.
func workersAfter(p *executor.Pool, d time.Duration) int {
	time.Sleep(d)
	synctest.Wait()
	return p.Stats().Workers
}

// elasticPool returns a pool with no queue, whose max workers have just gone idle.
func elasticPool(t *testing.T, core, max int, opts ...executor.Option) *executor.Pool {
	t.Helper()
	p := BuildPool(t, executor.NewCached, append(opts, executor.WithWorkers(core, max))...)
	HoldWorkers(t, p, max)()
	synctest.Wait()
	return p
}

func TestWorkersAboveCoreRetireAfterTheKeepAliveAndNeverBelowCore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := elasticPool(t, 2, 6)
		assert.Equal(t, 6, workersAfter(p, time.Minute-1))
		assert.Equal(t, 2, workersAfter(p, 1))
		assert.Equal(t, 2, workersAfter(p, 24*time.Hour))
		assert.Equal(t, 6, p.Stats().Largest)
	})
}

func TestTheKeepAliveMayBeZeroOrTheLargestDuration(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		assert.Equal(t, 1, workersAfter(elasticPool(t, 1, 3, executor.WithKeepAlive(0)), 0))
		assert.Equal(t, 3, workersAfter(elasticPool(t, 1, 3, executor.WithKeepAlive(math.MaxInt64)), 24*time.Hour))
	})
}

func TestCoreTimeoutRetiresCoreWorkersAndThePoolStillServes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := elasticPool(t, 2, 2, executor.WithCoreTimeout(true), executor.WithKeepAlive(time.Second))
		assert.Equal(t, 2, workersAfter(p, time.Second-1))
		assert.Zero(t, workersAfter(p, 1))
		assert.NoError(t, AwaitErr(Accepted(t, p, Noop)))
	})
}

func TestWorkersThatWentIdleWithinCoreRetireOnceOthersMakeThemSurplus(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for range 20 {
			p := BuildPool(t, executor.NewCached, executor.WithWorkers(2, 4))
			p.Prestart()
			synctest.Wait()
			// Two tasks take the idle workers' places, and are as a rule gone before both have woken.
			first, second := Accepted(t, p, CauseOfEnd), Accepted(t, p, CauseOfEnd)
			Accepted(t, p, CauseOfEnd)
			Accepted(t, p, CauseOfEnd)
			first.Cancel()
			second.Cancel()
			require.Equal(t, 2, workersAfter(p, time.Minute))
		}
	})
}

func TestATrickleLetsTheSurplusRetire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := elasticPool(t, 0, 8)
		for range 10 {
			require.NoError(t, p.Execute(func() {}))
			time.Sleep(7 * time.Second)
		}
		assert.Equal(t, 1, workersAfter(p, 0))
	})
}

func TestATaskThatArrivesAsTheLastWorkerRetiresRuns(t *testing.T) {
	ForEachQueue(t, 4, func(t *testing.T, queue executor.Option) {
		p := BuildPool(t, executor.New, executor.WithWorkers(0, 1), executor.WithKeepAlive(time.Microsecond), queue)
		ran := make(chan struct{})
		for range 500 {
			require.NoError(t, p.Execute(func() { ran <- struct{}{} }))
			<-ran
			time.Sleep(time.Microsecond) // ends at the same instant as the keep-alive
		}
	})
}

func TestPrestartStartsTheMissingCoreWorkers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := BuildPool(t, executor.New, executor.WithWorkers(4, 8))
		HoldWorkers(t, p, 1)
		assert.Equal(t, 3, p.Prestart())
		assert.Zero(t, p.Prestart())
		assert.Equal(t, 4, p.Stats().Workers)
		p.Shutdown()
		synctest.Wait()
		assert.Zero(t, p.Prestart(), "after shutdown")
	})
}

func TestRaisingMaxStartsBlockedSubmittersAtOnce(t *testing.T) {
	ForEachQueue(t, 1, func(t *testing.T, queue executor.Option) {
		p := FixedPool(t, 1, queue)
		HoldWorkers(t, p, 1)
		Accepted(t, p, CauseOfEnd)
		for range 3 {
			GoCall(func() error { _, err := p.Submit(t.Context(), CauseOfEnd); return err })
		}
		require.NoError(t, p.Resize(1, 3))
		synctest.Wait()
		s := p.Stats()
		assert.Equal(t, [3]int{3, 1, 1}, [3]int{s.Active, s.Queued, s.Blocked})
	})
}

func TestRaisingCoreStartsWorkersForQueuedTasksOnly(t *testing.T) {
	ForEachQueue(t, 8, func(t *testing.T, queue executor.Option) {
		p := FixedPool(t, 1, queue)
		for range 4 {
			Accepted(t, p, CauseOfEnd)
		}
		require.NoError(t, p.Resize(1, 10))
		assert.Equal(t, 1, workersAfter(p, 0), "the queue is not full, so max alone changes nothing")
		require.NoError(t, p.Resize(2, 10))
		assert.Equal(t, 2, workersAfter(p, 0))
		require.NoError(t, p.Resize(10, 10))
		assert.Equal(t, 4, workersAfter(p, 0))
		assert.Equal(t, 4, p.Stats().Active)
	})
}

func TestRaisingMaxUnderGrowFirstStartsQueuedTasks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 1, executor.WithGrowFirst())
		for range 4 {
			Accepted(t, p, CauseOfEnd)
		}
		require.NoError(t, p.Resize(1, 3))
		synctest.Wait()
		assert.Equal(t, 3, p.Stats().Active)
	})
}

func TestATaskSubmittedAsCoreRisesGetsAWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for range 300 {
			p := FixedPool(t, 1)
			release := HoldWorkers(t, p, 1)
			ran := make(chan struct{})
			go func() { assert.NoError(t, p.Execute(func() { close(ran) })) }()
			go func() { assert.NoError(t, p.Resize(2, 2)) }()
			<-ran
			release()
			require.NoError(t, p.Close())
		}
	})
}

func TestLoweringMaxRetiresTheSurplusAsEachFinishes(t *testing.T) {
	ForEachQueue(t, 8, func(t *testing.T, queue executor.Option) {
		p := FixedPool(t, 3, queue)
		releases := []func(){HoldWorkers(t, p, 1), HoldWorkers(t, p, 1), HoldWorkers(t, p, 1)}
		f := Accepted(t, p, Noop)
		require.NoError(t, p.Resize(1, 1))
		for i, release := range releases {
			assert.Equal(t, 3-i, workersAfter(p, 0))
			assert.Equal(t, executor.TaskQueued, f.State())
			release()
		}
		assert.NoError(t, AwaitErr(f))
		assert.Equal(t, 1, workersAfter(p, 0))
	})
}

func TestAChangeOfSizeOrKeepAliveReachesIdleWorkers(t *testing.T) {
	for name, c := range map[string]struct {
		change        executor.Option
		wait          time.Duration
		before, after int
	}{
		"lower max":          {executor.WithWorkers(1, 1), 1, 1, 1},
		"lower core":         {executor.WithWorkers(1, 4), time.Minute, 4, 1},
		"higher core":        {executor.WithWorkers(3, 4), time.Minute, 4, 3},
		"shorter keep-alive": {executor.WithKeepAlive(time.Second), time.Second, 4, 2},
		"longer keep-alive":  {executor.WithKeepAlive(time.Hour), time.Hour, 4, 2},
		"core timeout":       {executor.WithCoreTimeout(true), time.Minute, 4, 0},
	} {
		InBubble(t, name, func(t *testing.T) {
			p := elasticPool(t, 2, 4)
			require.NoError(t, p.Reconfigure(c.change))
			assert.Equal(t, c.before, workersAfter(p, c.wait-1))
			assert.Equal(t, c.after, workersAfter(p, 1))
		})
	}
}

// ownLabels returns the calling goroutine's pprof labels, as the goroutine profile prints them.
func ownLabels(t *testing.T) string {
	var profile strings.Builder
	assert.NoError(t, pprof.Lookup("goroutine").WriteTo(&profile, 1))
	for record := range strings.SplitSeq(profile.String(), "\n\n") {
		if strings.Contains(record, ".ownLabels+") {
			_, labels, _ := strings.Cut(record, "# labels: ")
			labels, _, _ = strings.Cut(labels, "\n")
			return labels
		}
	}
	return "not in the profile"
}

func TestWorkersWearThePoolsLabelAndNoOther(t *testing.T) {
	for name, want := range map[string]string{"": "", "a \"b\"\n": `{"executor.pool":"a \"b\"\n"}`} {
		InBubble(t, "named "+name, func(t *testing.T) {
			p := FixedPool(t, 1, executor.WithName(name))
			assert.Equal(t, name, p.Name())
			check := func(after string) {
				synctest.Wait()
				require.NoError(t, p.Execute(func() { assert.Equal(t, want, ownLabels(t), "after %s", after) }))
				synctest.Wait()
			}
			pprof.Do(t.Context(), pprof.Labels("request", "1"), func(ctx context.Context) {
				require.Equal(t, `{"request":"1"}`, ownLabels(t))
				check("a labelled submitter started it")
				relabel := func(context.Context) error { pprof.SetGoroutineLabels(ctx); return nil }
				Accepted(t, p, relabel)
				check("a task of Submit set labels")
				require.NoError(t, p.Execute(func() { _ = relabel(ctx) }))
				check("a task of Execute set labels")
			})
		})
	}
}

func TestFunctionsThatFollowEachOtherOnAWorkerAreEachCountedByTheirOwnOutcome(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 1, executor.WithErrorHandler(func(executor.Task, error) {}))
		release := HoldWorkers(t, p, 1)
		before := p.Stats().Succeeded + 1 // with the task that holds the worker
		for _, err := range []error{nil, io.EOF, nil, io.EOF, io.EOF, nil} {
			require.NoError(t, p.ExecuteContext(context.Background(), func(context.Context) error { return err }))
		}
		release()
		synctest.Wait()
		assert.EqualValues(t, 3, p.Stats().Failed)
		assert.Equal(t, before+3, p.Stats().Succeeded)
	})
}
