package executor

import (
	"context"
	"slices"
	"sync"

	"github.com/executor/executor/internal/guard"
	"github.com/executor/executor/internal/taskctx"
)

// WorkerLocal gives each worker a value of its own, such as a connection or a
// buffer. Make one with [NewWorkerLocal]; it may serve several pools.
//
// No two unfinished tasks share a value: a task on a caller or a lent worker gets
// one of its own, which is closed when it ends. A worker's is closed on its
// goroutine when it exits, before the pool terminates, and after a task that used it panicked.
type WorkerLocal[T any] struct {
	open  func(context.Context) (T, error) // immutable
	close func(T)                          // immutable
}

// NewWorkerLocal returns a WorkerLocal whose values come from open. close may be nil.
func NewWorkerLocal[T any](open func(context.Context) (T, error), close func(T)) *WorkerLocal[T] {
	return &WorkerLocal[T]{open, close}
}

var errNotInTask = invalid("the context is not that of a running task; call WorkerLocal.Get with the context that the task was given")

// Get returns the value of the worker that runs the task whose context is ctx. At
// first use it opens the value, on the calling goroutine and with ctx, which ends
// with the task. If that fails, Get returns the error and tries again next time.
// With any other context it returns [ErrInvalid].
func (l *WorkerLocal[T]) Get(ctx context.Context) (value T, err error) {
	switch {
	case l == nil || l.open == nil:
		return value, invalid("the WorkerLocal has no open function; pass one to NewWorkerLocal")
	case ctx == nil:
		return value, errNilContext
	}
	c := taskctx.Nearest[*place](ctx)
	if c == nil {
		return value, errNotInTask
	}
	locals := &c.Data.locals
	v, isNew, err := locals.find(ctx, c, l)
	if err != nil {
		return value, err
	}
	if !isNew {
		return *v.value.(*T), nil
	}
	return l.openValue(ctx, c, v)
}

// openValue fills in a value that find has just made.
func (l *WorkerLocal[T]) openValue(ctx context.Context, c *runContext, v *localValue) (value T, err error) {
	opened := false
	defer func() {
		if kept := c.Data.locals.endOpening(c, v, opened); opened && !kept {
			v.close()
			value, err = *new(T), errNotInTask
		}
	}()
	got, err := l.open(ctx)
	if err != nil {
		return value, err
	}
	opened, v.value, v.close = true, &got, func() {
		if l.close != nil {
			l.close(got)
		}
	}
	return got, nil
}

// localValues is the values of one place. A task may call Get from several goroutines.
type localValues struct {
	mu     sync.Mutex
	byKey  map[any]*localValue // guarded by mu
	opened []*localValue       // guarded by mu: in the order of opening
	used   []*localValue       // guarded by mu: those that the present task has got
}

type localValue struct {
	key     any           // immutable: its *WorkerLocal
	value   any           // a *T; set before opening ends
	close   func()        // likewise
	opening chan struct{} // guarded by mu; closed, and set to nil, when open has returned
	used    bool          // guarded by mu
}

// find returns the value for key. If it is new, the caller must open it and call endOpening.
func (ls *localValues) find(ctx context.Context, c *runContext, key any) (v *localValue, isNew bool, err error) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for c.Mark() {
		if v = ls.byKey[key]; v == nil {
			if ls.byKey == nil {
				ls.byKey = map[any]*localValue{}
			}
			v = &localValue{key: key, opening: make(chan struct{})}
			ls.byKey[key] = v
			return v, true, nil
		}
		if v.opening == nil {
			ls.useLocked(v)
			return v, false, nil
		}
		if err := ls.awaitOpeningLocked(ctx, v.opening); err != nil {
			return nil, false, err
		}
	}
	return nil, false, errNotInTask
}

// awaitOpeningLocked waits for another goroutine's open. It releases mu meanwhile.
func (ls *localValues) awaitOpeningLocked(ctx context.Context, opening <-chan struct{}) error {
	ls.mu.Unlock()
	defer ls.mu.Lock()
	select {
	case <-opening:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (ls *localValues) useLocked(v *localValue) {
	if !v.used {
		v.used, ls.used = true, append(ls.used, v)
	}
}

// endOpening keeps v, and reports true, if it was opened and its task is still running.
func (ls *localValues) endOpening(c *runContext, v *localValue, opened bool) (kept bool) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	close(v.opening)
	if v.opening = nil; !opened || !c.Mark() {
		delete(ls.byKey, v.key)
		return false
	}
	ls.opened = append(ls.opened, v)
	ls.useLocked(v)
	return true
}

// endTask closes the values that must not outlast t, which has got some.
func (at *place) endTask(t *task, panicked bool) {
	at.locals.closeIf(t.pool, t, at.guest || panicked, false)
}

// close closes all the values of a worker that exits.
func (at *place) close() { at.locals.closeIf(at.pool, nil, true, true) }

// closeIf closes, the latest first, the values that the present task has used, or
// the others, or both. Afterwards none counts as used. t may be nil.
func (ls *localValues) closeIf(p *Pool, t *task, used, unused bool) {
	var closing []*localValue
	ls.mu.Lock()
	if used || unused {
		ls.opened = slices.DeleteFunc(ls.opened, func(v *localValue) bool {
			if v.used && !used || !v.used && !unused {
				return false
			}
			delete(ls.byKey, v.key)
			closing = append(closing, v)
			return true
		})
	}
	for _, v := range ls.used {
		v.used = false
	}
	clear(ls.used)
	ls.used = ls.used[:0]
	ls.mu.Unlock()
	slices.Reverse(closing)
	guard.Each(closing, func(v *localValue) { p.guard(t, v.close) })
}
