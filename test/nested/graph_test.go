package nested_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	. "github.com/executor/executor/internal/pooltest"
	"github.com/executor/executor/internal/seeded"
)

var graphRuns = flag.Int("graph.runs", 300, "number of graphs of waits to run")

// Each graph also runs with a worker for every task, which tells a deadlock for
// want of a worker from one over slots. graphplan_test.go rules out both.
func TestAnAcyclicGraphOfWaitsFinishesWithinItsLimitsOnAnyPool(t *testing.T) {
	first := seeded.Seed(t)
	for seed := first; seed != first+uint64(*graphRuns) && !t.Failed(); seed++ {
		rng := rand.New(rand.NewPCG(seed, 0))
		plan := drawGraph(rng)
		tiny := graphPool{
			workers: 1 + rng.IntN(3), capacity: rng.IntN(3), order: QueueKind(rng.IntN(int(QueueKinds))),
			maxQueued: []int{1, 3, executor.Unbounded, executor.Unbounded}[rng.IntN(4)], pauses: rng.IntN(4) == 0,
		}
		huge := graphPool{workers: 10_000, capacity: executor.Unbounded, order: tiny.order, maxQueued: executor.Unbounded}
		for _, pool := range []graphPool{huge, tiny} {
			synctest.Test(t, func(t *testing.T) {
				defer func() {
					if t.Failed() {
						t.Logf("graph of -seed=%d on %+v:\n%v", seed, pool, plan)
					}
				}()
				runGraph(t, plan, pool)
			})
		}
	}
}

type graphPool struct {
	workers, capacity, maxQueued int
	order                        QueueKind
	pauses                       bool
}

// graphRun runs one graph on one pool, and checks each task as it starts and goes on.
type graphRun struct {
	t       *testing.T
	plan    *graphPlan
	pool    *executor.Pool
	workers int

	mu      sync.Mutex // guards the rest, and all of the lines, batches and tasks
	lines   []*graphLine
	tasks   []*graphTask
	working int // tasks that run and are not in a wait
	clock   int // puts the submits in order
	stopped bool
}

type graphLine struct {
	linePlan
	executor executor.Executor
	holders  int       // tasks that run, less those that may be lending their slot
	lenders  int       // those others
	fullAt   time.Time // when the bucket will be full again
}

type graphBatch struct {
	group          *executor.Group
	limit, running int
}

// graphTask is one submit of a taskPlan. A task that is retried submits its own tasks afresh.
type graphTask struct {
	*taskPlan
	futures []*executor.Future[struct{}]
	outers  []context.Context // of the tasks further out, the nearest last
	batch   *graphBatch
	limited bool // by the batch's MaxInFlight

	offeredAt, acceptedAt int
	attempts              int
	finished              bool
	doing                 string
}

var errAttemptFailed = errors.New("this attempt fails")

func runGraph(t *testing.T, plan *graphPlan, on graphPool) {
	p := FixedPool(t, on.workers, executor.WithQueue(on.order.NewQueue(on.capacity)), executor.WithMaxQueued(on.maxQueued))
	r := &graphRun{t: t, plan: plan, pool: p, workers: on.workers}
	for _, ln := range plan.lines {
		r.lines = append(r.lines, &graphLine{linePlan: ln, executor: r.newLine(ln)})
	}
	var callers sync.WaitGroup
	for _, caller := range plan.callers {
		callers.Go(func() { r.runSteps(context.Background(), &graphTask{taskPlan: caller}) })
	}
	for i := 0; on.pauses && i < 3; i++ {
		p.Pause()
		time.Sleep(time.Millisecond)
		p.Resume()
		time.Sleep(time.Millisecond)
	}
	go func() {
		callers.Wait()
		p.Shutdown() // detached tasks go on submitting and waiting during the drain
	}()
	ctx, cancel := context.WithTimeout(context.Background(), time.Hour)
	defer cancel()
	if p.AwaitTermination(ctx) != nil {
		r.reportDeadlock()
		return
	}
	stats := RequireAllEnded(t, p)
	assert.EqualValues(t, len(r.tasks), stats.Succeeded)
	for _, task := range r.tasks {
		assert.Equal(t, task.failures+1, task.attempts, "attempts of task %d", task.id)
	}
}

func (r *graphRun) newLine(ln linePlan) executor.Executor {
	rate := executor.Rate{Burst: ln.burst}
	if ln.interval > 0 {
		rate.PerSecond = float64(time.Second / ln.interval)
	}
	if !ln.key {
		l, err := executor.NewLimitedIn(r.executor(ln.outer), ln.limits)
		require.NoError(r.t, errors.Join(err, l.SetRate(rate)))
		return l
	}
	k, err := executor.NewKeyedIn[int](r.executor(ln.outer), executor.Limits{Running: 100})
	require.NoError(r.t, errors.Join(err, k.SetKeyLimits(7, ln.limits), k.SetKeyRate(7, rate)))
	return k.For(7)
}

func (r *graphRun) executor(line int) executor.Executor {
	if line == onPool {
		return r.pool
	}
	return r.lines[line].executor
}

func (r *graphRun) locked(fn func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	fn()
}

// check needs mu. Once the run has been stopped, all kinds of errors are to be expected.
func (r *graphRun) check(ok bool, format string, args ...any) {
	if !ok && !r.stopped {
		r.t.Errorf(format, args...)
	}
}

func (r *graphRun) noError(task *graphTask, err error) bool {
	r.locked(func() { r.check(err == nil, "task %d: %v", task.id, err) })
	return err == nil
}

func (r *graphRun) reportDeadlock() {
	r.locked(func() {
		report := fmt.Sprintf("deadlock: %+v", r.pool.Stats())
		for _, task := range r.tasks {
			if !task.finished {
				report += fmt.Sprintf("\ntask %d, attempt %d: %s", task.id, task.attempts, task.doing)
			}
		}
		r.t.Error(report)
		r.stopped = true
	})
}

// newTask returns a task that parent, which runs under ctx, is about to submit.
func (r *graphRun) newTask(ctx context.Context, parent *graphTask, plan *taskPlan, futures []*executor.Future[struct{}]) *graphTask {
	task := &graphTask{taskPlan: plan, futures: slices.Clip(futures), outers: append(slices.Clip(parent.outers), ctx), acceptedAt: math.MaxInt, doing: "waits"}
	r.locked(func() {
		r.clock++
		r.tasks, task.offeredAt = append(r.tasks, task), r.clock
	})
	return task
}

// accepted is told what the submit of task has returned.
func (r *graphRun) accepted(task *graphTask, err error) bool {
	r.locked(func() {
		r.clock++
		task.acceptedAt = r.clock
	})
	return r.noError(task, err)
}

// retryOption tries the first failure again after a delay, and the second at once.
var retryOption = executor.Retry(func(attempt int, err error) (time.Duration, bool) {
	return time.Duration(attempt%2) * time.Millisecond, errors.Is(err, errAttemptFailed)
})

func (task *graphTask) options() []executor.TaskOption {
	var opts []executor.TaskOption
	if task.priority > 0 {
		opts = append(opts, executor.Priority(task.priority))
	}
	if task.failures > 0 {
		opts = append(opts, retryOption)
	}
	if task.detached {
		opts = append(opts, executor.Detached())
	}
	for _, dep := range task.deps {
		opts = append(opts, executor.DependsOn(task.futures[dep]))
	}
	return opts
}

func (r *graphRun) body(task *graphTask) func(context.Context) error {
	return func(ctx context.Context) (err error) {
		r.locked(func() { r.start(task) })
		r.runSteps(ctx, task)
		r.locked(func() {
			r.count(task, -1, task.holds)
			if task.limited {
				task.batch.running--
			}
			if task.finished, task.doing = task.attempts > task.failures, "is between attempts"; !task.finished {
				err = errAttemptFailed
			}
		})
		return err
	}
}

// start checks that task may begin an attempt. It needs mu.
func (r *graphRun) start(task *graphTask) {
	task.attempts++
	r.count(task, 1, task.holds)
	if b := task.batch; task.limited {
		b.running++
		r.check(b.running <= b.limit, "task %d exceeds MaxInFlight", task.id)
	}
	for _, dep := range task.deps {
		r.check(task.futures[dep].State() == executor.TaskDone, "task %d starts before a dependency has ended", task.id)
	}
	for i, ln := range r.lines {
		if !task.holds.has(i) {
			continue
		}
		now := time.Now()
		if ln.fullAt.Before(now) {
			ln.fullAt = now
		}
		ln.fullAt = ln.fullAt.Add(ln.interval)
		r.check(ln.fullAt.Sub(now) <= time.Duration(ln.burst)*ln.interval, "task %d exceeds the rate of line %d", task.id, i)
		// A task on a lent slot passes the line, and so may its later attempts.
		if ln.limits.Running > 1 || ln.lenders > 0 || task.attempts > 1 {
			continue
		}
		for _, earlier := range r.tasks {
			passed := earlier.line == i && len(earlier.deps) == 0 && earlier.acceptedAt < task.offeredAt && !earlier.finished
			r.check(!passed, "task %d passes task %d in line %d", task.id, earlier.id, i)
		}
	}
}

// count notes that task takes up (1) or lets go of (-1) its worker and the given slots. It needs mu.
func (r *graphRun) count(task *graphTask, by int, slots lineSet) {
	if task.id == 0 { // a caller
		return
	}
	r.working += by
	r.check(r.working <= r.workers, "task %d exceeds the pool's max", task.id)
	for i, ln := range r.lines {
		if slots.has(i) {
			ln.holders += by
			r.check(ln.holders <= ln.limits.Running, "task %d exceeds the limit of line %d", task.id, i)
		}
	}
}

// lending calls wait, during which task lends its worker, and may lend the step's slots.
func (r *graphRun) lending(task *graphTask, step stepPlan, wait func() error) {
	change := func(by int) {
		r.count(task, -by, step.lends&task.holds)
		for i, ln := range r.lines {
			if (step.lends & task.holds).has(i) {
				ln.lenders += by
			}
		}
	}
	r.locked(func() { change(1) })
	r.noError(task, wait())
	r.locked(func() { change(-1) })
}

func (r *graphRun) runSteps(ctx context.Context, task *graphTask) {
	futures := task.futures
	for i, step := range task.steps {
		r.locked(func() { task.doing = fmt.Sprint("is at step ", i) })
		waitCtx := ctx
		if step.outer > 0 {
			waitCtx = task.outers[len(task.outers)-step.outer]
		}
		switch step.kind {
		case stepWork:
			time.Sleep(step.length)
		case stepSubmit:
			child := r.newTask(ctx, task, step.tasks[0], futures)
			f, err := r.executor(child.line).Submit(ctx, r.body(child), child.options()...)
			if !r.accepted(child, err) {
				return
			}
			futures = append(futures, f)
		case stepGet:
			r.lending(task, step, func() error { return Refusal(futures[step.future].Get(waitCtx)) })
		case stepGo:
			child := r.newTask(ctx, task, step.tasks[0], futures)
			child.batch = task.batch
			r.accepted(child, child.batch.group.Go(ctx, r.body(child), child.options()...))
		case stepGroup, stepMap:
			r.runBatch(waitCtx, ctx, task, step, futures)
		}
	}
}

func (r *graphRun) runBatch(waitCtx, ctx context.Context, task *graphTask, step stepPlan, futures []*executor.Future[struct{}]) {
	e, batch := r.executor(step.tasks[0].line), &graphBatch{limit: step.limit}
	var opts []executor.BatchOption
	if step.limit > 0 {
		opts = append(opts, executor.MaxInFlight(step.limit))
	}
	newMember := func(plan *taskPlan) *graphTask {
		member := r.newTask(ctx, task, plan, futures)
		member.batch, member.limited = batch, step.limit > 0
		return member
	}
	if step.kind == stepGroup {
		batch.group = executor.NewGroup(waitCtx, e, opts...)
		for _, plan := range step.tasks {
			member := newMember(plan)
			r.accepted(member, batch.group.Go(ctx, r.body(member), member.options()...))
		}
		r.lending(task, step, batch.group.Wait)
		return
	}
	var members []*graphTask
	for _, plan := range step.tasks {
		members = append(members, newMember(plan))
	}
	run := func(ctx context.Context, member *graphTask) (int, error) { return 0, r.body(member)(ctx) }
	r.lending(task, step, func() (all error) {
		for _, err := range executor.Map(waitCtx, e, slices.Values(members), run, append(opts, executor.EachTask(retryOption))...) {
			all = errors.Join(all, err)
		}
		return all
	})
}
