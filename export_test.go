package executor

import (
	"time"

	"github.com/executor/executor/internal/ctl"
)

// SetWallClock replaces the wall clock of a pool that has no task yet.
func SetWallClock(s *ScheduledPool, wall func() time.Time) { s.queue.wall = wall }

// WhileLocked calls fn under both of p's locks.
func WhileLocked(p *Pool, fn func()) {
	p.lock()
	defer p.unlock()
	fn()
}

// ShutdownLocked is Shutdown for a caller inside WhileLocked.
func ShutdownLocked(p *Pool) { p.life.advanceLocked(ctl.Shutdown) }

// BeginWait is Wait up to the moment at which it has found the group empty.
func BeginWait(g *Group) { g.b.await(g.b.closeLocked) }
