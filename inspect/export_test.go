package inspect

// StopTimer stops the probe's timer, and reports whether it was set.
func (p *Probe) StopTimer() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.timer != nil && p.timer.Stop()
}
