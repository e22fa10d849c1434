package executor

// Stats is one consistent reading of a pool. Accepted equals the five outcomes
// plus Queued plus Active, and a task is counted before its future resolves.
type Stats struct {
	// State is the pool's state.
	State State
	// Core is the number of workers that the pool keeps when idle.
	Core int
	// Max is the most workers that it may have.
	Max int
	// Workers is the number that it has now.
	Workers int
	// Active counts running tasks, those on a caller or a lent worker too.
	Active int
	// Largest is the most workers that it has had.
	Largest int
	// Queued counts accepted tasks that wait to run: in the queue, in a line, for
	// a dependency, for their next attempt, or for their due time.
	Queued int
	// QueueCap is the queue's capacity. Held tasks take none of it, so Queued may be higher.
	QueueCap int
	// Blocked counts submitters that wait for room.
	Blocked int
	// Accepted counts submits that returned nil.
	Accepted uint64
	// Rejected counts submits that returned an error other than ErrInvalid.
	Rejected uint64
	// Succeeded counts tasks that ran and returned nil.
	Succeeded uint64
	// Failed counts tasks that ran and ended with an error.
	Failed uint64
	// Panicked counts tasks that panicked or called Goexit.
	Panicked uint64
	// Discarded counts tasks that never started because of a Discard policy, Coalesce or shedding.
	Discarded uint64
	// Canceled counts tasks that never started for any other reason.
	Canceled uint64
}

// taskCounts is guarded by takeMu.
type taskCounts struct {
	dropping int              // tasks that were dropped as they waited, and have not finished
	active   int              // tasks that are claimed or running
	ended    [outcomes]uint64 // finished tasks
}

// queuedLocked returns Stats.Queued. It needs both locks.
func (p *Pool) queuedLocked() int {
	return p.queue.lenLocked() + p.held.tasks.Len() + p.counts.dropping
}

// Stats returns the pool's figures. It briefly stops submitters and workers, whatever their number.
func (p *Pool) Stats() (s Stats) {
	p.whileLocked(func() {
		c, ended := p.ctl.Load(), &p.counts.ended
		s = Stats{
			State: State(c.State()),
			Core:  p.core, Max: p.max, Workers: c.Workers(), Active: p.counts.active, Largest: p.workers.largest,
			Queued: p.queuedLocked(), QueueCap: p.capacity, Blocked: p.blocked.len,
			Accepted: p.queue.accepted, Rejected: p.life.rejected,
			Succeeded: ended[succeeded], Failed: ended[failed], Panicked: ended[panicked],
			Discarded: ended[discarded], Canceled: ended[canceled],
		}
	})
	return s
}
