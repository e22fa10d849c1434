package executor

// RejectPolicy says what happens to a task that finds no room: the queue is
// full and the pool has its maximum of workers. After shutdown no policy is consulted.
type RejectPolicy int

const (
	// Block waits for room, the context's end or shutdown. Waiters are served
	// in order. A nested submit does not wait: it is accepted beyond the capacity.
	Block RejectPolicy = iota
	// Abort returns [ErrFull].
	Abort
	// CallerRuns runs the task on the submitter's goroutine, with the same hooks,
	// counters and panic handling. Where that would break an order or a limit (in
	// a full line, or while the pool is paused) it acts as Block.
	CallerRuns
	// Discard returns nil and drops the new task with [ErrDiscarded].
	Discard
	// DiscardOldest drops the oldest queued task with [ErrDiscarded], and queues
	// the new one. In a priority queue the victim is the oldest of the lowest
	// priority, the new task included; in a custom order it is the one popped. A
	// task that has waited its turn in a line takes no room, so it is passed over.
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

// reject is step 4 of admission, for a request that found no room at gate. It
// is called with both locks. If it decides the submit it releases them;
// otherwise it holds them again, and admission starts over.
func (p *Pool) reject(r *request, gate *waitList) (decided bool, err error) {
	inLine := r.line != nil && gate == &r.line.noRoom
	policy := p.policy
	switch {
	case r.try:
		policy = Abort
	case r.batch != nil && !r.seated:
		policy = Block
	case r.chosen:
		policy = r.policy
	case r.Ref != nil && r.Ref.x != nil && r.Ref.x.overrides:
		policy = r.Ref.x.onFull
	case r.batch != nil:
		policy = Block
	case p.rejectHandler != nil:
		p.consult(r)
		return false, nil
	}
	switch {
	case policy == Abort:
		return true, p.refuse(r, ErrFull)
	case policy == Discard, policy == DiscardOldest:
		p.discard(r, policy == DiscardOldest, inLine)
		return true, nil
	case policy == CallerRuns && !inLine && !p.paused:
		t := r.record(p)
		p.accept(r)
		r.line.giveSlot(t)
		p.startGuest(t, nil)
		p.unlock()
		p.conclude(t)
		return true, nil
	case !r.probed && r.ctx != nil:
		p.probe(r)
	case r.nested:
		r.overflow = true
	default:
		if r.batch == nil || r.seated {
			r.policy, r.chosen = policy, true
		}
		p.block(r, gate)
		if r.accepted {
			return true, nil
		}
		p.lock()
	}
	return false, nil
}

// consult asks the reject handler for r's policy. It releases both locks meanwhile.
func (p *Pool) consult(r *request) {
	handler, t := p.rejectHandler, r.record(p)
	r.policy, r.chosen = Abort, true
	p.holds++
	p.unlock()
	returned := false
	defer func() {
		p.lock()
		p.holds--
		if !returned { // Goexit: the submit ends here
			_ = p.refuse(r, ErrFull)
		}
	}()
	p.guard(t, func() {
		policy := handler(t.handle())
		if err := p.kind.checkPolicy(policy); err != nil {
			p.alert(t, err)
			return
		}
		r.policy = policy
	})
	returned = true
}

// discard accepts r's task and drops either it or an older one. It is called
// with both locks, and releases them.
func (p *Pool) discard(r *request, oldest, inLine bool) {
	t := r.record(p)
	if oldest && inLine {
		if victim := r.line.waiting.Front(); victim != nil {
			p.holdInLine(r) // first, or a blocked submitter would get the victim's place
			p.drop(victim, errDiscarded)
			return
		}
	}
	p.accept(r)
	// What the free workers are about to take is not waiting, however slowly they wake.
	if oldest && !inLine && p.queued()-p.exempt > max(0, p.free()-p.exempt) {
		if e, ok := p.src.evict(t); ok {
			p.dequeued++
			r.line.giveSlot(t)
			p.track(r)
			p.enqueue(r.entry)
			t = p.recordOf(e)
		}
	}
	p.doom(t, errDiscarded)
	p.unlock()
	p.conclude(t)
}
