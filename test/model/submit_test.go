package model_test

import (
	"fmt"
	"reflect"
	"time"

	"github.com/executor/executor"
)

// A script acts at whole milliseconds. Each task's timers are off those by a number
// of nanoseconds that is theirs alone, so that few things are due at once.
func (p *player) pickTime(id taskID, timer int) time.Duration {
	return time.Duration(p.pick(4))*time.Millisecond + time.Duration(timer*maxTasks+int(id))
}

func (p *player) pickPath() []int {
	if !p.features.lines || p.oneIn(4) {
		return nil
	}
	return p.model().pathOf(pickOf(p, firstKey, firstKey, secondKey, bulkhead))
}

// pickHost returns a running task whose context can make a call nested, or 0.
func (p *player) pickHost() taskID {
	return p.pickTask(func(t *task) bool { return t.stage == running && !t.bare() && t.cause == 0 })
}

// pickFuture returns a task whose future the script has, or 0.
func (p *player) pickFuture(unresolved bool) taskID {
	return p.pickTask(func(t *task) bool { return p.pool.probes[t.id].future != nil && (!unresolved || t.stage != ended) })
}

func (p *player) submit() {
	m := p.model()
	if m.last == maxTasks {
		p.script = nil
		return
	}
	s := &taskSpec{id: m.last + 1, path: p.pickPath()}
	s.method = pickOf(p, byExecute, byTryExecute, byExecuteContext, bySubmit, bySubmit, bySubmit, bySubmit, bySubmit)
	if group := p.pickGroup(); group > 0 && p.oneIn(2) {
		s.group, s.path, s.method = group, m.groups[group].path, pickOf(p, byGo, byGo, byGo, byTryGo)
	} else if m.scheduled && p.oneIn(2) {
		p.pickSchedule(s)
	}
	if !s.bare() {
		p.pickOptions(s)
		p.pickHolds(s)
	}
	ctxEnded := s.cancellable && p.oneIn(16)
	p.note("%v%s", s, map[bool]string{true: ", with an ended context"}[ctxEnded])
	p.pool.submit(s, ctxEnded)
	p.apply(func(m *model) { m.submit(s, ctxEnded) })
}

func (p *player) pickSchedule(s *taskSpec) {
	s.path, s.delay = nil, time.Duration(p.pick(6)-1)*time.Millisecond
	if s.method = pickOf(p, bySchedule, bySchedule, bySchedule, byFixedRate, byFixedRate, byFixedDelay, byCalendar); s.method != bySchedule {
		s.period, s.stopOnError = time.Duration(1+p.pick(2))*time.Millisecond, p.oneIn(3)
		s.catchUp = s.method == byFixedRate && p.oneIn(3)
	}
}

func (p *player) pickOptions(s *taskSpec) {
	if s.cancellable = p.oneIn(2); p.oneIn(2) {
		return
	}
	s.priority = p.pick(3)
	if s.group == 0 && p.oneIn(4) {
		s.onFull = new(executor.RejectPolicy(p.pick(5)))
		if p.model().scheduled {
			*s.onFull = pickOf(p, executor.Block, executor.Discard)
		}
	}
	if !s.series() && p.oneIn(3) {
		s.maxWait = p.pickTime(s.id, 0)
	}
	if p.oneIn(4) {
		s.timeout = p.pickTime(s.id, 1)
	}
	if p.oneIn(2) {
		s.host = p.pickHost()
	}
	s.detached = s.group == 0 && (s.host != 0 || p.oneIn(4))
}

// pickHolds adds the options under which a task waits without a worker.
func (p *player) pickHolds(s *taskSpec) {
	if s.series() {
		return
	}
	if p.features.retries && p.oneIn(2) {
		if s.attempts = 2 + p.pick(3); !p.oneIn(3) {
			s.retryDelay = p.pickTime(s.id, 2)
		}
	}
	s.coalesce = p.features.coalesce && s.path != nil && s.group == 0 && p.oneIn(2)
	for p.features.dependencies && !s.coalesce && len(s.deps) < 2 && p.oneIn(3) {
		if dep := p.pickFuture(!p.oneIn(6)); dep != 0 {
			s.deps = s.deps.with(dep)
		}
	}
}

func (s *taskSpec) String() string {
	text := fmt.Sprintf("%d: %s", s.id, s.method)
	add := func(name string, value any) {
		if !reflect.ValueOf(value).IsZero() {
			text += fmt.Sprintf(", %s %v", name, value)
		}
	}
	add("lines", s.path)
	add("group", s.group)
	add("nested in", s.host)
	add("priority", s.priority)
	add("cancellable", s.cancellable)
	add("detached", s.detached)
	add("coalesce", s.coalesce)
	add("max wait", s.maxWait)
	add("timeout", s.timeout)
	add("attempts", s.attempts)
	add("retry delay", s.retryDelay)
	add("delay", s.delay)
	add("period", s.period)
	add("catch up", s.catchUp)
	add("stop on error", s.stopOnError)
	if s.onFull != nil {
		text += fmt.Sprint(", on full ", *s.onFull)
	}
	if s.deps != "" {
		text += fmt.Sprint(", depends on ", []taskID(s.deps))
	}
	return text
}
