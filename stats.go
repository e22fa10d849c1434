package executor

// Stats is one consistent reading of a pool. Accepted always equals the five
// outcomes plus Queued plus Active, and a task is counted before its future resolves.
type Stats struct {
	State State
	// Core and Max are the configured sizes, Workers the present one and Largest
	// the highest so far. Active counts running tasks, on a caller or a lent worker too.
	Core, Max, Workers, Active, Largest int
	// Queued counts tasks accepted and not started, those in lines and those not
	// yet due included. Blocked counts submitters that wait for room.
	Queued, QueueCap, Blocked int
	// Accepted counts submits that returned nil, and Rejected those that returned
	// an error other than ErrInvalid.
	Accepted, Rejected uint64
	// Succeeded, Failed and Panicked count tasks that ran. Goexit counts as Panicked.
	Succeeded, Failed, Panicked uint64
	// Discarded and Canceled count tasks that never started: by a Discard policy, and for any other reason.
	Discarded, Canceled uint64
}

// Stats returns the pool's figures. It briefly stops submitters and workers, whatever their number.
func (p *Pool) Stats() Stats {
	p.lock()
	defer p.unlock()
	c := p.ctl.Load()
	return Stats{
		State: State(c.State()),
		Core:  p.core, Max: p.max, Workers: c.Workers(), Active: p.active, Largest: p.largest,
		Queued: p.pending() - p.active, QueueCap: p.capacity, Blocked: p.numBlocked,
		Accepted: p.accepted, Rejected: p.rejected,
		Succeeded: p.ended[succeeded], Failed: p.ended[failed], Panicked: p.ended[panicked],
		Discarded: p.ended[discarded], Canceled: p.ended[canceled],
	}
}
