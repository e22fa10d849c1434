package model_test

import (
	. "github.com/executor/executor/internal/pooltest"
)

// replaceable returns the task whose place t would take, or nil.
func (m *model) replaceable(t *task) *task {
	if !t.coalesce {
		return nil
	}
	ln := &m.lines[t.path[0]]
	if old := &m.tasks[ln.newest]; ln.isLatest && old.waits() {
		return old
	}
	return nil
}

// superseded reports whether t has Coalesce, and the last such task at its key is a later one that waits.
func (m *model) superseded(t *task) bool {
	if !t.coalesce {
		return false
	}
	last := &m.tasks[m.lines[t.path[0]].coalescers.last()]
	return last != t && last.waits()
}

// arrive notes that t has come to a line, and reports whether it has taken the place in which another task waited.
func (m *model) arrive(t *task, line int) (placed bool) {
	ln := &m.lines[line]
	if !t.coalesce || line != t.path[0] {
		ln.isLatest = false
		return false
	}
	old := m.replaceable(t)
	ln.newest, ln.isLatest, ln.coalescers = t.id, true, ln.coalescers.with(t.id)
	if old == nil {
		return false
	}
	// One that is to return to a serial line without a slot may be ahead of older tasks. The new one goes behind them.
	if c := old.claims[line]; m.serial(line) && c.returning && !c.slot {
		m.drop(old, discarded)
		return false
	}
	for _, i := range t.path {
		t.claims[i], old.claims[i] = old.claims[i], claim{}
		m.lines[i].holders = m.lines[i].holders.replacing(old.id, t.id)
	}
	// Among tasks of another priority it has no place to take, and a custom order knows only Push.
	takePlace := func(l *idList, keepsPlace bool) {
		if t.stage, t.at, t.counted, placed = old.stage, old.at, old.counted, true; keepsPlace {
			*l = l.replacing(old.id, t.id)
		} else {
			*l = l.with(t.id)
		}
	}
	switch old.stage {
	case queued:
		takePlace(&m.queue, !m.scheduled && m.order != KindCustom && (m.order != KindPriority || t.priority == old.priority))
	case inLine:
		at := old.path[old.at]
		t.wasHeld = true
		takePlace(&m.lines[at].waiting, m.order != KindPriority || m.serial(at) || t.claims[at].returning || t.priority == old.priority)
	}
	m.drop(old, discarded)
	return placed
}
