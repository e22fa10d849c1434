package storm_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"runtime/pprof"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/executor/executor"
	. "github.com/executor/executor/internal/pooltest"
	"github.com/executor/executor/internal/seeded"
)

var (
	stormTasks = flag.Int64("storm.tasks", 0, "soak: keep the storm going until this many tasks have run")
	stormTime  = flag.Duration("storm.time", 2*time.Second, "soak: keep the storm going for at least this long")
)

// stormPatience is how long a round may take before it counts as hung. Most take milliseconds.
const stormPatience = time.Minute

// The storm is a series of rounds. Each builds a pool at random, works it from
// several goroutines, stops it, and audits every task. The seed fixes the pools
// and the choices, but not the interleaving.
func TestEveryTaskHasExactlyOneOutcomeInAStorm(t *testing.T) {
	seed, others, began := seeded.Seed(t), goleak.IgnoreCurrent(), time.Now()
	var ran, dropped, refused, rounds uint64
	goroutines := runtime.NumGoroutine()
	for ; ran < uint64(*stormTasks) || time.Since(began) < *stormTime; rounds++ {
		s := newStorm(t, rand.New(rand.NewPCG(seed, rounds)))
		over := make(chan struct{})
		go func() {
			defer close(over)
			s.rage()
		}()
		select {
		case <-over:
		case <-time.After(stormPatience):
			_ = pprof.Lookup("goroutine").WriteTo(os.Stderr, 2)
			// The test could not end cleanly: its goroutines are stuck.
			panic(fmt.Sprintf("round %d of -seed=%d hangs: %s", rounds, seed, s.about))
		}
		stats := s.audit()
		if !goroutinesFallTo(goroutines) {
			assert.NoError(t, goleak.Find(others))
		}
		require.False(t, t.Failed(), "round %d: %s", rounds, s.about)
		ran += stats.Succeeded + stats.Failed + stats.Panicked
		dropped += stats.Discarded + stats.Canceled
		refused += stats.Rejected
	}
	t.Logf("%d tasks ran, %d were dropped and %d refused, on %d pools in %v", ran, dropped, refused, rounds, time.Since(began).Round(time.Millisecond))
}

// goroutinesFallTo gives goroutines that are on their way out a moment. goleak
// would too, but it panics if it meets one whose stack is over 100 frames deep.
func goroutinesFallTo(n int) bool {
	for began := time.Now(); runtime.NumGoroutine() > n; runtime.Gosched() {
		if time.Since(began) > 5*time.Second {
			return false
		}
	}
	return true
}

// stormPool is what a Pool and a ScheduledPool share.
type stormPool interface {
	executor.Executor
	Prestart() int
	Pause()
	Resume()
	Stats() executor.Stats
	State() executor.State
	AwaitIdle(context.Context) error
	Shutdown()
	ShutdownNow() []executor.Task
	Stop(context.Context) error
	Close() error
	AwaitTermination(context.Context) error
}

// storm is one round.
type storm struct {
	t     *testing.T
	rng   *rand.Rand // of the goroutine that builds and stops the pool
	salt  uint64     // of the tasks' dice
	about string

	pool      stormPool
	general   *executor.Pool          // nil on a ScheduledPool
	scheduled *executor.ScheduledPool // nil on a Pool
	limited   *executor.Limited
	keyed     *executor.Keyed[int]

	most      int // no max is ever higher
	producers int
	policies  []executor.RejectPolicy // all that this round uses
	calm      uint64                  // one task in this many does more than return
	methods   []stormMethod           // the ways to submit that this round uses
	single    bool
	hooked    bool
	meddled   bool

	extras stormExtras

	plain    stormLane
	bulkhead stormLane
	keys     []stormLane // stormKeys for each producer

	tasks  []stormTask
	issued atomic.Int64
	stopAt int64         // the task whose issue calls for the stop
	due    chan struct{} // closed then

	running                   stormGauge
	handedBack                atomic.Int64
	batched                   atomic.Int64 // tasks that ended in a batch that does not say which it accepted
	heardPanics, heardDrops   atomic.Int64 // by the error handler
	before, after, dropped    atomic.Int64
	greeted, parted, tidied   atomic.Int64
	seriesRuns, seriesFailure atomic.Int64
}

const (
	stormKeys          = 3
	stormBulkheadSlots = 3
)

// stormLane is an executor, with what is checked of its tasks.
type stormLane struct {
	executor.Executor
	slots *stormGauge // nil for the pool itself
	outer *stormGauge // of the bulkhead that contains it, if any
	last  int         // the latest ordered task to start; the pool alone keeps this free of races
}

// stormGauge counts the tasks that are at work, and not inside a call that may run another.
type stormGauge struct {
	now   atomic.Int32
	limit int32
}

func (s *storm) pickPolicy(rng *rand.Rand) executor.RejectPolicy {
	return s.policies[rng.IntN(len(s.policies))]
}

func stormPick[T any](rng *rand.Rand, from ...T) T { return from[rng.IntN(len(from))] }

func stormKeepAlive(rng *rand.Rand) executor.Option {
	return executor.WithKeepAlive(stormPick(rng, time.Nanosecond, 20*time.Microsecond, time.Millisecond, time.Hour))
}

func newStorm(t *testing.T, rng *rand.Rand) *storm {
	s := &storm{
		t: t, rng: rng, salt: rng.Uint64(),
		most:      stormPick(rng, 1, 1, 2, 3, 4, 16),
		producers: stormPick(rng, 1, 2, 3, 8),
		calm:      stormPick[uint64](rng, 4, 32, 512, 4096),
		hooked:    rng.IntN(4) == 0,
		meddled:   rng.IntN(2) == 0,
		due:       make(chan struct{}),
	}
	n := min(stormPick(rng, 3, 30, 300, 3000, 30000), 128*int(s.calm)) // a wild task is slow
	s.tasks, s.stopAt = make([]stormTask, n), int64(stormPick(rng, n, n-rng.IntN(min(n, 500))))
	opts := []executor.Option{executor.WithErrorHandler(s.hear), stormKeepAlive(rng), executor.WithCoreTimeout(rng.IntN(3) == 0)}
	if s.hooked {
		opts = append(opts, executor.WithHooks(s.hooks()))
	}
	if rng.IntN(5) == 0 {
		s.buildScheduled(opts)
	} else {
		s.buildGeneral(opts)
	}
	s.buildExtras()
	s.plain.Executor = s.pool
	s.running.limit = int32(s.most)
	for _, policy := range s.policies {
		if policy == executor.CallerRuns {
			s.running.limit = int32(s.most + s.producers)
		}
	}
	for range 1 + rng.IntN(8) {
		s.methods = append(s.methods, stormMethod(rng.IntN(int(stormMethods))))
	}
	s.about += fmt.Sprintf("; %+v; %d tasks, stop at %d, %d producers, policies %v, methods %v, calm %d, hooks %t, meddling %t, extras %d",
		s.pool.Stats(), len(s.tasks), s.stopAt, s.producers, s.policies, s.methods, s.calm, s.hooked, s.meddled, s.extras.often)
	return s
}

func (s *storm) buildScheduled(opts []executor.Option) {
	rng := s.rng
	s.policies = []executor.RejectPolicy{executor.Block, executor.Abort, executor.Discard}
	var err error
	s.scheduled, err = executor.NewScheduled(s.most, append(opts,
		executor.WithQueueCap(stormPick(rng, 4, 1000, executor.Unbounded, executor.Unbounded)),
		executor.WithDelayedAfterShutdown(rng.IntN(2) == 0),
		executor.WithPeriodicAfterShutdown(rng.IntN(2) == 0))...)
	require.NoError(s.t, err)
	s.pool, s.about = s.scheduled, "scheduled"
}

func (s *storm) buildGeneral(opts []executor.Option) {
	rng, construct := s.rng, executor.New
	order, growFirst := stormPick(rng, KindFIFO, KindFIFO, KindFIFO, KindLIFO, KindPriority, KindCustom), rng.IntN(4) == 0
	if s.single = s.most == 1 && order == KindFIFO && rng.IntN(2) == 0; s.single {
		construct = executor.NewSingle
	}
	for range 1 + rng.IntN(3) {
		policy := stormPick(rng, executor.Block, executor.RejectPolicy(rng.IntN(5)))
		if s.single && policy == executor.CallerRuns {
			policy = executor.Block
		}
		s.policies = append(s.policies, policy)
	}
	core, capacity := rng.IntN(s.most+1), stormPick(rng, 0, 1, 8, 200, 1024, executor.Unbounded)
	if order == KindCustom {
		capacity = min(capacity, 8) // it searches a slice
	}
	if growFirst {
		opts = append(opts, executor.WithGrowFirst())
	} else if capacity == executor.Unbounded {
		core = s.most
	}
	queue, sheds := order.NewQueue(capacity), !s.single && rng.IntN(8) == 0
	if sheds {
		queue = executor.NewSheddingQueue(capacity)
	}
	var err error
	s.general, err = construct(append(opts, executor.WithWorkers(core, s.most), executor.WithQueue(queue), s.policyOption(rng))...)
	require.NoError(s.t, err)
	s.pool, s.about = s.general, fmt.Sprintf("order %d, shedding %t, grow first %t, single %t", order, sheds, growFirst, s.single)
	if rng.IntN(2) == 0 {
		return
	}
	s.limited, err = executor.NewLimited(s.general, stormLimits(rng, stormBulkheadSlots))
	require.NoError(s.t, err)
	s.bulkhead = stormLane{Executor: s.limited, slots: &stormGauge{limit: stormBulkheadSlots}}
	outer := stormPick(rng, &stormLane{Executor: s.general}, &s.bulkhead)
	s.keyed, err = executor.NewKeyedIn[int](outer.Executor, stormLimits(rng, 1))
	require.NoError(s.t, err)
	for key := range s.producers * stormKeys {
		s.keys = append(s.keys, stormLane{Executor: s.keyed.For(key), slots: &stormGauge{limit: 1}, outer: outer.slots})
	}
	s.about += fmt.Sprintf(", lines, nested %t", outer.slots != nil)
}

func stormLimits(rng *rand.Rand, slots int) executor.Limits {
	return executor.Limits{Running: 1 + rng.IntN(slots), Waiting: stormPick(rng, 0, 1, 16, executor.Unbounded)}
}

func (s *storm) policyOption(rng *rand.Rand) executor.Option {
	if rng.IntN(4) > 0 {
		return executor.WithRejectPolicy(s.pickPolicy(rng))
	}
	return executor.WithRejectHandler(func(t executor.Task) executor.RejectPolicy {
		return s.policies[t.Priority()%len(s.policies)]
	})
}

// hear is the error handler.
func (s *storm) hear(_ executor.Task, err error) {
	if errors.Is(err, executor.ErrNotRun) { // its reason may be a dependency's panic
		s.heardDrops.Add(1)
	} else if pe, ok := errors.AsType[*executor.PanicError](err); ok {
		if pe.Value == stormPanicked {
			s.heardPanics.Add(1)
		} else if pe.Value != "hook" {
			s.t.Errorf("a stray panic: %v\n%s", pe.Value, pe.Stack)
		}
	} else if !errors.Is(err, executor.ErrGoexit) && !errors.Is(err, errStormFailed) {
		s.t.Errorf("a stray error: %v", err)
	}
}

func (s *storm) hooks() executor.Hooks {
	count := func(calls *atomic.Int64, every int64) {
		if s.tidied.Load() > 0 {
			s.t.Error("a hook ran after Terminated")
		}
		switch n := calls.Add(1) % every; {
		case n == 3:
			panic("hook")
		case n == 5 && calls != &s.dropped: // which runs on a submitter, or on whoever stops the pool
			runtime.Goexit()
		}
	}
	return executor.Hooks{
		WorkerStart:   func() { count(&s.greeted, 64) },
		WorkerExit:    func() { count(&s.parted, 64) },
		BeforeExecute: func(ctx context.Context, _ executor.Task) context.Context { count(&s.before, 1); return ctx },
		AfterExecute:  func(context.Context, executor.Task, executor.Outcome) { count(&s.after, 2048) },
		Dropped:       func(executor.Task, error) { count(&s.dropped, 2048) },
		Terminated:    func() { s.tidied.Add(1) },
	}
}

// rage plays the round, and returns once the pool has terminated and every submit has returned.
func (s *storm) rage() {
	var producers, others sync.WaitGroup
	for i := range s.producers {
		p := &stormProducer{storm: s, index: i, rng: rand.New(rand.NewPCG(s.rng.Uint64(), 0)), group: &producers}
		producers.Go(p.produce)
	}
	if s.meddled {
		rng := rand.New(rand.NewPCG(s.rng.Uint64(), 0))
		others.Go(func() { s.meddle(rng) })
	}
	<-s.due
	if s.stopAt == int64(len(s.tasks)) && s.rng.IntN(2) == 0 {
		producers.Wait() // with nothing but the pool's own wake-ups to get them through
		if s.rng.IntN(2) == 0 {
			assert.NoError(s.t, s.pool.AwaitIdle(context.Background()))
		}
	}
	for range 1 + s.rng.IntN(2) {
		how, grace := s.rng.IntN(5), time.Duration(s.rng.IntN(300))*time.Microsecond
		others.Go(func() { s.stop(how, grace) })
	}
	assert.NoError(s.t, s.pool.AwaitTermination(context.Background()))
	assert.Zero(s.t, s.running.now.Load(), "tasks that run after termination")
	final := s.pool.Stats()
	producers.Wait()
	others.Wait()
	assert.Zero(s.t, final.Queued+final.Active+final.Workers, "left at termination: %+v", final)
	assert.Equal(s.t, final.Accepted, s.pool.Stats().Accepted, "accepted after termination")
}

func (s *storm) stop(how int, grace time.Duration) {
	switch how {
	case 0:
		s.pool.Shutdown()
	case 1:
		assert.NoError(s.t, s.pool.Close())
	case 2:
		s.handedBack.Add(int64(len(s.pool.ShutdownNow())))
	case 3:
		ctx, cancel := context.WithTimeout(context.Background(), grace)
		defer cancel()
		if err := s.pool.Stop(ctx); err != nil {
			assert.ErrorIs(s.t, err, context.DeadlineExceeded)
		}
	default: // from a task, if the pool takes and runs one
		if t := s.newTask(&s.plain); t != nil {
			t.stops = true
			t.submit(context.Background(), stormTry)
			time.Sleep(grace)
		}
		s.pool.Shutdown()
	}
}

// meddle changes all that is live, until it is time to stop.
func (s *storm) meddle(rng *rand.Rand) {
	for over := false; !over; {
		var err error
		switch most := 1 + rng.IntN(s.most); rng.IntN(10) {
		case 8, 9:
			s.meddleWithExtras(rng)
		case 0:
			s.pool.Pause()
			stormNap(rng.Uint64())
			s.pool.Resume()
		case 1:
			s.pool.Prestart()
		case 2, 3:
			if s.scheduled != nil {
				err = s.scheduled.Resize(most)
			} else {
				err = s.general.Reconfigure(executor.WithWorkers(rng.IntN(most+1), most), executor.WithQueueCap(stormPick(rng, 0, 1, 8, 200)))
			}
		case 4:
			if s.general != nil {
				err = s.general.Reconfigure(s.policyOption(rng), stormKeepAlive(rng), executor.WithCoreTimeout(rng.IntN(2) == 0))
			}
		case 5:
			if s.keyed != nil {
				err = errors.Join(s.keyed.SetLimits(stormLimits(rng, 1)), s.limited.SetLimits(stormLimits(rng, stormBulkheadSlots)))
			}
		default:
			s.checkStats(s.pool.Stats())
		}
		assert.NoError(s.t, err)
		stormNap(rng.Uint64())
		select {
		case <-s.due:
			over = true
		default:
		}
	}
}

// stormNap gives up the processor, now and then for long enough that workers park.
func stormNap(dice uint64) {
	if dice%8 == 0 {
		time.Sleep(time.Duration(dice>>3%50) * time.Microsecond)
	} else {
		runtime.Gosched()
	}
}

func (s *storm) checkStats(st executor.Stats) {
	ended := st.Succeeded + st.Failed + st.Panicked + st.Discarded + st.Canceled
	if st.Queued < 0 || st.Active < 0 || st.Accepted != ended+uint64(st.Queued+st.Active) ||
		st.Workers > st.Largest || st.Largest > s.most || st.Blocked < 0 || st.Blocked > s.producers {
		s.t.Errorf("impossible figures: %+v", st)
	}
}

// audit compares each task's own record with what the pool has said, and returns the pool's figures.
func (s *storm) audit() executor.Stats {
	t, stats := s.t, s.pool.Stats()
	var accepted, refused, series, unheard, ran, maybeRefused, tries, cutShort uint64
	var endings [stormEndings]uint64
	for i := range s.tasks[:min(int(s.issued.Load()), len(s.tasks))] {
		task := &s.tasks[i]
		if problem := task.audit(); problem != "" {
			t.Errorf("task %d, by method %d: %s", i, task.method, problem)
			break
		}
		switch {
		case task.verdict == stormRefused:
			refused++
		case task.verdict == stormUntold:
			maybeRefused++
		case task.period > 0:
			series++
			continue
		default:
			accepted++
			if task.runs.Load()+task.tries.Load() == 0 && task.unheard {
				unheard++
			}
		}
		if tries += uint64(task.tries.Load()); task.runs.Load() > 0 {
			ran++
			endings[task.ending]++
		} else if task.tries.Load() > 0 {
			cutShort++
		}
	}
	seriesRuns, seriesFailures := uint64(s.seriesRuns.Load()), uint64(s.seriesFailure.Load())
	accepted += uint64(s.batched.Load()) + seriesRuns
	ran += seriesRuns
	between := func(what string, got, least, slack uint64) {
		if got < least || got > least+slack {
			t.Errorf("%s: %d, want %d to %d; %+v", what, got, least, least+slack, stats)
		}
	}
	s.checkStats(stats)
	s.auditExtras()
	between("Accepted", stats.Accepted, accepted, series) // a series may have armed a run that never started
	between("Rejected", stats.Rejected, refused, maybeRefused-uint64(s.batched.Load()))
	between("Succeeded", stats.Succeeded, endings[stormSucceeded]+seriesRuns-seriesFailures, 0)
	between("Failed", stats.Failed, endings[stormFailed]+seriesFailures+cutShort, 0)
	between("Panicked", stats.Panicked, endings[stormPanicked]+endings[stormExited], 0)
	between("what is left", uint64(stats.Queued+stats.Active+stats.Workers+stats.Blocked), 0, 0)
	between("panics reported", uint64(s.heardPanics.Load()), endings[stormPanicked], 0)
	between("drops that only the error handler hears of", unheard, uint64(s.heardDrops.Load()), uint64(s.handedBack.Load()))
	if s.hooked {
		between("BeforeExecute", uint64(s.before.Load()), ran+tries, 0)
		between("AfterExecute", uint64(s.after.Load()), ran+tries, 0)
		between("Dropped", uint64(s.dropped.Load()), stats.Accepted-ran-cutShort, 0)
		between("WorkerExit", uint64(s.parted.Load()), uint64(s.greeted.Load()), 0)
		between("Terminated", uint64(s.tidied.Load()), 1, 0)
	}
	return stats
}
