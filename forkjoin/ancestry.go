package forkjoin

// A join asks whether one task descends from another: see wait.mayRun. Tasks link
// to their parents for that, and two things keep the walk short at any depth.
//
//   - Only tasks that have not ended are asked about, so links skip those that have.
//     That also lets ended tasks, and their results, be collected.
//   - A deep task has a second link, which jumps over 2^n - 1 generations. A task
//     joins its parent's jump and the next into one if they are equally long, and
//     else jumps to its parent. Any ancestor is then a logarithmic number of links away.

// minJumpDepth is the depth from which tasks have jumps. Most programs never reach it.
const minJumpDepth = 64

// descendsFrom reports whether a, which has not ended, forked t or an ancestor of t.
func (t *task) descendsFrom(a *task) bool {
	p := t.parent.Load()
	for p != nil && p.depth > a.depth {
		p = p.stepToward(a.depth)
	}
	return p == a
}

// stepToward returns an ancestor of t, or nil. It passes over no unfinished task of
// the given depth. t must have started.
func (t *task) stepToward(depth int64) *task {
	if j := t.jump.Load(); j != nil && j.depth >= depth {
		return j
	}
	return t.skipEndedParents()
}

// skipEndedParents links t, which must have started, to its nearest ancestor that
// has not ended, and returns that. It halves the path on its way, for the next walk.
// Several goroutines may do so at once, since any link over ended tasks is a right one.
func (t *task) skipEndedParents() *task {
	p := t.parent.Load()
	if p == nil || !p.ended() {
		return p
	}
	for p != nil && p.ended() {
		next := p.parent.Load()
		if next != nil && next.ended() {
			next = next.parent.Load()
			p.parent.Store(next)
		}
		p = next
	}
	t.parent.Store(p)
	return p
}

// setJump gives a deep task its jump. The worker that runs t calls it first.
func (t *task) setJump() {
	target := t.skipEndedParents()
	if target == nil {
		return
	}
	if first := target.jump.Load(); first != nil && first.jumpOrder == target.jumpOrder {
		if second := first.jump.Load(); second != nil {
			t.jumpOrder, target = first.jumpOrder+1, second
		}
	}
	t.jump.Store(target)
}
