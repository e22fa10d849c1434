package forkjoin

// Join runs a and b, in parallel if a worker is free, and returns when both have
// ended. If either panics or exits, Join passes that on once the other has ended.
//
// It is the cheapest way to fork: unless b is stolen, Join itself allocates nothing.
func Join(w *Worker, a, b func(*Worker)) {
	if a == nil || b == nil {
		panic(errNilFunc)
	}
	t := w.spareTask()
	t.body = funcBody(b)
	w.fork(t)

	pending := true
	defer func() {
		if pending { // Goexit, in a or in a task that await ran
			retryOnGoexit(func() { w.await(t) })
		}
	}()
	errA := w.catch(a)
	var errB error
	if w.deque.Newest() == t && w.deque.Pop() != nil {
		// Nobody else can reach t now, so b needs no claim and t no end.
		pending, t.body = false, nil
		w.spare = append(w.spare, t)
		errB = w.catch(b)
	} else {
		w.await(t)
		pending, errB = false, t.err
	}
	if errA != nil {
		propagate(errA)
	}
	if errB != nil {
		propagate(errB)
	}
}

// A Task is the result, ready or not, of a function given to [Fork]. Joining a
// Task that did not come from Fork panics with [executor.ErrInvalid].
type Task[T any] struct {
	task  task
	fn    func(*Worker) T // cleared by the worker that runs it
	value T               // written before the task ends
}

// Fork makes fn available to the pool's workers and returns at once. The function
// runs exactly once before the call ends, whether or not the task is joined.
func Fork[T any](w *Worker, fn func(*Worker) T) *Task[T] {
	if fn == nil {
		panic(errNilFunc)
	}
	t := &Task[T]{fn: fn}
	t.task.call, t.task.body = w.current().call, t
	if w.deque.Len() >= w.sweepAt {
		w.sweep()
	}
	w.fork(&t.task)
	return t
}

func (t *Task[T]) run(w *Worker) {
	fn := t.fn
	t.fn = nil
	t.value = fn(w)
}

// Join returns the task's result once its function has ended, or passes on its
// panic or Goexit. It does not wait for tasks that the function forked and left unjoined.
//
// w is the worker of the task that joins. A Task may be joined any number of times,
// and by any task that would come after it if Fork were a plain call. A task that
// joins one of its ancestors, or a task that waits for one, can deadlock.
func (t *Task[T]) Join(w *Worker) T {
	if t == nil || t.task.call == nil {
		panic(errZeroTask)
	}
	if !t.task.ended() {
		w.await(&t.task)
	}
	if t.task.err != nil {
		propagate(t.task.err)
	}
	return t.value
}

// await returns when t has ended, and runs what it safely can until then.
func (w *Worker) await(t *task) {
	if t.call != w.current().call {
		if !t.claimed.Load() && t.call.acquire() {
			runAsGuest(t)
		}
	} else if t.claim() {
		w.popClaimed()
		w.run(t)
	}
	if t.ended() {
		return
	}
	for waiting := (&wait{joiner: w.task, awaited: t}); !t.ended(); {
		var next *task
		if own := w.deque.Newest(); own != nil && waiting.mayRun(own) {
			next = w.deque.Pop()
		} else {
			next = w.findTask(waiting, true)
		}
		if next != nil && next.claim() {
			w.run(next)
		}
	}
}

// A wait says what a worker without work is waiting for. It is immutable, and
// its fields are nil if the worker is idle rather than in a join.
type wait struct{ joiner, awaited *task }

// mayRun reports whether the waiting worker may run t.
//
// What a join runs goes on top of the joiner's stack, so the joiner cannot go on
// until that returns. If any task would do, one that joins the joiner would deadlock,
// a Goexit could end another call, and the stack could grow with the number of
// tasks. So a join runs only descendants of the joiner or of the awaited task.
// If Fork were a plain call, those would all end before the joiner does. Each
// stack and each join thus leads to tasks earlier in that order, never in a circle.
func (wt *wait) mayRun(t *task) bool {
	return wt.joiner == nil ||
		t.call == wt.joiner.call && (t.descendsFrom(wt.joiner) || t.descendsFrom(wt.awaited))
}
