package pipeline

import (
	"context"
	"errors"

	"github.com/executor/executor"
)

// window holds the items of a Map or MapUnordered that have been read and not
// yielded. The consumer waits for the item at the head of the queue, and yields it.
//
// An ordered window queues each item as it is added. An unordered one keeps a
// task pending until it is done, and an error in the input until no item before
// it is pending.
type window[T any] struct {
	*stage
	size    int  // immutable
	ordered bool // immutable

	// Guarded by mu.
	pending itemList[T] // in the order of the input
	queue   itemList[T] // in the order in which to yield them
}

// item is a task, or an error in the input.
type item[T any] struct {
	// The reader sets one of these before it adds the item.
	future   *executor.Future[T]
	inputErr error

	// Guarded by the window's mu.
	added, done bool // for an unordered window; a quick task is done before it is added
	prev, next  *item[T]
}

// add puts an item in the window, and then waits until there is room for another.
func (w *window[T]) add(it *item[T]) {
	w.mu.Lock()
	if w.ordered {
		w.enqueueLocked(it)
	} else {
		w.pending.push(it)
		it.added = true
		w.advanceLocked(it)
	}
	full := w.fullLocked()
	w.mu.Unlock()

	if full {
		w.awaitRoom(w.fullLocked)
	}
}

func (w *window[T]) fullLocked() bool { return w.pending.len+w.queue.len >= w.size }

func (w *window[T]) enqueueLocked(it *item[T]) {
	if w.queue.push(it); w.queue.len == 1 {
		w.output.send()
	}
}

// finish tells an unordered window that an item's task has ended.
func (w *window[T]) finish(it *item[T]) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if it.done = true; it.added {
		w.advanceLocked(it)
	}
}

// advanceLocked queues the pending item it if that is done, and then the errors that no task precedes.
func (w *window[T]) advanceLocked(it *item[T]) {
	if it.done {
		w.enqueueLocked(w.pending.remove(it))
	}
	for w.pending.len > 0 && w.pending.head.future == nil {
		w.enqueueLocked(w.pending.remove(w.pending.head))
	}
}

// drain yields the items as they become ready, and then the stage's last error.
func (w *window[T]) drain(yield func(T, error) bool) {
	ctx := context.Context(notNested{w.ctx})
	for it := w.head(); it != nil; {
		var v T
		err := it.inputErr
		if it.future != nil {
			if v, err = it.future.Get(ctx); err != nil && w.cutShort(err) {
				break
			}
		}
		w.mu.Lock()
		w.queue.remove(it)
		it = w.queue.head
		w.mu.Unlock()
		w.room.send()
		if !yield(v, err) {
			return
		}
		if it == nil {
			it = w.head()
		}
	}
	yieldError(yield, w.lastError())
}

// notNested hides the task that a context derives from, so that a wait with it
// lends no worker. That is the lender's job.
type notNested struct{ context.Context }

func (notNested) Value(any) any { return nil }

// head waits until the queue has an item, and returns it. It returns nil if none will come.
func (w *window[T]) head() *item[T] {
	for stopped := false; ; stopped = w.stopped() {
		w.mu.Lock()
		it, drained := w.queue.head, w.inputEnded && w.pending.len == 0
		w.mu.Unlock()
		if it != nil || drained || stopped {
			return it
		}
		select {
		case <-w.output:
		case <-w.ctx.Done():
		}
	}
}

// cutShort reports whether the error of a task, or of the wait for it, only repeats the end of the loop's context.
func (w *window[T]) cutShort(err error) bool {
	ended := w.loopCtx.Err()
	return ended != nil && (errors.Is(err, ended) || errors.Is(err, context.Cause(w.loopCtx)))
}

// close cancels the stage, and waits for its source and its tasks.
func (w *window[T]) close() {
	w.stage.close()
	w.mu.Lock()
	left := w.pending.appendTo(w.queue.appendTo(nil))
	w.mu.Unlock()
	for _, it := range left {
		if it.future != nil {
			<-it.future.Done()
		}
	}
}

// itemList is a doubly linked list. An item is in at most one.
type itemList[T any] struct {
	head, tail *item[T]
	len        int
}

func (l *itemList[T]) push(it *item[T]) {
	if it.prev = l.tail; l.tail == nil {
		l.head = it
	} else {
		l.tail.next = it
	}
	l.tail = it
	l.len++
}

// remove unlinks it, and returns it.
func (l *itemList[T]) remove(it *item[T]) *item[T] {
	if it.prev == nil {
		l.head = it.next
	} else {
		it.prev.next = it.next
	}
	if it.next == nil {
		l.tail = it.prev
	} else {
		it.next.prev = it.prev
	}
	it.prev, it.next = nil, nil
	l.len--
	return it
}

func (l *itemList[T]) appendTo(items []*item[T]) []*item[T] {
	for it := l.head; it != nil; it = it.next {
		items = append(items, it)
	}
	return items
}
