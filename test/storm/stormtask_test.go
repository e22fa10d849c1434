package storm_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/executor/executor"
)

// The submitters and the tasks of storm_test.go.

type stormMethod uint8

const (
	stormExecute stormMethod = iota
	stormTry
	stormContext
	stormOnDone
	stormFuture
	stormAwaited // and waited for at once
	stormCancelled
	stormDelayed // on a Pool, the same as stormFuture
	stormSeries  // likewise
	stormGroup
	stormInvokeAll
	stormInvokeAny
	stormMap
	stormMapUnordered
	stormMethods
)

// stormVerdict is what a submit said.
type stormVerdict uint8

const (
	stormUntold   stormVerdict = iota // it was a batch's
	stormAccepted                     // or the task ended the submitter's goroutine
	stormRefused
)

type stormEnding uint8

const (
	stormExited stormEnding = iota
	stormSucceeded
	stormFailed
	stormPanicked
	stormEndings
)

var errStormFailed = errors.New("failed")

type stormWaitable interface {
	Get(context.Context) (struct{}, error)
	State() executor.TaskState
	Cancel() bool
}

// stormTask is a task and its record. Only runs and reports are atomic: for the
// rest, the race detector checks that the pool orders submit, run and audit.
type stormTask struct {
	storm *storm
	lane  *stormLane
	id    int
	dice  rand.PCG // the submitter's, then the body's

	depth     uint8
	ordered   bool // it must start after the earlier ordered tasks of its lane
	underSlot bool // it or an ancestor is on a line, so a wait on another line could deadlock
	stops     bool // it shuts the pool down
	notBefore time.Time
	period    time.Duration // of a series

	// The submitter's.
	method     stormMethod
	verdict    stormVerdict
	unheard    bool // it has no future, batch or OnDone
	hasOnDone  bool
	prevented  bool // Cancel returned true
	future     stormWaitable
	flaky      int32 // attempts that fail before the one that counts as its run
	usesLocal  bool
	dependency *executor.Future[struct{}]

	tries         atomic.Int32 // flaky attempts so far
	runs, reports atomic.Int32
	ending        stormEnding
	reported      error // by OnDone
}

// newTask returns nil once the round has used up its tasks.
func (s *storm) newTask(lane *stormLane) *stormTask {
	n := s.issued.Add(1)
	if n == s.stopAt {
		close(s.due)
	}
	if n > int64(len(s.tasks)) {
		return nil
	}
	t := &s.tasks[n-1]
	t.storm, t.lane, t.id, t.underSlot = s, lane, int(n), lane.slots != nil
	t.dice.Seed(s.salt, uint64(n))
	return t
}

func (t *stormTask) roll(n uint64) uint64 { return t.dice.Uint64() % n }

func (t *stormTask) moment() time.Duration { return time.Duration(1+t.roll(200)) * time.Microsecond }

func (t *stormTask) onDone(err error) {
	t.reported = err
	t.reports.Add(1)
}

func (t *stormTask) options() (opts []executor.TaskOption) {
	s := t.storm
	if t.hasOnDone = t.method == stormOnDone || t.method == stormSeries; t.hasOnDone {
		opts = append(opts, executor.OnDone(t.onDone))
	}
	for t.roll(min(s.calm, 32)) == 0 {
		switch t.roll(6) {
		case 0:
			opts = append(opts, executor.Timeout(t.moment()))
		case 1:
			if t.method != stormSeries { // whose dropped runs could not be counted
				opts = append(opts, executor.MaxWait(t.moment()))
			}
		case 2:
			opts = append(opts, executor.Detached())
		case 3:
			opts = append(opts, executor.OnFull(s.policies[t.roll(uint64(len(s.policies)))]))
		case 4:
			if s.scheduled != nil {
				opts = append(opts, executor.Jitter(t.moment()))
			}
		default:
			opts = append(opts, executor.Priority(int(t.roll(4))), executor.Named("storm"), executor.Tag(t))
		}
	}
	return append(opts, t.extraOptions()...)
}

// Submit submits t by a method other than a batch's.
func (t *stormTask) submit(ctx context.Context, method stormMethod) {
	s, e := t.storm, t.lane.Executor
	if s.scheduled == nil && (method == stormDelayed || method == stormSeries) {
		method = stormFuture
	}
	t.method, t.verdict, t.unheard = method, stormAccepted, method <= stormContext
	var (
		err     error
		request *stormRequest
	)
	switch method {
	case stormExecute:
		err = e.Execute(t.runBare)
	case stormTry:
		err = e.TryExecute(t.runBare)
	case stormContext, stormOnDone:
		if t.roll(min(s.calm, 8)) == 0 { // a context of its own
			var cancel context.CancelFunc
			ctx, cancel = context.WithCancel(ctx)
			defer stormIf(t.roll(2) == 0, cancel)
		}
		err = e.ExecuteContext(ctx, t.run, t.options()...)
	case stormDelayed, stormSeries:
		t.future, err = t.schedule(ctx)
	default:
		given, opts, topLevel := ctx, t.options(), t.depth == 0
		if method == stormAwaited && t.roll(2) == 0 {
			request = &stormRequest{parent: ctx, task: t}
			given, t.depth = request, stormDepth // a child's context would derive from it
		}
		var f *executor.Future[struct{}]
		if f, err = e.Submit(given, t.run, opts...); err == nil && topLevel && s.extras.often > 0 {
			s.extras.latest.Store(f)
		}
		t.future = f
	}
	if t.note(err); err != nil {
		return
	}
	switch method {
	case stormAwaited:
		if _, err := t.future.Get(ctx); ctx.Err() == nil {
			if problem := t.explain(err); problem != "" {
				s.t.Errorf("task %d, as Get returns: %s", t.id, problem)
			}
			if request != nil {
				request.recycled.Store(true)
			}
		}
	case stormCancelled:
		t.prevented = t.future.Cancel()
	}
}

func stormIf(cond bool, fn func()) {
	if cond {
		fn()
	}
}

// note records what a submit returned.
func (t *stormTask) note(err error) {
	if err == nil {
		return
	}
	t.verdict, t.future = stormRefused, nil
	if errors.Is(err, executor.ErrInvalid) {
		t.storm.t.Errorf("task %d: %v", t.id, err)
	}
}

// stormCalendar has a time in every period.
type stormCalendar time.Duration

func (c stormCalendar) Next(t time.Time) time.Time { return t.Add(time.Duration(c)) }

func (t *stormTask) schedule(ctx context.Context) (f *executor.ScheduledFuture[struct{}], err error) {
	pool, delay, then, kind, opts := t.storm.scheduled, t.moment(), t.roll(8), t.roll(4), t.options()
	if t.method == stormSeries {
		t.period, opts = delay, append(opts, executor.StopOnError())
	} else if then > 0 {
		t.notBefore = time.Now().Add(delay)
	}
	switch {
	case t.period == 0:
		f, err = pool.Schedule(ctx, delay, t.run, opts...)
	case kind == 0:
		f, err = pool.ScheduleAtFixedRate(ctx, 0, delay, t.tick, opts...)
	case kind == 1:
		f, err = pool.ScheduleAtFixedRate(ctx, delay, delay, t.tick, append(opts, executor.CatchUp())...)
	case kind == 2:
		f, err = pool.ScheduleWithFixedDelay(ctx, 0, delay, t.tick, opts...)
	default:
		f, err = pool.ScheduleOn(ctx, stormCalendar(delay), t.tick, opts...)
	}
	switch {
	case err != nil:
	case then == 0:
		f.Reset(f.Delay() / 2)
	case then == 1:
		t.prevented = f.Cancel() && t.period == 0
	}
	return f, err
}

const (
	stormTicks = 3
	stormDepth = 3 // of nested tasks
)

// Tick is a run of a series, which ends by failing.
func (t *stormTask) tick(context.Context) error {
	t.atWork(1)
	defer t.atWork(-1)
	t.storm.seriesRuns.Add(1)
	t.ending = stormSucceeded // a race, if runs overlap
	if t.runs.Add(1) < stormTicks {
		return nil
	}
	t.storm.seriesFailure.Add(1)
	t.ending = stormFailed
	return errStormFailed
}

// atWork moves the gauges, and checks their limits.
func (t *stormTask) atWork(delta int32) {
	for _, g := range [...]*stormGauge{&t.storm.running, t.lane.slots, t.lane.outer} {
		if g != nil && g.now.Add(delta) > g.limit {
			t.storm.t.Errorf("task %d passes a limit of %d at once (a line's: %t)", t.id, g.limit, g == t.lane.slots)
		}
	}
}

func (t *stormTask) runBare()                      { _ = t.body(context.Background(), true) }
func (t *stormTask) run(ctx context.Context) error { return t.body(ctx, false) }

func (t *stormTask) body(ctx context.Context, bare bool) error {
	s := t.storm
	t.atWork(1)
	defer t.atWork(-1)
	if t.ordered && (t.lane.slots != nil || t.tries.Load() == 0) { // only a key keeps its order through a retry
		if t.lane.last > t.id {
			s.t.Errorf("task %d starts after task %d", t.id, t.lane.last)
		}
		t.lane.last = t.id
	}
	if !t.notBefore.IsZero() && time.Now().Before(t.notBefore) {
		s.t.Errorf("task %d starts early", t.id)
	}
	if t.beginAttempt(ctx) {
		return errStormFlaky
	}
	if t.runs.Add(1); t.usesLocal {
		defer t.useLocal(ctx)()
	}
	if t.stops {
		s.stop(2*int(t.roll(2)), 0)
	}
	if t.roll(s.calm) == 0 {
		switch n := t.roll(64); {
		case n == 0:
			t.ending = stormPanicked
			panic(stormPanicked)
		case n < 3:
			runtime.Goexit()
		case n < 8 && !bare:
			t.ending = stormFailed
			return errStormFailed
		case n < 9:
			select {
			case <-ctx.Done():
			case <-time.After(t.moment()):
			}
		case n < 24:
			runtime.Gosched()
		case t.depth < stormDepth:
			t.nest(ctx, bare)
		}
	}
	t.ending = stormSucceeded
	return nil
}

// nest submits more tasks from t's body, and may wait for them.
func (t *stormTask) nest(ctx context.Context, bare bool) {
	s := t.storm
	t.atWork(-1)
	defer t.atWork(1)
	lane := &s.plain
	if t.roll(2) == 0 {
		if lane = t.lane; !t.underSlot && s.keyed != nil {
			lane = s.pickLane(t.roll(4), int(t.roll(uint64(s.producers))))
		}
	}
	method := stormMethod(t.roll(uint64(stormMethods)))
	if bare || method == stormExecute { // with no context it is not nested, so it must not wait for room
		method = stormTry
	}
	s.burst(ctx, method, lane, 1+int(t.roll(4)), func(child *stormTask) {
		child.depth, child.underSlot = t.depth+1, child.underSlot || t.underSlot
	})
}

// pickLane returns the bulkhead, or one of a producer's keys.
func (s *storm) pickLane(dice uint64, producer int) *stormLane {
	if key := int(dice % (stormKeys + 1)); key < stormKeys {
		return &s.keys[producer*stormKeys+key]
	}
	return &s.bulkhead
}

// burst submits up to n tasks, and reports whether the round had that many left.
func (s *storm) burst(ctx context.Context, method stormMethod, lane *stormLane, n int, adopt func(*stormTask)) (more bool) {
	tasks := func(yield func(*stormTask) bool) {
		for range n {
			t := s.newTask(lane)
			if more = t != nil; !more {
				return
			}
			t.method = method
			if adopt(t); !yield(t) {
				return
			}
		}
	}
	var opts []executor.BatchOption
	if n%3 == 0 {
		opts = append(opts, executor.MaxInFlight(1+n/8))
	}
	if n%2 == 0 {
		opts = append(opts, executor.ContinueOnError())
	}
	if method > stormGroup {
		opts = append(opts, executor.EachTask(executor.OnDone(func(error) { s.batched.Add(1) })))
	}
	switch method {
	default:
		for t := range tasks {
			t.submit(ctx, method)
		}
	case stormGroup:
		s.group(ctx, executor.NewGroup(ctx, lane.Executor, opts...), tasks)
	case stormInvokeAll, stormInvokeAny:
		s.invoke(ctx, lane.Executor, slices.Collect(tasks), opts)
	case stormMap, stormMapUnordered:
		mapper, last := executor.Map[*stormTask, *stormTask], 0
		if method == stormMapUnordered {
			mapper = executor.MapUnordered
		}
		for t, err := range mapper(ctx, lane.Executor, tasks, func(ctx context.Context, t *stormTask) (*stormTask, error) { return t, t.run(ctx) }, opts...) {
			if t == nil {
				continue
			}
			if t.explain(err) != "" || method == stormMap && t.id < last {
				s.t.Errorf("Map yields task %d after task %d, with %v", t.id, last, err)
			}
			if last = t.id; last%128 == 0 {
				break
			}
		}
	}
	return more
}

func (s *storm) group(ctx context.Context, g *executor.Group, tasks func(func(*stormTask) bool)) {
	var all []*stormTask
	defer func() { // even if a task ends this goroutine
		err := g.Wait()
		for _, t := range all {
			if err == nil && (t.runs.Load() != 1 || t.ending != stormSucceeded) {
				s.t.Errorf("Wait returns nil, but task %d has not succeeded", t.id)
			}
		}
	}()
	for t := range tasks {
		add, try := g.Go, t.roll(s.calm) == 0
		if all, t.verdict = append(all, t), stormAccepted; try {
			add = g.TryGo
		}
		if t.note(add(ctx, t.run, t.options()...)); t.verdict == stormRefused {
			if try { // which need not fail the group
				all = all[:len(all)-1]
			}
			return
		}
	}
}

func (s *storm) invoke(ctx context.Context, e executor.Executor, tasks []*stormTask, opts []executor.BatchOption) {
	var fns []func(context.Context) (*stormTask, error)
	for _, t := range tasks {
		fns = append(fns, func(ctx context.Context) (*stormTask, error) { return t, t.run(ctx) })
	}
	if len(tasks) > 0 && tasks[0].method == stormInvokeAny {
		if t, err := executor.InvokeAny(ctx, e, fns, opts...); err == nil && t.ending != stormSucceeded {
			s.t.Errorf("InvokeAny returns task %d, which has not succeeded", t.id)
		}
		return
	}
	results, _ := executor.InvokeAll(ctx, e, fns, opts...)
	for i, t := range tasks {
		if r := results[i]; r.Err == nil && r.Value != t || t.runs.Load() > 0 && t.explain(r.Err) != "" {
			s.t.Errorf("InvokeAll has the wrong result for task %d: %v", t.id, r.Err)
		}
	}
}

// explain says what is wrong with err as the result of t, if anything.
func (t *stormTask) explain(err error) string {
	var right bool
	switch runs := t.runs.Load(); {
	case runs == 0 && t.tries.Load() > 0:
		right = errors.Is(err, errStormFlaky) && !errors.Is(err, executor.ErrNotRun)
	case runs == 0:
		right = errors.Is(err, executor.ErrNotRun)
	case t.period > 0 && runs < stormTicks:
		right = err != nil && !errors.Is(err, executor.ErrNotRun)
	case t.ending == stormSucceeded:
		right = err == nil
	case t.ending == stormFailed:
		right = errors.Is(err, errStormFailed)
	case t.ending == stormPanicked:
		_, right = errors.AsType[*executor.PanicError](err)
	default:
		right = errors.Is(err, executor.ErrGoexit)
	}
	if right {
		return ""
	}
	return fmt.Sprintf("after %d runs with ending %d, its result is %v", t.runs.Load(), t.ending, err)
}

// audit says what is wrong with t after termination, if anything.
func (t *stormTask) audit() string {
	var mostRuns, wantReports int32 = 1, 0
	if t.verdict == stormRefused || t.prevented {
		mostRuns = 0
	} else if t.period > 0 {
		mostRuns = stormTicks
	}
	if t.hasOnDone && t.verdict == stormAccepted {
		wantReports = 1
	}
	runs, reports := t.runs.Load(), t.reports.Load()
	if runs > mostRuns || mostRuns == 0 && t.tries.Load() > 0 || reports != wantReports {
		return fmt.Sprintf("%d runs and %d calls of OnDone; verdict %d, cancelled %t", runs, reports, t.verdict, t.prevented)
	}
	if reports > 0 && t.explain(t.reported) != "" {
		return "OnDone: " + t.explain(t.reported)
	}
	if t.future == nil {
		return ""
	}
	runs += t.tries.Load()
	if state := t.future.State(); runs > 0 && state != executor.TaskDone || runs == 0 && state != executor.TaskDropped {
		return fmt.Sprintf("after %d runs, its future is %v", runs, state)
	}
	_, err := t.future.Get(context.Background())
	return t.explain(err)
}

// stormProducer is a submitter from outside the pool.
type stormProducer struct {
	*storm
	index int
	rng   *rand.Rand
	group *sync.WaitGroup
}

func (p *stormProducer) produce() {
	shared, cancel := p.newContext()
	more := true
	defer func() {
		if more { // a task ran on this goroutine, and ended it
			p.group.Go(p.produce)
		}
	}()
	own := &stormLane{Executor: p.pool}
	for more {
		ctx, lane := stormPick(p.rng, context.Background(), shared), own
		if p.keyed != nil && p.rng.IntN(2) == 0 {
			lane = p.pickLane(p.rng.Uint64(), p.index)
		}
		method, n := stormPick(p.rng, p.methods...), 1+p.rng.IntN(stormPick(p.rng, 2, 16, 256))
		if method == stormAwaited || method == stormSeries {
			n = 1 + n/32 // they are slow
		}
		ordered := lane == own && p.single || lane != own && lane != &p.bulkhead
		more = p.burst(ctx, method, lane, n, func(t *stormTask) { t.ordered = ordered })
		if shared.Err() != nil {
			shared, cancel = p.newContext()
		}
		switch p.rng.IntN(64) {
		case 0:
			p.group.Go(cancel) // at some point of a later burst
		case 1, 2, 3:
			stormNap(p.rng.Uint64())
		}
	}
}

// newContext returns a context that may never end: ending it could free a task that the pool has stranded.
func (*stormProducer) newContext() (context.Context, context.CancelFunc) {
	return context.WithCancel(context.Background())
}
