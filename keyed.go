package executor

import (
	"context"

	"github.com/executor/executor/internal/spare"
	"github.com/executor/executor/internal/table"
)

// Limits bound a bulkhead, or each key of a [Keyed].
type Limits struct {
	// Running is how many tasks may be in the pool's queue or running, from 1 up.
	// Waiting is how many more may wait in line, from 0 (no line) to Unbounded.
	Running, Waiting int
}

func (l Limits) check() error {
	switch {
	case l.Running < 1:
		return invalid("Limits.Running is %d; use 1 or more", l.Running)
	case l.Waiting < 0:
		return invalid("Limits.Waiting is %d; use 0 to Unbounded", l.Waiting)
	}
	return nil
}

// Keyed is a bulkhead for each key, inside a shared pool. With Running 1, the
// tasks of a key run one at a time, in the order in which they were accepted.
//
// A task with a free slot takes it and goes through the pool's admission. One
// that waits in line holds no worker and delays no other key; when its turn comes
// it enters the queue without counting against the capacity. It is the pool's
// task all along: counted, drained by Shutdown, handed back by ShutdownNow. Past
// Waiting, the pool's policy applies to that line alone, with [CallerRuns] acting
// as [Block]. A key with no tasks costs no memory.
//
// A nested wait may borrow the slot that its own task holds. Beyond that a slot
// is a lock: tasks that wait on each other's lines can deadlock.
type Keyed[K comparable] struct {
	pool *Pool // immutable

	// Guarded by pool.mu.
	limits Limits
	lines  table.Table[K, keyLine[K]]
	spare  spare.Stock[keyLine[K]]
}

type keyLine[K comparable] struct {
	line
	keyed *Keyed[K] // immutable
	entry table.Entry[K, keyLine[K]]
}

func (l *keyLine[K]) forget() {
	l.keyed.lines.Remove(&l.entry)
	l.keyed.spare.Put(l)
}

// NewKeyed returns a Keyed on p, with the same limits for each key.
func NewKeyed[K comparable](p *Pool, l Limits) (*Keyed[K], error) {
	if p.base() == nil {
		return nil, errNilExecutor
	}
	if err := l.check(); err != nil {
		return nil, err
	}
	return &Keyed[K]{pool: p, limits: l}, nil
}

// SetLimits changes every key's limits at once. Shrinking drops nothing.
func (k *Keyed[K]) SetLimits(l Limits) error {
	if err := l.check(); err != nil {
		return err
	}
	k.pool.lock()
	defer k.pool.unlock()
	k.limits = l
	for l := range k.lines.Values() {
		k.pool.advance(&l.line)
	}
	return nil
}

// For returns the executor of a key. It is a plain value, and may be kept or
// thrown away. Its submits return [ErrInvalid] for a key that cannot index a
// map, such as NaN or a slice in an interface.
func (k *Keyed[K]) For(key K) Executor { return keyExecutor[K]{k, key} }

type keyExecutor[K comparable] struct {
	keyed *Keyed[K]
	key   K
}

func (e keyExecutor[K]) base() *Pool {
	if e.keyed == nil {
		return nil
	}
	return e.keyed.pool
}

func (e keyExecutor[K]) submit(r request) error {
	key, ok := hashKey(e.key)
	if !ok {
		err := invalid("the key %v does not equal itself; use a comparable key that is not NaN", e.key)
		if r.batch != nil {
			r.batch.failed(err)
		}
		return err
	}
	k, p := e.keyed, e.keyed.pool
	if t := r.Ref; t != nil && t.x == nil {
		t.x = new(extras)
	}
	p.lock()
	l := k.lines.Get(key)
	if l == nil {
		if l = k.spare.Get(); l == nil {
			l = &keyLine[K]{keyed: k}
			l.limits, l.owner = &k.limits, l
		}
		k.lines.Add(&l.entry, key, l)
	}
	l.refs++
	r.line = &l.line
	return p.admit(&r)
}

// hashKey reports false of a key that cannot be hashed, or that would never be found again.
func hashKey[K comparable](key K) (_ table.Key[K], ok bool) {
	defer func() {
		if !ok {
			_ = recover()
		}
	}()
	same := key
	return table.KeyOf(key), same == key
}

func (e keyExecutor[K]) execute(fn func(), try bool) error {
	r, err := bareRequest(e.base(), fn, try)
	if err != nil {
		return err
	}
	return e.submit(r)
}

func (e keyExecutor[K]) Execute(fn func()) error    { return e.execute(fn, false) }
func (e keyExecutor[K]) TryExecute(fn func()) error { return e.execute(fn, true) }

func (e keyExecutor[K]) ExecuteContext(ctx context.Context, fn func(context.Context) error, opts ...TaskOption) error {
	return executeContext(ctx, e, fn, opts)
}

func (e keyExecutor[K]) Submit(ctx context.Context, fn func(context.Context) error, opts ...TaskOption) (*Future[struct{}], error) {
	return submitFunc(ctx, e, fn, opts)
}

// Limited is a bulkhead inside a shared pool: an [Executor] that takes only so
// many of the pool's workers. It is one key of a [Keyed], and behaves as described there.
type Limited struct{ key keyExecutor[struct{}] }

// NewLimited returns a bulkhead on p.
func NewLimited(p *Pool, l Limits) (*Limited, error) {
	k, err := NewKeyed[struct{}](p, l)
	if err != nil {
		return nil, err
	}
	return &Limited{keyExecutor[struct{}]{keyed: k}}, nil
}

// SetLimits changes the limits at once. Shrinking drops nothing.
func (l *Limited) SetLimits(limits Limits) error { return l.key.keyed.SetLimits(limits) }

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

func (l *Limited) submit(r request) error { return l.key.submit(r) }

func (l *Limited) base() *Pool {
	if l == nil {
		return nil
	}
	return l.key.base()
}
