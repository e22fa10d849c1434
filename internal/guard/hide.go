package guard

import "errors"

// Hide returns an error that has the text of err, and matches all that err does
// except target. That is err itself, unless err matches target.
func Hide(err, target error) error {
	matches := false
	Catch(func() { matches = errors.Is(err, target) }) // the error's methods are user code
	if matches {
		return &hidingError{err, target}
	}
	return err
}

// hidingError has no Unwrap, through which errors.Is would find hidden after all.
type hidingError struct{ err, hidden error }

func (e *hidingError) Error() string        { return e.err.Error() }
func (e *hidingError) Is(target error) bool { return target != e.hidden && errors.Is(e.err, target) }
func (e *hidingError) As(target any) bool   { return errors.As(e.err, target) }
