package executor

import (
	"errors"
	"fmt"

	"github.com/executor/executor/internal/guard"
)

// failure is how a task of a batch has failed, or why it was refused.
type failure struct {
	err    error
	common bool // it is a drop, a refusal or the echo of a cancellation, which many tasks may share
}

func failureOf(r result) failure { return failure{r.err, !r.ran || r.interrupted} }

// reason returns what a common failure shares with others of its kind, and "" for
// any other. It calls the error's methods, so it must not be called under a lock.
func (f failure) reason() (reason string) {
	err := f.err
	if dropped, ok := err.(*notRunError); ok { //nolint:errorlint // straight from the pool
		err = dropped.reason
	}
	if f.common {
		guard.Catch(func() { reason = err.Error() })
	}
	return reason
}

// errorSet collects the errors of a batch, and counts those that share a reason. Its zero value is empty.
type errorSet struct {
	errs     []*repeatedError
	byReason map[string]*repeatedError
}

// repeatedError is the error of several tasks that ended for one reason.
type repeatedError struct {
	err     error
	dropped bool // err matches ErrNotRun
	count   int
}

func (e *repeatedError) Error() string { return fmt.Sprintf("%v (%d tasks)", e.err, e.count) }
func (e *repeatedError) Unwrap() error { return e.err }

func (s *errorSet) add(err error, reason string) {
	e := s.byReason[reason]
	if e == nil {
		e = &repeatedError{err: err}
		s.errs = append(s.errs, e)
		if reason != "" {
			if s.byReason == nil {
				s.byReason = map[string]*repeatedError{}
			}
			s.byReason[reason] = e
		}
	}
	e.count++
	// A drop matches all that a refusal for the same reason does, and ErrNotRun as well.
	if _, dropped := err.(*notRunError); dropped && !e.dropped { //nolint:errorlint // straight from the pool
		e.err, e.dropped = err, true
	}
}

// join returns the errors as one, or nil.
func (s *errorSet) join() error {
	errs := make([]error, len(s.errs))
	for i, e := range s.errs {
		if errs[i] = e.err; e.count > 1 {
			errs[i] = new(*e)
		}
	}
	return errors.Join(errs...)
}
