package executor

import (
	"errors"
	"fmt"
)

// Match these errors with [errors.Is]: most come wrapped with their details.
var (
	// ErrFull means that there was no room for a task, or that it waited longer than its [MaxWait].
	ErrFull = errors.New("executor: no room for the task")
	// ErrShutdown means that the pool has been shut down.
	ErrShutdown = errors.New("executor: pool is shut down")
	// ErrInvalid means a bad argument. The call changed nothing.
	ErrInvalid = errors.New("executor: invalid argument")
	// ErrNotRun means that a task was accepted and never started. The same error also matches the reason.
	ErrNotRun = errors.New("executor: task did not run")
	// ErrDiscarded means that the [Discard] or [DiscardOldest] policy dropped a task.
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
func (e *PanicError) Error() string { return fmt.Sprintf("executor: panic: %v", e.Value) }

// Unwrap returns Value if that is an error, and nil otherwise.
func (e *PanicError) Unwrap() error {
	err, _ := e.Value.(error)
	return err
}

// invalid returns an ErrInvalid. The message names the value, then the remedy.
func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalid, fmt.Sprintf(format, args...))
}
