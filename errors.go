package executor

import (
	"context"
	"errors"
	"fmt"

	"github.com/executor/executor/internal/guard"
	"github.com/executor/executor/internal/taskctx"
)

// Match these errors with [errors.Is]: most come wrapped with their details.
var (
	// ErrFull means that there was no room for a task, or that it waited longer than its [MaxWait].
	ErrFull = errors.New("executor: no room for the task")
	// ErrShutdown means that the pool has been shut down.
	ErrShutdown = taskctx.ErrShutdown
	// ErrInvalid means a bad argument. The call changed nothing.
	ErrInvalid = errors.New("executor: invalid argument")
	// ErrNotRun means that a task was accepted and never started. The same error also matches
	// the reason. The error of a task that ran never matches it, even if the task returned one that did.
	ErrNotRun = errors.New("executor: task did not run")
	// ErrDiscarded means that the [Discard] or [DiscardOldest] policy dropped a task, or that [Coalesce] replaced it.
	ErrDiscarded = errors.New("executor: task discarded by the rejection policy")
	// ErrGoexit means that a task or a callback called [runtime.Goexit].
	ErrGoexit = errors.New("executor: runtime.Goexit was called")
)

// PanicError is a recovered panic. The error is a *PanicError.
type PanicError struct {
	Value any    // what was passed to panic
	Stack []byte // the stack of the goroutine that panicked, at the panic
}

// Error describes the panic's value. It leaves out the stack.
func (e *PanicError) Error() string {
	if e == nil {
		return "<nil>"
	}
	return fmt.Sprintf("executor: panic: %v", e.Value)
}

// Unwrap returns Value if that is an error, and nil otherwise.
func (e *PanicError) Unwrap() error {
	if e == nil {
		return nil
	}
	err, _ := e.Value.(error)
	return err
}

// invalid returns an ErrInvalid. The message names the value, then the remedy.
func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalid, fmt.Sprintf(format, args...))
}

func panicError(p *guard.Panic) error { return &PanicError{Value: p.Value, Stack: p.Stack} }

// notRunError is the error of a task that was accepted and never started.
type notRunError struct {
	reason     error
	discards   bool // the task counts as Discarded
	dependency bool // reason is the failure of a dependency
}

func (e *notRunError) Error() string {
	if e.dependency {
		return fmt.Sprintf("%v: a dependency failed: %v", ErrNotRun, e.reason)
	}
	return fmt.Sprintf("%v: %v", ErrNotRun, e.reason)
}

func (e *notRunError) Is(target error) bool { return target == ErrNotRun }
func (e *notRunError) Unwrap() error        { return e.reason }

var (
	errWaitedTooLong = fmt.Errorf("%w within its MaxWait", ErrFull)

	errWaitedOut = &notRunError{reason: errWaitedTooLong}
	errDiscarded = &notRunError{reason: ErrDiscarded, discards: true}
	errCanceled  = &notRunError{reason: context.Canceled}
	errStopped   = &notRunError{reason: ErrShutdown}
)

// errorOfRun returns what a task that ran and returned err ends with. Callers take
// ErrNotRun to mean that a task had no effect, so a dropped child's must not show.
func errorOfRun(err error) error { return guard.Hide(err, ErrNotRun) }

// contextReason returns the error of a context that has ended, with its cause if that says more.
func contextReason(ctx context.Context) error {
	err, cause := ctx.Err(), context.Cause(ctx)
	switch {
	case err == nil: // it has closed its Done channel, and is about to have an error
		return context.Canceled
	case errors.Is(cause, ErrNotRun), errors.Is(cause, ErrDiscarded):
		// Another task's fate must not pass for this one's.
		return fmt.Errorf("%w: %s", err, cause.Error())
	case errors.Is(cause, err):
		return cause
	}
	return fmt.Errorf("%w: %w", err, cause)
}
