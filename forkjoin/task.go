package forkjoin

import (
	"runtime"
	"runtime/debug"
	"sync/atomic"

	"github.com/executor/executor"
)

// A task is a function that a worker may run: a fork, the second half of a Join,
// or the root of a call. Whoever claims it runs it. A join may claim a task that
// is still in a deque, so whoever takes one out of a deque must claim it too.
//
// Join reuses a task that it pops itself, while a thief may still be looking at
// it. So until it has stolen a task, a thief reads only call and parent.
type task struct {
	call   *call                // immutable
	parent atomic.Pointer[task] // the task that forked it, or an ancestor if those between have ended
	depth  int64                // more than its parent's; set before it is pushed
	body   body                 // set before it is pushed; cleared by the worker that runs it
	err    error                // its panic or Goexit; written before it ends

	latch     atomic.Pointer[latch] // nil until a join parks on it or it ends
	jump      atomic.Pointer[task]  // a distant ancestor, while a deep task runs: see ancestry.go
	claimed   atomic.Bool
	jumpOrder uint8 // equal for jumps of equal length; set before the body runs
}

type body interface{ run(*Worker) }

// funcBody is the body of a task that has no result.
type funcBody func(*Worker)

func (f funcBody) run(w *Worker) { f(w) }

// A latch is closed when its task ends.
type latch chan struct{}

// endedLatch is the latch of every task that has ended. Only its address is used.
var endedLatch = new(latch)

func (t *task) claim() bool { return !t.claimed.Load() && t.claimed.CompareAndSwap(false, true) }

func (t *task) ended() bool { return t.latch.Load() == endedLatch }

// watch returns a channel that is closed when t ends, or nil if it has ended.
func (t *task) watch() latch {
	if t.latch.Load() == nil {
		l := make(latch)
		t.latch.CompareAndSwap(nil, &l)
	}
	return *t.latch.Load()
}

// end publishes t's outcome. It first unlinks the ancestors that have ended, or
// else tasks that each fork the next and return would form an ever longer chain.
func (t *task) end(err error) {
	if p := t.parent.Load(); p != nil && p.ended() {
		t.skipEndedParents()
	}
	if t.depth >= minJumpDepth {
		t.jump.Store(nil)
	}
	t.body, t.err = nil, err
	if l := t.latch.Swap(endedLatch); l != nil {
		close(*l)
	}
}

// run runs t, which w has claimed, and ends it whether it returns, panics or exits.
func (w *Worker) run(t *task) {
	outer, err, exited := w.task, executor.ErrGoexit, true
	defer func() {
		if exited {
			t.call.fail(err)
		}
		w.task = outer
		t.end(err)
	}()
	if t.depth >= minJumpDepth {
		t.setJump()
	}
	w.task = t
	err = w.catch(t.body.run)
	exited = false
}

// catch calls fn. If that panics, it fails w's call and returns the *PanicError.
func (w *Worker) catch(fn func(*Worker)) error {
	p := w.try(fn)
	if p == nil {
		return nil
	}
	if p == nilPanic {
		p = &executor.PanicError{Stack: debug.Stack()}
	}
	w.call.fail(p)
	return p
}

// nilPanic is what try returns for panic(nil) under GODEBUG=panicnil=1. Only its address is used.
var nilPanic = new(executor.PanicError)

// try is a frame of its own because only its return tells a panic(nil) from a
// Goexit. It takes no stack trace for those: a Goexit passes through every try on
// the stack, and each trace would walk all the rest.
func (w *Worker) try(fn func(*Worker)) (p *executor.PanicError) {
	returned := false
	defer func() {
		if returned {
			return
		}
		v := recover()
		if v == nil {
			p = nilPanic
		} else if p, _ = v.(*executor.PanicError); p == nil { // else a join is passing it on
			p = &executor.PanicError{Value: v, Stack: debug.Stack()}
		}
	}()
	fn(w)
	returned = true
	return nil
}

// propagate ends the calling task the way that a task with this failure ended.
func propagate(err error) {
	if err == executor.ErrGoexit { //nolint:errorlint // a panic whose value wraps ErrGoexit is still a panic
		runtime.Goexit()
	}
	panic(err)
}

// retryOnGoexit calls f on a new goroutine, and again each time that Goexit cuts it
// short. It lets a goroutine that is exiting finish the tasks that it must: on its
// own stack, each further Goexit would pile up on top of the last.
func retryOnGoexit(f func()) {
	for returned := false; !returned; {
		done := make(chan struct{})
		go func() {
			defer close(done)
			f()
			returned = true
		}()
		<-done
	}
}
