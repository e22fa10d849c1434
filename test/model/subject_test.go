package model_test

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	. "github.com/executor/executor/internal/pooltest"
)

// anyPool is what Pool and ScheduledPool have in common.
type anyPool interface {
	executor.Executor
	Owner
	Prestart() int
	Paused() bool
	AwaitIdle(context.Context) error
	Stop(context.Context) error
	Context() context.Context
}

// anyFuture is what Future and ScheduledFuture have in common.
type anyFuture interface {
	executor.Awaitable
	Get(context.Context) (struct{}, error)
	Cancel() bool
	State() executor.TaskState
}

// subject is the real pool, with its lines, groups and tasks. The script reads it only at rest.
type subject struct {
	anyPool
	plain    *executor.Pool // one of these two is the pool
	timers   *executor.ScheduledPool
	bulkhead *executor.Limited
	keyed    *executor.Keyed[int]
	groups   [maxGroups + 1]probeGroup
	probes   [maxTasks + 1]*probe

	handedBack atomic.Pointer[[]taskID] // while set, a task only adds its ID to this

	mu    sync.Mutex // held to write calls, a probe or a group's view, and to read them for a view
	calls callCounts
}

type probeGroup struct {
	*executor.Group
	groupView
}

// probe is a real task. It runs until the script says how it ends.
type probe struct {
	*taskSpec
	orders chan order
	cancel context.CancelFunc
	future anyFuture
	ctx    context.Context // of its latest run
	taskView
}

// order tells a running task to make a call, or else to end.
type order struct {
	call func(context.Context)
	end  fate
}

var errPanic = errors.New("panicked")

func newSubject(t *testing.T, m *model) *subject {
	s := new(subject)
	opts := []executor.Option{executor.WithErrorHandler(func(executor.Task, error) { s.add(&s.calls.Alerts, 1) })}
	if m.hooked {
		opts = append(opts, executor.WithHooks(executor.Hooks{
			BeforeExecute: func(ctx context.Context, _ executor.Task) context.Context {
				s.add(&s.calls.BeforeExecute, 1)
				return ctx
			},
			AfterExecute: func(context.Context, executor.Task, executor.Outcome) { s.add(&s.calls.AfterExecute, 1) },
			Dropped:      func(executor.Task, error) { s.add(&s.calls.Dropped, 1) },
			Terminated:   func() { s.add(&s.calls.Terminated, 1) },
		}))
	}
	if m.growFirst {
		opts = append(opts, executor.WithGrowFirst())
	}
	var err error
	if m.scheduled {
		s.timers, err = executor.NewScheduled(m.Max, append(opts, executor.WithQueueCap(m.QueueCap),
			executor.WithDelayedAfterShutdown(m.drainDelayed), executor.WithPeriodicAfterShutdown(m.drainPeriodic))...)
		s.anyPool = s.timers
	} else {
		s.plain, err = executor.New(append(opts, m.policy.option(), executor.WithWorkers(m.Core, m.Max),
			executor.WithQueue(m.order.NewQueue(m.QueueCap)), executor.WithMaxQueued(m.maxQueued))...)
		s.anyPool = s.plain
	}
	require.NoError(t, err)
	s.bulkhead, err = executor.NewLimitedIn(s.anyPool, m.lines[bulkhead].limits)
	require.NoError(t, err)
	s.keyed, err = executor.NewKeyedIn[int](s.executor(m.pathOf(firstKey)[1:]), m.lines[firstKey].limits)
	require.NoError(t, err)
	return s
}

func (c policyChoice) option() executor.Option {
	if c.isHandler() {
		return executor.WithRejectHandler(func(t executor.Task) executor.RejectPolicy { return c.policyFor(t.Priority()) })
	}
	return executor.WithRejectPolicy(executor.RejectPolicy(c))
}

// pathOf returns the lines that a task passes if it is submitted to the given one.
func (s *poolSpec) pathOf(line int) []int {
	switch {
	case line == noLine:
		return nil
	case line != bulkhead && s.keysInBulkhead:
		return []int{line, bulkhead}
	}
	return []int{line}
}

func (s *subject) locked(fn func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	fn()
}

func (s *subject) add(counter *int, n int) { s.locked(func() { *counter += n }) }

func (s *subject) executor(path []int) executor.Executor {
	switch {
	case len(path) == 0:
		return s.anyPool
	case path[0] == bulkhead:
		return s.bulkhead
	}
	return s.keyed.For(path[0])
}

// contextOf returns the context of a running task, or Background for 0.
func (s *subject) contextOf(id taskID) context.Context {
	if id == 0 {
		return context.Background()
	}
	return s.probes[id].ctx
}

func (s *subject) body(p *probe) func(context.Context) error {
	return func(ctx context.Context) error {
		if ids := s.handedBack.Load(); ids != nil {
			*ids = append(*ids, p.id)
			return nil
		}
		s.locked(func() { p.ctx, p.Runs, p.Running, p.Attempt = ctx, p.Runs+1, true, executor.Attempt(ctx) })
		defer s.locked(func() { p.Running, p.Attempt = false, 0 })
		o := <-p.orders
		for ; o.call != nil; o = <-p.orders {
			s.locked(func() { p.InWait = true })
			o.call(ctx)
			s.locked(func() { p.InWait = false })
		}
		switch o.end {
		case failed:
			return errFailed
		case panicked:
			panic(errPanic)
		case exited:
			runtime.Goexit()
		}
		return nil
	}
}

func (s *subject) options(p *probe) (opts []executor.TaskOption) {
	add := func(wanted bool, opt executor.TaskOption) {
		if wanted {
			opts = append(opts, opt)
		}
	}
	add(p.priority > 0, executor.Priority(p.priority))
	add(p.maxWait > 0, executor.MaxWait(p.maxWait))
	add(p.timeout > 0, executor.Timeout(p.timeout))
	add(p.detached, executor.Detached())
	add(p.coalesce, executor.Coalesce())
	add(p.catchUp, executor.CatchUp())
	add(p.stopOnError, executor.StopOnError())
	add(p.attempts > 0, executor.Retry(func(attempt int, _ error) (time.Duration, bool) { return p.retryDelay, attempt < p.attempts }))
	add(!p.hasFuture(), executor.OnDone(func(err error) {
		s.locked(func() { p.Results, p.Result = p.Results+1, fateOf(err) })
	}))
	if p.onFull != nil {
		opts = append(opts, executor.OnFull(*p.onFull))
	}
	for _, dep := range p.deps {
		opts = append(opts, executor.DependsOn(s.probes[dep].future))
	}
	return opts
}

// submit makes the call on a goroutine of its own, since it may block or run the task.
func (s *subject) submit(spec *taskSpec, ctxEnded bool) {
	p := &probe{taskSpec: spec, orders: make(chan order), cancel: func() {}}
	s.probes[p.id] = p
	ctx := s.contextOf(p.host)
	if p.cancellable {
		ctx, p.cancel = context.WithCancel(ctx)
	}
	if ctxEnded {
		p.cancel()
	}
	go func() {
		defer s.locked(func() { p.Submitted = true })
		future, err := s.call(ctx, p)
		s.locked(func() {
			if p.Refusal = fateOf(err); err == nil {
				p.future = future
			}
		})
	}()
}

func (s *subject) call(ctx context.Context, p *probe) (anyFuture, error) {
	e, body, opts := s.executor(p.path), s.body(p), s.options(p)
	switch p.method {
	case byExecute:
		return nil, e.Execute(func() { _ = body(ctx) })
	case byTryExecute:
		return nil, e.TryExecute(func() { _ = body(ctx) })
	case byExecuteContext:
		return nil, e.ExecuteContext(ctx, body, opts...)
	case byGo:
		return nil, s.groups[p.group].Go(ctx, body, opts...)
	case byTryGo:
		return nil, s.groups[p.group].TryGo(ctx, body, opts...)
	case bySchedule:
		return s.timers.Schedule(ctx, p.delay, body, opts...)
	case byFixedRate:
		return s.timers.ScheduleAtFixedRate(ctx, p.delay, p.period, body, opts...)
	case byFixedDelay:
		return s.timers.ScheduleWithFixedDelay(ctx, p.delay, p.period, body, opts...)
	case byCalendar:
		return s.timers.ScheduleOn(ctx, OnMultiplesOf(p.period), body, opts...)
	}
	return e.Submit(ctx, body, opts...)
}

// identify returns the IDs of tasks that were handed back. A task of Execute has no tag, so it runs them.
func (s *subject) identify(t *testing.T, tasks []executor.Task) (ids []taskID) {
	s.handedBack.Store(&ids)
	defer s.handedBack.Store(nil)
	for _, task := range tasks {
		require.NoError(t, task.Run(context.Background()))
	}
	return ids
}

func (p *probe) timerFuture() SeriesFuture {
	f, _ := p.future.(SeriesFuture)
	return f
}

func (p *probe) view() taskView {
	if p.future != nil {
		select {
		case <-p.future.Done():
			if p.Results == 0 {
				p.Results, p.Result = 1, fateOf(Refusal(p.future.Get(context.Background())))
			}
		default:
		}
		p.State = p.future.State()
	}
	v := p.taskView
	if p.Running && p.ctx.Err() != nil {
		v.Cause = fateOf(context.Cause(p.ctx))
	}
	return v.blurred(p.taskSpec)
}

// view reads the tasks first, since a call that locks the pool could make up for a lost wake-up.
func (s *subject) view() (v view) {
	var timers [maxTasks + 1]SeriesFuture
	s.mu.Lock()
	for id, p := range s.probes {
		if p != nil {
			v.Tasks[id], timers[id] = p.view(), p.timerFuture()
		}
	}
	for i, g := range s.groups {
		if v.Groups[i] = g.groupView; g.Group != nil {
			v.Groups[i].Ended = g.Context().Err() != nil
		}
	}
	v.Calls = s.calls
	s.mu.Unlock()
	v.Stopped, v.Stats, v.Paused = s.Context().Err() != nil, s.Stats(), s.Paused()
	v.Lines[bulkhead], v.KeyTotal = s.bulkhead.Stats(), s.keyed.Stats()
	for key, stats := range s.keyed.All() {
		v.Lines[key] = stats
	}
	for id, f := range timers {
		if f != nil {
			v.Tasks[id].Delay = f.Delay()
		}
	}
	return v
}

// abandon leaves no goroutine behind, so that a failure is not hidden by the bubble's own.
func (s *subject) abandon() {
	s.ShutdownNow()
	for _, p := range s.probes {
		if p != nil {
			close(p.orders)
			p.cancel()
		}
	}
}
