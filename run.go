package executor

import (
	"context"
	"fmt"
	"runtime/debug"
	"time"
)

// start is the moment at which an accepted task, already out of the source,
// stops waiting. If its context or its MaxWait has run out unnoticed it is
// doomed instead. Either way the caller now owns it, and owes it perform and
// finish. If start reports true, the caller must also give it a context. It needs mu.
func (p *Pool) start(t *task) bool {
	switch {
	case t.watch != nil && closed(t.watch.done) && !t.detached():
		p.doom(t, nil)
		return false
	case t.limitsWait() && t.waitLeft(p.now()) < 0:
		p.doom(t, errWaitedOut)
		return false
	}
	p.endWait(t)
	t.stage = started
	p.active++
	return !t.recycled
}

// enter makes c the context of t, which runs in f. It needs mu.
func (c *runContext) enter(t *task, f *frame) {
	c.pool, c.frame, f.task, t.run = t.pool, f, t, c
}

// startGuest is start for a task on a caller or, if lender is not nil, on its worker.
func (p *Pool) startGuest(t *task, lender *runContext) {
	if p.start(t) {
		f := &frame{lender: lender}
		if lender != nil {
			f.worker = lender.frame.worker
		}
		new(runContext).enter(t, f)
		p.guests.Push(&f.node, t)
	}
}

// perform does the part of a started or doomed task that is user code: the body
// and the callbacks. If one of them calls Goexit, it still does the rest.
func (p *Pool) perform(t *task) {
	if t.stage == doomed {
		if t.err == nil {
			t.err = &notRunError{contextReason(t.ctx)}
		}
		p.report(t, nil, Outcome{})
		return
	}
	var (
		c         = t.run
		ctx       = t.ctx
		began     time.Duration
		stopClock context.CancelFunc
	)
	if len(p.hooks) > 0 {
		began = p.now()
	}
	if c != nil {
		if t.x != nil {
			ctx, stopClock = t.x.begin(ctx)
		}
		if c.parent, ctx = ctx, c; stopClock != nil {
			c.realize() // so that the Timeout and a later Cancel are seen in their order
		}
	}
	t.outcome, t.err = panicked, ErrGoexit // unless the body returns or panics
	defer func() {
		if c != nil {
			if c.close(); t.detached() {
				shed(c.parent)
			}
		}
		callIfSet(stopClock)
		var o Outcome
		if len(p.hooks) > 0 {
			o = Outcome{Err: t.err, Waited: max(0, began-t.since), Ran: p.now() - began}
		}
		p.report(t, ctx, o)
	}()
	inBody := false
	err := catch(func() {
		for i := range p.hooks {
			if before := p.hooks[i].BeforeExecute; before != nil {
				if next := before(ctx, t.handle()); next != nil {
					ctx = next
				}
			}
		}
		inBody = true
		err := t.body.run(ctx, true)
		if t.outcome, t.err = succeeded, err; err != nil {
			t.outcome = failed
		}
	})
	if err != nil {
		if t.err = err; inBody {
			_ = p.crashIfAsked(err)
		}
	}
}

// begin applies a task's options at its start. It returns the parent of the
// task's context, and what stops the clock of its Timeout, if it has one.
func (x *extras) begin(ctx context.Context) (context.Context, context.CancelFunc) {
	if x.series != nil {
		x.series.begin()
	}
	if x.detached {
		d := new(detachedContext)
		d.take(ctx)
		ctx = d
	}
	if x.timeout > 0 {
		timed, stop := context.WithTimeout(ctx, x.timeout)
		return &timedContext{timed, ctx}, stop
	}
	return ctx, nil
}

// failedRecord returns a record for a bare function that panicked or called Goexit.
func (p *Pool) failedRecord(err error) *task {
	return &task{pool: p, ctx: context.Background(), stage: started, outcome: panicked, err: err}
}

// catch calls fn, and returns a *PanicError if it panics. If fn calls Goexit, catch does not return.
func catch(fn func()) (err error) {
	returned := false
	defer func() {
		if !returned { // recover alone would miss panic(nil) under GODEBUG=panicnil=1
			err = &PanicError{Value: recover(), Stack: debug.Stack()}
		}
	}()
	fn()
	returned = true
	return nil
}

// crashIfAsked returns err, which is from catch, unless it is a panic that must crash the process.
func (p *Pool) crashIfAsked(err error) error {
	if err != nil && p.crash {
		crash(err)
	}
	return err
}

// crash panics on a goroutine of its own, where no caller or lender can recover,
// and never returns, so that no future resolves and lets the program exit first.
func crash(err error) {
	pe := err.(*PanicError) //nolint:errorlint // straight from catch
	go panic(fmt.Sprintf("%v\n\n%s", pe.Value, pe.Stack))
	select {}
}

// each calls fn for each item in turn, and goes on with the rest if a call ends in Goexit.
func each[T any](items []T, fn func(T)) {
	defer func() {
		if len(items) > 0 {
			each(items, fn)
		}
	}()
	for len(items) > 0 {
		item := items[0]
		items = items[1:]
		fn(item)
	}
}

func callIfSet(fn func()) {
	if fn != nil {
		fn()
	}
}
