package forkjoin

import (
	"fmt"

	"github.com/executor/executor"
	"github.com/executor/executor/internal/guard"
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
func hideNotRun(err error) error {
	if err == nil {
		return nil
	}
	return guard.Hide(err, executor.ErrNotRun)
}
