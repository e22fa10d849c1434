package executor

import "github.com/executor/executor/internal/list"

// line is the bulkhead of one key: a number of slots, and the accepted tasks
// that wait outside the queue for one. A task holds its slot from before it is
// queued until it has finished. A submitter that waits for room holds none, or a
// nested wait behind it in the line could wait for ever. All of it is guarded by mu.
type line struct {
	limits     *Limits
	owner      interface{ forget() } // told when nothing refers to the line any more
	refs       int                   // its unfinished tasks, and submits under way
	running    int                   // slots taken
	ready      list.List[task]       // the slot holders that have not started
	waiting    list.List[task]       // the tasks without a slot, oldest first
	numWaiting int
	noRoom     waitList        // submitters that wait for a place
	lenders    waitList        // nested waits that wait for a slot to pass on
	node       list.Node[line] // its place in Pool.lines
}

func (ln *line) slotFree() bool { return ln.running < ln.limits.Running }
func (ln *line) hasRoom() bool  { return ln.numWaiting < ln.limits.Waiting }

// giveSlot gives t a slot of ln, if there is a line.
func (ln *line) giveSlot(t *task) {
	if ln != nil {
		ln.running++
		t.x.hasSlot = true
		ln.ready.Push(&t.x.inLine, t)
	}
}

// shareSlot lets borrower run on holder's slot, which passes on when the last of them ends.
func shareSlot(holder, borrower *task) {
	if holder.x.sharers == nil {
		holder.x.sharers = new(1)
	}
	*holder.x.sharers++
	borrower.x.hasSlot, borrower.x.sharers = true, holder.x.sharers
}

// inLine reports whether a task that has not started is without a slot of its line.
func (t *task) inLine() bool { return t.x != nil && t.x.line != nil && !t.x.hasSlot }

// holdInLine accepts r's task into its line. It needs both locks.
func (p *Pool) holdInLine(r *request) {
	p.accept(r)
	p.track(r)
	ln, t := r.line, r.Ref
	ln.waiting.Push(&t.x.inLine, t)
	if ln.numWaiting++; ln.numWaiting == 1 {
		p.lines.Push(&ln.node, ln)
	}
}

// leaveLine takes t out of its line's waiting tasks.
func (p *Pool) leaveLine(t *task) {
	ln := t.x.line
	ln.waiting.Remove(&t.x.inLine)
	if ln.numWaiting--; ln.numWaiting == 0 {
		p.lines.Remove(&ln.node)
	}
}

// advance gives free slots to waiting tasks, and free places to waiting submitters. It needs both locks.
func (p *Pool) advance(ln *line) {
	for {
		if t := ln.waiting.Front(); t != nil && ln.slotFree() {
			p.leaveLine(t)
			ln.giveSlot(t)
			t.x.exempt = true
			p.exempt++
			p.enqueue(entry{Ref: t})
			p.wakeAll(&ln.lenders)
			continue
		}
		w := ln.noRoom.Front()
		if w == nil || !ln.hasRoom() && !ln.slotFree() {
			return
		}
		if w.req.refusal(p) == nil {
			p.holdInLine(&w.req)
		}
		p.unblock(w)
	}
}

// passSlot is a line's part in the end of a task. It needs mu, and put too if anything waits in the line.
func (p *Pool) passSlot(t *task) {
	x, ln := t.x, t.x.line
	if x.sharers != nil {
		*x.sharers--
	}
	if x.hasSlot && (x.sharers == nil || *x.sharers == 0) {
		ln.running--
		p.advance(ln)
	}
	x.line, x.hasSlot, x.sharers = nil, false, nil
	p.releaseLine(ln)
}

func (p *Pool) releaseLine(ln *line) {
	if ln.refs--; ln.refs == 0 {
		p.wakeAll(&ln.lenders)
		ln.owner.forget()
	}
}
