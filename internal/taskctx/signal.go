package taskctx

import (
	"context"
	"time"
)

// Signal is a context that tells when another has ended, without ever calling
// it. Web frameworks recycle their contexts, so whatever may outlast a task must
// not hold the task's own. The zero Signal never ends.
type Signal struct {
	done     <-chan struct{}
	canceler any // the other context's value for cancelerKey
}

// cancelerKey is the key by which the context package finds the cancellable
// context behind a wrapper. Answering it lets a child link itself to that
// context, where it would otherwise need a goroutine. Cause gives the key away.
var cancelerKey = func() any {
	spy := &keySpy{Context: context.Background()}
	_ = context.Cause(spy)
	return spy.key
}()

type keySpy struct {
	context.Context
	key any
}

func (s *keySpy) Err() error { return context.Canceled }

func (s *keySpy) Value(key any) any {
	s.key = key
	return nil
}

// SignalOf returns the signal of ctx. It calls ctx's methods.
func SignalOf(ctx context.Context) Signal {
	done := ctx.Done()
	if done == nil {
		return Signal{}
	}
	return Signal{done, ctx.Value(cancelerKey)}
}

// Deadline reports no deadline.
func (s *Signal) Deadline() (deadline time.Time, ok bool) { return }

// Done returns the other context's Done channel.
func (s *Signal) Done() <-chan struct{} { return s.done }

// Err returns Canceled once the other context has ended, for whatever reason.
func (s *Signal) Err() error {
	if Closed(s.done) {
		return context.Canceled
	}
	return nil
}

// Value has none of the other context's values.
func (s *Signal) Value(key any) any {
	if key == cancelerKey {
		return s.canceler
	}
	return nil
}

// Closed reports whether a Done channel, which may be nil, is closed.
func Closed(done <-chan struct{}) bool {
	if done == nil {
		return false
	}
	select {
	case <-done:
		return true
	default:
		return false
	}
}

// MayEnd reports false of the contexts that are known never to end. It calls no method of ctx.
func MayEnd(ctx context.Context) bool {
	if _, detached := ctx.(*Detached); detached {
		return false
	}
	return ctx != context.Background() && ctx != context.TODO()
}
