package executor

import (
	"context"
	"iter"
	"math"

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

// Rate limits how often the tasks of a bulkhead or a key start. The zero Rate is no limit.
//
// It is a token bucket. Each attempt reserves a token with its slot, and spends
// it when it starts; until it has one, the task waits in line. Reserved tokens
// count against Burst, so a busy or paused pool saves up no more than that. The
// rate also binds nested work, and the drain after Shutdown.
type Rate struct {
	// PerSecond is how fast the bucket fills. 0 is no limit.
	PerSecond float64
	// Burst is how many tokens the bucket holds. 0 is 1.
	Burst int
}

func (r Rate) check() error {
	switch {
	case r.PerSecond < 0 || math.IsNaN(r.PerSecond):
		return invalid("Rate.PerSecond is %v; use a number above 0, or 0 for no limit", r.PerSecond)
	case r.Burst < 0:
		return invalid("Rate.Burst is %d; use 0 or more", r.Burst)
	}
	return nil
}

// KeyStats is a reading of one key or bulkhead, or the sum over all the keys of a [Keyed].
type KeyStats struct {
	// Running counts the slots that are taken, by tasks that run or are on their way to a worker.
	Running int
	// Waiting counts the tasks in line.
	Waiting int
	// Blocked counts the submitters that wait for a place in line.
	Blocked int
}

// Keyed is a bulkhead for each key, inside a shared pool. With Running 1, the
// tasks of a key run one at a time, in the order in which they were accepted. On
// a priority queue, a line with a higher Running is served by priority.
//
// A task with a free slot takes it and is submitted to the pool like any other. One
// that waits in line holds no worker and delays no other key; when its turn comes
// it enters the queue without counting against the capacity. It is the pool's
// task all along: counted, drained by Shutdown, handed back by ShutdownNow. Past
// Waiting, the pool's policy applies to that line alone, with [CallerRuns] acting
// as [Block]. In a line that is served by priority, [DiscardOldest] drops the oldest
// of the lowest priority. A key with no tasks costs no memory, unless it has
// limits or a rate of its own, or its bucket is still refilling.
//
// A nested wait may borrow the slot that its own task holds. Beyond that a slot
// is a lock: tasks that wait on each other's lines can deadlock.
type Keyed[K comparable] struct {
	bulkheadSet

	_ cacheGap

	outer   route // immutable; nil if it lies directly in the pool
	keyless bool  // immutable: it is the inside of a Limited

	// Guarded by both locks.
	limits    Limits
	rate      Rate
	overrides table.Table[K, keyOverride[K]]

	// Guarded by putMu.
	inUse     table.Table[K, keyBulkhead[K]]
	spare     spare.Stock[keyBulkhead[K]]
	fastSlots int // slots that offerFast has ever given out; it may wrap around
}

// keyOverride is one key's own settings.
type keyOverride[K comparable] struct {
	limits *Limits // nil for the common ones
	rate   *Rate   // likewise
	entry  table.Entry[K, keyOverride[K]]
}

type keyBulkhead[K comparable] struct {
	entry table.Entry[K, keyBulkhead[K]]
	keyed *Keyed[K] // immutable
	bulkhead
}

func (b *keyBulkhead[K]) boxedKey() any { return b.entry.Key() }

func (b *keyBulkhead[K]) forgetLocked() {
	b.keyed.inUse.Remove(&b.entry)
	b.bucket.Reset()
	b.contended, b.coalescingIsLatest = false, false
	b.keyed.spare.Put(b)
}

// NewKeyed returns a Keyed on p, with the same limits for each key.
func NewKeyed[K comparable](p *Pool, l Limits) (*Keyed[K], error) { return NewKeyedIn[K](p, l) }

// NewKeyedIn is [NewKeyed] inside e, which is a pool, a bulkhead or a key, to any
// depth. A task takes its key's slot first, and keeps it while it waits for e's.
// So a limit for each tenant and an order for each of its accounts combine.
func NewKeyedIn[K comparable](e Executor, l Limits) (*Keyed[K], error) {
	p := baseOf(e)
	if p == nil {
		return nil, errNilExecutor
	}
	if err := l.check(); err != nil {
		return nil, err
	}
	outer, err := e.route()
	if err != nil {
		return nil, err
	}
	return &Keyed[K]{bulkheadSet: bulkheadSet{pool: p}, outer: outer, limits: l}, nil
}

func (k *Keyed[K]) base() *Pool {
	if k == nil {
		return nil
	}
	return k.pool
}

func (k *Keyed[K]) hasRoute() bool { return true }

// settingsLocked returns the limits and the rate of a key.
func (k *Keyed[K]) settingsLocked(key table.Key[K]) (Limits, Rate) {
	limits, rate := k.limits, k.rate
	if o := k.overrides.Get(key); o != nil {
		if o.limits != nil {
			limits = *o.limits
		}
		if o.rate != nil {
			rate = *o.rate
		}
	}
	return limits, rate
}

// reconfigureLocked brings a bulkhead up to date with the settings. It may be forgotten as a result.
func (k *Keyed[K]) reconfigureLocked(b *keyBulkhead[K]) {
	b.configureLocked(k.settingsLocked(table.KeyOf(b.entry.Key())))
	b.notifyLocked()
	if !b.unsettled {
		b.unsettled = true
		k.pool.settleLater(b)
	}
}

// changeAll changes a setting of every key, unless problem is not nil.
func (k *Keyed[K]) changeAll(problem error, change func()) error {
	if k.base() == nil {
		return errNilExecutor
	}
	if problem == nil {
		k.pool.whileLocked(func() {
			change()
			for b := range k.inUse.Values() {
				k.reconfigureLocked(b)
			}
		})
	}
	return problem
}

// changeKey changes a key's own settings, unless problem is not nil.
func (k *Keyed[K]) changeKey(key K, problem error, change func(*keyOverride[K])) error {
	hashed, err := hashKey(key)
	switch {
	case k.base() == nil:
		return errNilExecutor
	case problem != nil:
		return problem
	case err != nil:
		return err
	}
	k.pool.whileLocked(func() {
		o := k.overrides.Get(hashed)
		if o == nil {
			o = new(keyOverride[K])
			k.overrides.Add(&o.entry, hashed, o)
		}
		if change(o); o.limits == nil && o.rate == nil {
			k.overrides.Remove(&o.entry)
		}
		if b := k.inUse.Get(hashed); b != nil {
			k.reconfigureLocked(b)
		}
	})
	return nil
}

// SetLimits changes the limits of every key that has none of its own, at once. Shrinking drops nothing.
func (k *Keyed[K]) SetLimits(l Limits) error { return k.changeAll(l.check(), func() { k.limits = l }) }

// SetRate changes the rate of every key that has none of its own, at once. Each key has its own bucket.
func (k *Keyed[K]) SetRate(r Rate) error { return k.changeAll(r.check(), func() { k.rate = r }) }

// SetKeyLimits gives a key limits of its own, until [Keyed.ResetKey].
func (k *Keyed[K]) SetKeyLimits(key K, l Limits) error {
	return k.changeKey(key, l.check(), func(o *keyOverride[K]) { o.limits = &l })
}

// SetKeyRate gives a key a rate of its own, until [Keyed.ResetKey].
func (k *Keyed[K]) SetKeyRate(key K, r Rate) error {
	return k.changeKey(key, r.check(), func(o *keyOverride[K]) { o.rate = &r })
}

// ResetKey returns a key to the common limits and rate.
func (k *Keyed[K]) ResetKey(key K) {
	_ = k.changeKey(key, nil, func(o *keyOverride[K]) { o.limits, o.rate = nil, nil }) // a bad key has no settings
}

// Stats returns the totals over all keys, in constant time.
func (k *Keyed[K]) Stats() (s KeyStats) {
	k.base().whileLocked(func() {
		s = k.totals
		s.Running += k.fastSlots
	})
	return s
}

// scanBuckets is how many buckets of the table All reads for each hold of the lock.
const scanBuckets = 128

// All yields the keys that have a task or a waiting submitter, in no particular
// order. It reads a few at a time, so it does not hold up the pool, and the loop
// may call the pool. A key that stays in use is yielded once, and no key twice.
func (k *Keyed[K]) All() iter.Seq2[K, KeyStats] {
	type reading struct {
		key   K
		stats KeyStats
	}
	return func(yield func(K, KeyStats) bool) {
		var readings []reading
		for cursor, p := uint64(0), k.base(); p != nil; readings = readings[:0] {
			p.lock()
			cursor = k.inUse.Scan(cursor, scanBuckets, func(b *keyBulkhead[K]) {
				if b.refs > 0 {
					readings = append(readings, reading{b.entry.Key(), b.stats()})
				}
			})
			p.unlock()
			for _, r := range readings {
				if !yield(r.key, r.stats) {
					return
				}
			}
			if cursor == 0 {
				return
			}
		}
	}
}

// For returns the executor of a key. It is a plain value, and may be kept or
// thrown away. Its submits return [ErrInvalid] for a key that cannot index a
// map, such as NaN or a slice in an interface.
func (k *Keyed[K]) For(key K) Executor { return keyExecutor[K]{k, key} }

type keyExecutor[K comparable] struct {
	keyed *Keyed[K]
	key   K
}

// route is the bulkheads that an executor puts in the way of its tasks.
type route interface {
	// attachLocked adds their gates to t, and returns the first. It needs both locks.
	attachLocked(t *task) *ticket
	// serialLocked reports whether they let tasks run only one at a time, in order.
	serialLocked() bool
}

// keyRoute is a key that is known to be good.
type keyRoute[K comparable] struct {
	keyed *Keyed[K]
	key   table.Key[K]
}

// hashKey returns an error for a key that cannot be hashed, or that would never be found again.
func hashKey[K comparable](key K) (hashed table.Key[K], err error) {
	ok := false
	defer func() {
		if !ok {
			_ = recover()
			err = invalid("the key %v does not equal itself; use a comparable key that is not NaN", key)
		}
	}()
	same := key
	hashed, ok = table.KeyOf(key), same == key
	return hashed, nil
}

func (r keyRoute[K]) attachLocked(t *task) *ticket {
	k := r.keyed
	b := k.inUse.Get(r.key)
	if b == nil {
		b = r.openLocked()
	}
	tk := b.attachLocked(t)
	if k.outer != nil {
		tk.outer = k.outer.attachLocked(t)
	}
	return tk
}

// openLocked returns a new bulkhead for a key that has none. It needs putMu.
func (r keyRoute[K]) openLocked() *keyBulkhead[K] {
	k := r.keyed
	b := k.spare.Get()
	if b == nil {
		b = &keyBulkhead[K]{keyed: k}
		b.set, b.home = &k.bulkheadSet, b
	}
	k.inUse.Add(&b.entry, r.key, b)
	b.configureLocked(k.settingsLocked(r.key))
	return b
}

func (b *keyBulkhead[K]) attachLocked(t *task) *ticket {
	tk := b.addTicketLocked(t)
	if t.x.key == nil && !b.keyed.keyless {
		t.x.key = b
	}
	return tk
}

// offerFast is workQueue.offerFast for the task of an idle key. Nobody else can reach the
// key's new bulkhead before putMu is released, so the task takes its slot and its token without takeMu.
func (r keyRoute[K]) offerFast(j job) bool {
	k, t := r.keyed, j.Ref
	p := k.pool
	q := &p.queue
	if k.outer != nil || t.needsSlowWay() {
		return false
	}
	mayEnd := t != nil && t.mayEnd()
	q.putMu.Lock()
	if !q.hasPermit(p, mayEnd) || k.inUse.Get(r.key) != nil || !t.gatesOpen() {
		q.putMu.Unlock()
		return false
	}
	if t == nil {
		t = p.reusableRecord(&q.records, &entry{Func: j.Func})
	}
	tk := r.openLocked().attachLocked(t)
	tk.own, t.x.passed = true, int32(len(t.x.gates))
	tk.coalesceLocked() // there is no task to replace
	tk.acquire()
	k.fastSlots++
	q.spendPermitAndUnlock(p, &entry{Ref: t}, mayEnd)
	return true
}

func (r keyRoute[K]) serialLocked() bool {
	limits, _ := r.keyed.settingsLocked(r.key)
	return limits.Running == 1 || r.keyed.outer != nil && r.keyed.outer.serialLocked()
}

func (e keyExecutor[K]) base() *Pool    { return e.keyed.base() }
func (e keyExecutor[K]) hasRoute() bool { return true }

func (e keyExecutor[K]) route() (route, error) {
	key, err := hashKey(e.key)
	if err != nil {
		return nil, err
	}
	return keyRoute[K]{e.keyed, key}, nil
}

func (e keyExecutor[K]) submit(r request) error { return e.admit(&r) }

func (e keyExecutor[K]) admit(r *request) error {
	key, err := hashKey(e.key)
	if err != nil {
		return err
	}
	p := e.keyed.pool
	if r.inspect(p); r.Ref != nil {
		r.Ref.ensureExtras()
	}
	route := keyRoute[K]{e.keyed, key}
	if r.ctxErr == nil && route.offerFast(r.job) {
		return nil
	}
	p.lock()
	route.attachLocked(r.recordLocked(p)).own = true
	return p.admitAndUnlock(r)
}

func (e keyExecutor[K]) execute(fn func(), try bool) error {
	j, err := bareJob(e.base(), fn)
	if err != nil {
		return err
	}
	return e.admit(&request{job: j, try: try})
}

func (e keyExecutor[K]) Execute(fn func()) error    { return e.execute(fn, false) }
func (e keyExecutor[K]) TryExecute(fn func()) error { return e.execute(fn, true) }

func (e keyExecutor[K]) ExecuteContext(ctx context.Context, fn func(context.Context) error, opts ...TaskOption) error {
	t := newPlainTask(fn, true)
	if err := t.prepare(ctx, e.keyed, opts, nil); err != nil { // e itself would be copied to the heap
		return err
	}
	return e.admit(&request{job: job{Ref: t}, ctx: ctx})
}

func (e keyExecutor[K]) Submit(ctx context.Context, fn func(context.Context) error, opts ...TaskOption) (*Future[struct{}], error) {
	return submitFunc(ctx, e, fn, opts)
}
