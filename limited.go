package executor

import "context"

// Limited is a bulkhead inside a shared pool: an [Executor] that takes only so
// many of the pool's workers. It is one key of a [Keyed], and behaves as described there.
type Limited struct{ keyed *Keyed[struct{}] }

// NewLimited returns a bulkhead on p.
func NewLimited(p *Pool, l Limits) (*Limited, error) { return NewLimitedIn(p, l) }

// NewLimitedIn is [NewLimited] inside e, which is a pool, a bulkhead or a key, to any depth; see [NewKeyedIn].
func NewLimitedIn(e Executor, l Limits) (*Limited, error) {
	k, err := NewKeyedIn[struct{}](e, l)
	if err != nil {
		return nil, err
	}
	k.keyless = true
	return &Limited{k}, nil
}

func (l *Limited) key() keyExecutor[struct{}] {
	if l == nil {
		return keyExecutor[struct{}]{}
	}
	return keyExecutor[struct{}]{keyed: l.keyed}
}

// SetLimits changes the limits at once. Shrinking drops nothing.
func (l *Limited) SetLimits(limits Limits) error { return l.key().keyed.SetLimits(limits) }

// SetRate changes the rate at once.
func (l *Limited) SetRate(r Rate) error { return l.key().keyed.SetRate(r) }

// Stats returns the bulkhead's figures.
func (l *Limited) Stats() KeyStats { return l.key().keyed.Stats() }

// Execute is [Pool.Execute] within the limits.
func (l *Limited) Execute(fn func()) error { return execute(l, fn, false) }

// TryExecute is [Pool.TryExecute] within the limits.
func (l *Limited) TryExecute(fn func()) error { return execute(l, fn, true) }

// ExecuteContext is [Pool.ExecuteContext] within the limits.
func (l *Limited) ExecuteContext(ctx context.Context, fn func(context.Context) error, opts ...TaskOption) error {
	return executeContext(ctx, l, fn, opts)
}

// Submit is [Pool.Submit] within the limits.
func (l *Limited) Submit(ctx context.Context, fn func(context.Context) error, opts ...TaskOption) (*Future[struct{}], error) {
	return submitFunc(ctx, l, fn, opts)
}

func (l *Limited) base() *Pool            { return l.key().base() }
func (l *Limited) hasRoute() bool         { return true }
func (l *Limited) route() (route, error)  { return l.key().route() }
func (l *Limited) submit(r request) error { return l.key().submit(r) }
