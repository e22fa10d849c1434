package pooltest

import "context"

// ValueKey is a key for context values.
type ValueKey struct{}

// ForeignContext hides the context package's own type from those who derive from it.
type ForeignContext struct{ context.Context }

func (ForeignContext) Value(any) any { return nil }

// NeverEnding returns a context that has a Done channel of its own, and is never cancelled.
func NeverEnding() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	_ = cancel
	return ctx
}
