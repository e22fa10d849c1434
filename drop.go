package executor

// dropResult is the result of a task that is dropped for a reason. A nil reason stands for its context's.
func dropResult(reason *notRunError) result {
	r := result{outcome: canceled}
	if reason != nil {
		if r.err, r.quiet = reason, reason == errDiscarded; reason.discards {
			r.outcome = discarded
		}
	}
	return r
}

// beginWaitLocked sees to it that r's task, which has just been queued or held,
// stops waiting when its context or its MaxWait ends. It needs both locks.
func (p *Pool) beginWaitLocked(r *request) {
	t := r.Ref
	if t == nil || t.stage() != stageWaiting {
		return
	}
	if t.limitsWait() {
		l := t.linksLocked()
		l.expiry = &alarm{handler: (*waitLimit)(t)}
		p.alarms.setLocked(l.expiry, t.waitDeadline())
	}
	if r.signalKnown && (t.isHeld() || p.watcher.mustWatchLocked()) {
		p.watcher.watchLocked(t, r.signal)
	} else {
		p.watcher.deferLocked(t)
	}
}

// waitLimit is a task as the handler of the alarm for its MaxWait.
type waitLimit task

func (l *waitLimit) ringLocked() {
	t := (*task)(l)
	p := t.pool
	p.queue.delayLocked(t) // its due time may follow the wall clock
	if deadline := t.waitDeadline(); deadline > p.now() {
		p.alarms.setLocked(t.links.expiry, deadline)
	} else {
		p.dropLocked(t, errWaitedOut)
	}
}

// endWaitLocked undoes beginWaitLocked for a task that is neither queued nor held any more.
func (p *Pool) endWaitLocked(t *task, starts bool) {
	p.watcher.forgetLocked(t)
	if l := t.links; l != nil && l.expiry != nil {
		p.alarms.stopLocked(l.expiry)
	}
	if t.x != nil {
		for _, g := range t.x.gates {
			g.endWaitLocked(starts)
		}
	}
}

// withdrawLocked takes a waiting task out of the queue, or away from the gate that holds it. It needs both locks.
func (p *Pool) withdrawLocked(t *task) {
	if t.isHeld() {
		p.held.withdrawLocked(t)
	} else {
		p.queue.removeLocked(t)
	}
}

// dropLocked ends a waiting task. A nil reason stands for its context's.
func (p *Pool) dropLocked(t *task, reason *notRunError) {
	p.lockPut()
	if s := p.queue.source; s != nil && !t.isHeld() && (reason == nil || reason == errWaitedOut) {
		s.expired(t)
	}
	p.withdrawLocked(t)
	p.abandonLocked(t, reason)
}

// abandonLocked ends an accepted task that is neither queued nor held. Its
// callbacks run, and it is finished, once the caller has released the locks.
func (p *Pool) abandonLocked(t *task, reason *notRunError) {
	p.endWaitLocked(t, false)
	t.markDropped()
	p.counts.dropping++
	conclude := func(next *chores) {
		r := dropResult(reason)
		defer func() {
			p.lockToFinish(t)
			p.lockPut()
			p.finishLocked(t, r)
			if p.counts.dropping--; p.counts.dropping == 0 {
				p.dropLog.burstEndedLocked()
			}
			next.add(p.release())
		}()
		t.reportDrop(&r)
	}
	if t.dropCallsBack() {
		p.choresLocked().addCallback(conclude)
	} else {
		p.choresLocked().addQuick(conclude)
	}
}

// dropCallsBack reports whether the drop of t calls a hook, OnDone or the error handler.
func (t *task) dropCallsBack() bool {
	if len(t.pool.hooks) > 0 || t.x != nil && (len(t.x.onDone) > 0 || t.x.afterReport != nil) {
		return true
	}
	switch t.owner.(type) {
	case bareFunc, errorFunc:
		return !t.handedBack()
	}
	return false
}
