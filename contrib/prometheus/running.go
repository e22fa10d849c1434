package executorprom

import (
	"hash/maphash"
	"sync"
	"time"

	"github.com/executor/executor"
)

// runningTasks knows when each running task started. It is split into shards, so
// that workers seldom wait for each other or for a scrape.
type runningTasks struct {
	seed   maphash.Seed // immutable
	epoch  time.Time    // immutable: time.Since reads one clock, where time.Now reads two
	shards [32]shard
}

type shard struct {
	mu    sync.Mutex
	began map[executor.Task]time.Duration // guarded by mu: the time from the epoch to each start
	_     [48]byte                        // fills the cache line
}

func newRunningTasks() *runningTasks {
	return &runningTasks{seed: maphash.MakeSeed(), epoch: time.Now()}
}

func (r *runningTasks) shardOf(t executor.Task) *shard {
	return &r.shards[maphash.Comparable(r.seed, t)%uint64(len(r.shards))]
}

func (r *runningTasks) add(t executor.Task) {
	s, now := r.shardOf(t), time.Since(r.epoch)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.began == nil {
		s.began = map[executor.Task]time.Duration{}
	}
	s.began[t] = now
}

func (r *runningTasks) remove(t executor.Task) {
	s := r.shardOf(t)
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.began, t)
}

// longest returns how long the oldest task has run, or 0 if there is none.
func (r *runningTasks) longest() time.Duration {
	now := time.Since(r.epoch)
	earliest := now
	for i := range r.shards {
		s := &r.shards[i]
		s.mu.Lock()
		for _, began := range s.began {
			earliest = min(earliest, began)
		}
		if len(s.began) == 0 {
			s.began = nil // a map never shrinks, so this frees what a burst left behind
		}
		s.mu.Unlock()
	}
	return now - earliest
}
