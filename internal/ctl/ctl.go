// Package ctl is the arithmetic of the control word that executor and forkjoin
// share: a run state in the high 3 bits and a worker count in the low 29. The
// states and their legal moves are described in the root package's ctl.go.
package ctl

import "sync/atomic"

// State is a run state. States only ever increase.
type State uint32

// The run states, in the order in which a pool passes through them.
const (
	Running State = iota
	Shutdown
	Stop
	Tidying
	Terminated
)

const countBits = 29

// MaxWorkers is the largest count that the word holds.
const MaxWorkers = 1<<countBits - 1

// Value is one reading of a Word.
type Value uint32

// State returns the run state.
func (v Value) State() State { return State(v >> countBits) }

// Workers returns the worker count.
func (v Value) Workers() int { return int(v & MaxWorkers) }

// RunningWith reports whether the state is Running and there are at least n workers.
func (v Value) RunningWith(n int) bool { return v <= MaxWorkers && int(v) >= n }

func pack(s State, workers int) uint32 { return uint32(s)<<countBits | uint32(workers) }

// Word is the control word. Its zero value is Running with no workers.
type Word struct{ bits atomic.Uint32 }

// Load reads the state and the count together.
func (w *Word) Load() Value { return Value(w.bits.Load()) }

// AddWorker counts one more worker, unless there are limit already or the state
// is Stop or later. After true, the caller owes a RemoveWorker.
func (w *Word) AddWorker(limit int) bool {
	for {
		v := w.Load()
		if v.State() >= Stop || v.Workers() >= min(limit, MaxWorkers) {
			return false
		}
		if w.bits.CompareAndSwap(uint32(v), uint32(v)+1) {
			return true
		}
	}
}

// RemoveWorker counts one worker fewer. The caller owes an attempt to terminate.
func (w *Word) RemoveWorker() { w.bits.Add(^uint32(0)) }

// Advance moves to state s and keeps the count. It reports false, and changes
// nothing, if the state is s or later already.
func (w *Word) Advance(s State) bool {
	for {
		v := w.Load()
		if v.State() >= s {
			return false
		}
		if w.bits.CompareAndSwap(uint32(v), pack(s, v.Workers())) {
			return true
		}
	}
}

// Tidy moves from Shutdown or Stop to Tidying if no worker is left. It reports
// true to one caller only, who owes the Advance to Terminated.
func (w *Word) Tidy() bool {
	return w.bits.CompareAndSwap(pack(Shutdown, 0), pack(Tidying, 0)) ||
		w.bits.CompareAndSwap(pack(Stop, 0), pack(Tidying, 0))
}
