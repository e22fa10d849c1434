package executor

import "strings"

// RejectPolicy says what happens to a task that finds no room: the queue is
// full and the pool has its maximum of workers. After shutdown no policy is consulted.
type RejectPolicy int

const (
	// Block waits for room, the context's end or shutdown. Waiters are served
	// in order, and none starves. A nested submit does not wait: it is accepted beyond the capacity.
	Block RejectPolicy = iota
	// Abort returns [ErrFull].
	Abort
	// CallerRuns runs the task on the submitter's goroutine, with the same hooks,
	// counters and panic handling. Where that would break an order or a limit (in
	// a full line, while the pool is paused, or for a task with [Retry] or
	// [DependsOn]) it acts as Block.
	CallerRuns
	// Discard returns nil and drops the new task with [ErrDiscarded].
	Discard
	// DiscardOldest drops the oldest queued task with [ErrDiscarded], and queues
	// the new one. In a priority queue the victim is the oldest of the lowest
	// priority, the new task included; in a custom order it is the one popped. A
	// task that was held before it was queued takes no room, so it is passed over.
	// With nothing queued, the new task is dropped.
	DiscardOldest
)

// String returns the policy's name, such as "CallerRuns".
func (p RejectPolicy) String() string {
	return enumName("RejectPolicy", int(p), "Block", "Abort", "CallerRuns", "Discard", "DiscardOldest")
}

// checkPolicy returns an error if a pool of this kind cannot follow the policy.
func (k poolKind) checkPolicy(policy RejectPolicy) error {
	switch {
	case policy < Block || policy > DiscardOldest:
		return invalid("%v is not a policy; use Block, Abort, CallerRuns, Discard or DiscardOldest", policy)
	case k == singlePool && policy == CallerRuns:
		return invalid("CallerRuns would run a task beside the one worker of NewSingle; use Block, or NewFixed(1)")
	case k == scheduledPool && (policy == CallerRuns || policy == DiscardOldest):
		return invalid("%v does not apply to a ScheduledPool; use Block, Abort or Discard", policy)
	}
	return nil
}

// ParseRejectPolicy returns the policy with the given name. It ignores case,
// surrounding space, and a hyphen, underscore or space between words, so
// "DiscardOldest", "discard-oldest" and " DISCARD_OLDEST " are all the same.
func ParseRejectPolicy(s string) (RejectPolicy, error) {
	name := strings.NewReplacer("-", "", "_", "", " ", "").Replace(strings.TrimSpace(s))
	for policy := Block; policy <= DiscardOldest; policy++ {
		if strings.EqualFold(name, policy.String()) {
			return policy, nil
		}
	}
	return Block, invalid("%q is not a policy; use Block, Abort, CallerRuns, Discard or DiscardOldest", s)
}

// rejectLocked is step 4 of admission. It is called with both locks. If it decides
// the submit it releases them; otherwise it holds them again, and admission starts over.
func (p *Pool) rejectLocked(r *request, lack shortage) (decided bool, err error) {
	policy := p.policy
	switch t := r.Ref; {
	case r.try:
		return true, p.refuseAndUnlock(r, ErrFull)
	case r.policyKnown:
		policy = r.policy
	case t != nil && t.x != nil && t.x.hasOnFull:
		policy = t.x.onFull
	case r.scope != nil:
		policy = Block
	case p.rejectHandler != nil:
		p.askRejectHandlerLocked(r)
		return false, nil
	}
	switch {
	case policy == Abort:
		if !p.displaceLocked(r, lack) {
			return true, p.refuseAndUnlock(r, ErrFull)
		}
		p.unlock()
	case policy == Discard, policy == DiscardOldest:
		p.discardLocked(r, lack, policy == DiscardOldest)
		p.unlock()
	case policy == CallerRuns && !p.life.paused && r.mayRunOnCaller(p, lack):
		t := r.recordLocked(p)
		p.acceptLocked(r)
		p.passGatesLocked(t)
		claimed := p.claimAsGuestLocked(t)
		p.runAndFinish(t, claimed, p.release())
	case !r.parentKnown && r.ctx != nil:
		r.findParentLocked(p)
		return false, nil
	case r.parent != nil:
		r.overflow = true
		return false, nil
	default:
		r.policy, r.policyKnown = policy, true
		if p.blockAndUnlock(r, lack); !r.accepted {
			p.lock()
			return false, nil
		}
	}
	return true, nil
}

// mayRunOnCaller reports whether CallerRuns would break no order or limit.
func (r *request) mayRunOnCaller(p *Pool, lack shortage) bool {
	return lack.room == &p.queue.room && (r.Ref == nil || r.Ref.x == nil || !r.Ref.x.needsPool)
}

// askRejectHandlerLocked asks the reject handler for r's policy. It releases both locks meanwhile.
func (p *Pool) askRejectHandlerLocked(r *request) {
	handler, t := p.rejectHandler, r.recordLocked(p)
	r.policy, r.policyKnown = Abort, true
	p.life.holds++
	returned := false
	defer func() {
		p.lock()
		p.life.holds--
		if !returned { // Goexit: the submit ends here
			_ = p.refuseAndUnlock(r, ErrFull)
		}
	}()
	p.unlock()
	p.guard(t, func() {
		policy := handler(t.handle())
		if err := p.kind.checkPolicy(policy); err != nil {
			p.alertError(t, err)
			return
		}
		r.policy = policy
	})
	r.inspect(p)
	returned = true
}

// discardLocked accepts r's task, and drops either it or an older one.
func (p *Pool) discardLocked(r *request, lack shortage, oldest bool) {
	t := r.recordLocked(p)
	var victim *task
	switch {
	case !oldest:
	case lack.gate != nil:
		if victim = lack.gate.evictLocked(); victim != nil {
			p.withdrawLocked(victim)
		}
	case lack.room == &p.queue.room, lack.room == &p.held.totalRoom:
		victim = p.queue.evictLocked(t)
	}
	if victim == nil {
		p.acceptLocked(r)
		p.abandonLocked(t, errDiscarded)
		return
	}
	p.acceptInPlaceOfLocked(r, victim, errDiscarded)
}

// displaceLocked accepts r's task in place of one that the source gives up, if it gives one up.
func (p *Pool) displaceLocked(r *request, lack shortage) bool {
	q := &p.queue
	if lack.room != &q.room || q.source == nil || q.backlogLocked() <= 0 {
		return false
	}
	victim, reason := q.source.displace()
	if victim != nil {
		p.acceptInPlaceOfLocked(r, victim, reason)
	}
	return victim != nil
}

// acceptInPlaceOfLocked drops victim, which has been withdrawn, and gives its room to r's task.
func (p *Pool) acceptInPlaceOfLocked(r *request, victim *task, reason *notRunError) {
	p.acceptLocked(r)
	if p.passGatesLocked(r.Ref) {
		p.queue.pushLocked(r.job, true)
	}
	p.beginWaitLocked(r)
	p.abandonLocked(victim, reason)
}
