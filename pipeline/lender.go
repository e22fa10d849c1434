package pipeline

import (
	"context"
	"sync"

	"github.com/executor/executor"
)

// lender lets a stage's tasks run on the worker of the task in which the loop
// runs, which may be the only worker that the pool has.
//
// Only a Future.Get with that task's context lends its worker. The reader cannot
// make that call, since it waits for input. Nor can the consumer: it would hold
// back the results that become ready while it runs a task or waits for a retry.
// So each task gets a goroutine that does nothing but call Get.
//
// The pool lends a worker to one such call at a time, in no set order. To keep the
// stage's tasks starting in the order of the input, each goroutine waits for its
// turn, which comes when the task before its own has started or been dropped.
type lender struct {
	ctx     context.Context // immutable; it never ends, since a Detached task needs the worker after the loop's end
	waiters sync.WaitGroup
	turn    chan struct{} // the reader's: closed when the next task's turn has come
}

// newLender returns nil if ctx is not that of a task, so there is no worker to lend.
func newLender(ctx context.Context) *lender {
	if executor.Attempt(ctx) == 0 {
		return nil
	}
	l := &lender{ctx: context.WithoutCancel(ctx), turn: make(chan struct{})}
	close(l.turn)
	return l
}

// wait outlasts the lender's goroutines.
func (l *lender) wait() {
	if l != nil {
		l.waiters.Wait()
	}
}

// submit is executor.Submit, and offers the task l's worker unless l is nil.
func submit[T any](ctx context.Context, l *lender, e executor.Executor, fn func(context.Context) (T, error), opts []executor.TaskOption) (*executor.Future[T], error) {
	if l == nil {
		return executor.Submit(ctx, e, fn, opts...)
	}
	turn, nextTurn := l.turn, make(chan struct{})
	passTurn := sync.OnceFunc(func() { close(nextTurn) })
	f, err := executor.Submit(ctx, e, func(ctx context.Context) (T, error) {
		passTurn()
		return fn(ctx)
	}, opts...)
	if err != nil {
		return nil, err
	}
	l.turn = nextTurn
	l.waiters.Go(func() {
		defer passTurn()
		<-turn
		_, _ = f.Get(l.ctx) // the consumer takes the result
	})
	return f, nil
}
