package executor

import (
	"fmt"
	"time"

	"github.com/executor/executor/internal/shed"
)

// NewSheddingQueue returns a queue that keeps a pool's throughput under overload, where a FIFO
// would start each task just before its caller gives up. It makes [Abort] the pool's default policy.
//
// It is a FIFO while it keeps up. Once its oldest task has waited for longer than tasks run on
// average, it serves the newest first, which still loses nothing of a burst. Once a task has
// expired in it or it has overflowed, and until it is empty again, it also sheds the tasks that have
// waited that long. When it is full, it sheds its oldest task for a newcomer that would meet Abort.
// A shed task ends with [ErrNotRun] and [ErrFull], and counts as Discarded.
//
// Some tasks are never shed, run in order and never starve: those whose policy is [Block] or
// [CallerRuns], or is left to [WithRejectHandler]; those of a batch; and those whose turn has come
// after they were held.
func NewSheddingQueue(capacity int) *Queue { return &Queue{kind: sheddingQueue, capacity: capacity} }

var errShed = &notRunError{reason: fmt.Errorf("%w, so it shed the task", ErrFull), discards: true}

// sheddingSource is the source of a shedding queue. The tasks that its list counts are those that may be shed.
type sheddingSource struct {
	listSource
	pool     *Pool
	policy   *shed.Policy[task]
	draining bool // the tasks are being handed back
}

func newSheddingSource(p *Pool) *sheddingSource {
	s := &sheddingSource{pool: p}
	s.policy = shed.New(&s.queue, func(t *task) time.Duration { return t.since })
	return s
}

func (s *sheddingSource) push(t *task, counted bool) {
	s.policy.Arriving()
	s.listSource.push(t, counted && s.mayShed(t))
}

// replace gives t the place of old only if both may be shed, or neither.
func (s *sheddingSource) replace(old, t *task) {
	counted := !old.isUncounted()
	if old.links.inOrder.Counted() == (counted && s.mayShed(t)) {
		s.listSource.replace(old, t)
		return
	}
	s.remove(old)
	s.push(t, counted)
}

// mayShed reports whether t's submitter would sooner lose it than wait for room.
func (s *sheddingSource) mayShed(t *task) bool {
	if memberOf(t) != nil {
		return false
	}
	policy := s.pool.policy
	if t.x != nil && t.x.hasOnFull {
		policy = t.x.onFull
	} else if s.pool.rejectHandler != nil {
		return false // it might have chosen Block
	}
	return policy != Block && policy != CallerRuns
}

func (s *sheddingSource) pop() (*task, *notRunError) {
	t, shed := s.policy.Next(s.pool.now())
	if shed && !s.draining {
		return s.take(t), errShed
	}
	return s.take(t), nil
}

func (s *sheddingSource) expired(t *task) {
	if t.links.inOrder.Counted() {
		s.policy.Expired(t, s.pool.now())
	}
}

func (s *sheddingSource) evict(*task) *task               { return s.take(s.policy.Overflowed()) }
func (s *sheddingSource) displace() (*task, *notRunError) { return s.evict(nil), errShed }
func (s *sheddingSource) makeAllDue()                     { s.draining = true }
