package forkjoin

import (
	"errors"
	"fmt"

	"github.com/executor/executor"
)

var (
	errNilContext = fmt.Errorf("%w: the context is nil: pass context.Background()", executor.ErrInvalid)
	errNilFunc    = fmt.Errorf("%w: the function is nil: pass the work to do", executor.ErrInvalid)
	errZeroPool   = fmt.Errorf("%w: the pool is nil or the zero value: make one with forkjoin.New", executor.ErrInvalid)
	errZeroTask   = fmt.Errorf("%w: the Task is nil or the zero value: make one with forkjoin.Fork", executor.ErrInvalid)
	errNoTask     = fmt.Errorf("%w: the Worker is running no task: use the one passed to the calling function", executor.ErrInvalid)
)

func notRun(reason error) error { return fmt.Errorf("%w: %w", executor.ErrNotRun, reason) }

// hideNotRun returns the error for a call that ran and ended with err. That is
// err itself, unless err matches ErrNotRun, as the error of some other call may.
func hideNotRun(err error) (result error) {
	if err == nil {
		return nil
	}
	result = err
	defer func() { _ = recover() }() // the methods of an error that is a nil pointer may panic
	if errors.Is(err, executor.ErrNotRun) {
		result = &ranError{err}
	}
	return result
}

// A ranError has the text of err, and matches all that err does except ErrNotRun.
// It has no Unwrap method, which would let errors.Is find ErrNotRun after all.
type ranError struct{ err error }

func (e *ranError) Error() string { return e.err.Error() }

func (e *ranError) Is(target error) bool {
	return target != executor.ErrNotRun && errors.Is(e.err, target)
}

func (e *ranError) As(target any) bool { return errors.As(e.err, target) }
