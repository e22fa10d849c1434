package model_test

import (
	"time"

	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	. "github.com/executor/executor/internal/pooltest"
)

// This file is the steps that build and configure the pool and its lines.

// features says what one script uses. One that used everything would seldom get far into anything.
type features struct{ lines, rates, coalesce, retries, dependencies, groups, waits, maxQueued bool }

// keySettings is what the Keyed has been told: under noLine for all keys, and under its line for one.
type keySettings struct {
	limits map[int]executor.Limits
	bursts map[int]int
}

func settingOf[T any](settings map[int]T, key int) T {
	if own, ok := settings[key]; ok {
		return own
	}
	return settings[noLine]
}

func (p *player) pickSizes() (core, max int) {
	max = 1 + p.pick(4)
	return p.pick(max + 1), max
}

func (p *player) pickCapacity() int { return pickOf(p, 0, 1, 2, 3, 5, 8, executor.Unbounded) }

func (p *player) pickLimits() executor.Limits {
	return executor.Limits{Running: pickOf(p, 1, 1, 1, 2, 2, 3), Waiting: p.pickCapacity()}
}

func (p *player) pickMaxQueued() int {
	if !p.features.maxQueued {
		return executor.Unbounded
	}
	return p.pickCapacity()
}

func (p *player) build() {
	p.features = features{
		lines: !p.oneIn(4), rates: p.oneIn(3), coalesce: p.oneIn(3), retries: p.oneIn(2),
		dependencies: p.oneIn(3), groups: p.oneIn(3), waits: p.oneIn(2), maxQueued: p.oneIn(4),
	}
	m := &model{poolSpec: &poolSpec{hooked: p.oneIn(3), scheduled: p.oneIn(4), keysInBulkhead: p.oneIn(2)}}
	m.Core, m.Max = p.pickSizes()
	if m.QueueCap = p.pickCapacity(); m.scheduled {
		m.drainDelayed, m.drainPeriodic = p.oneIn(2), p.oneIn(2)
		m.Core, m.QueueCap, m.maxQueued, m.policy = m.Max, max(m.QueueCap, 2), executor.Unbounded, policyChoice(executor.Abort)
	} else {
		m.order = QueueKind(p.pick(int(QueueKinds)+1)) % QueueKinds // FIFO twice, for its fast paths
		m.growFirst, m.maxQueued, m.policy = p.oneIn(4), p.pickMaxQueued(), policyChoice(p.pick(8))
	}
	if !m.reachable(m.Core, m.Max, m.QueueCap) {
		m.Core = m.Max
	}
	p.keys = keySettings{limits: map[int]executor.Limits{noLine: p.pickLimits()}, bursts: map[int]int{}}
	m.lines[bulkhead].limits = p.pickLimits()
	p.candidates = []*model{m}
	p.applyKeySettings(noLine)
	p.pool = newSubject(p.t, m)
	p.note("%+v, workers %d to %d, capacity %d, max queued %d, policy %d, bulkhead %v, keys %v",
		*m.poolSpec, m.Core, m.Max, m.QueueCap, m.maxQueued, m.policy, m.lines[bulkhead].limits, p.keys.limits[noLine])
	p.setRate(bulkhead)
	p.setRate(noLine)
}

func (p *player) reconfigure() {
	m := p.model()
	core, most, capacity, maxQueued, policy, coreTimeout := m.Core, m.Max, m.QueueCap, m.maxQueued, m.policy, m.coreTimeout
	if m.scheduled {
		_, most = p.pickSizes()
		p.note("resize to %d", most)
		require.NoError(p.t, p.pool.timers.Resize(most))
		p.apply(func(m *model) { m.Core, m.Max = most, most })
		return
	}
	var opts []executor.Option
	for range 1 + p.pick(2) {
		var opt executor.Option
		switch p.pick(9) {
		case 0, 1, 2:
			core, most = p.pickSizes()
			opt = executor.WithWorkers(core, most)
		case 3, 4:
			capacity = p.pickCapacity()
			opt = executor.WithQueueCap(capacity)
		case 5:
			policy = policyChoice(p.pick(8))
			opt = policy.option()
		case 6:
			coreTimeout = p.oneIn(2)
			opt = executor.WithCoreTimeout(coreTimeout)
		case 7:
			maxQueued = p.pickMaxQueued()
			opt = executor.WithMaxQueued(maxQueued)
		default:
			opt = executor.WithKeepAlive(time.Duration(1+p.pick(2)) * time.Minute)
		}
		opts = append(opts, opt)
	}
	p.note("reconfigure: workers %d to %d, capacity %d, max queued %d, policy %d, core timeout %t", core, most, capacity, maxQueued, policy, coreTimeout)
	err := p.pool.plain.Reconfigure(opts...)
	if !m.reachable(core, most, capacity) {
		require.ErrorIs(p.t, err, executor.ErrInvalid)
		return
	}
	require.NoError(p.t, err)
	p.apply(func(m *model) {
		m.Core, m.Max, m.QueueCap, m.maxQueued, m.policy, m.coreTimeout = core, most, capacity, maxQueued, policy, coreTimeout
	})
}

// configureLines changes the bulkhead, one key, or with noLine all the keys.
func (p *player) configureLines() {
	if !p.features.lines {
		return
	}
	switch line := pickOf(p, bulkhead, noLine, firstKey, secondKey); {
	case line > bulkhead && p.oneIn(4):
		p.note("reset key %d", line)
		p.pool.keyed.ResetKey(line)
		delete(p.keys.limits, line)
		delete(p.keys.bursts, line)
		p.applyKeySettings(line)
	case p.features.rates && p.oneIn(2):
		p.setRate(line)
	default:
		p.setLimits(line)
	}
}

func (p *player) setLimits(line int) {
	limits := p.pickLimits()
	p.note("limits of line %d: %v", line, limits)
	switch line {
	case bulkhead:
		require.NoError(p.t, p.pool.bulkhead.SetLimits(limits))
		p.apply(func(m *model) { m.configure(line, limits, m.lines[line].burst) })
		return
	case noLine:
		require.NoError(p.t, p.pool.keyed.SetLimits(limits))
	default:
		require.NoError(p.t, p.pool.keyed.SetKeyLimits(line, limits))
	}
	p.keys.limits[line] = limits
	p.applyKeySettings(line)
}

func (p *player) setRate(line int) {
	if !p.features.rates {
		return
	}
	rate := executor.Rate{Burst: p.pick(4)}
	if rate.Burst > 0 {
		rate.PerSecond = float64(time.Second / tokenInterval(line))
	}
	p.note("rate of line %d: %v", line, rate)
	switch line {
	case bulkhead:
		require.NoError(p.t, p.pool.bulkhead.SetRate(rate))
		p.apply(func(m *model) { m.configure(line, m.lines[line].limits, rate.Burst) })
		return
	case noLine:
		require.NoError(p.t, p.pool.keyed.SetRate(rate))
	default:
		require.NoError(p.t, p.pool.keyed.SetKeyRate(line, rate))
	}
	p.keys.bursts[line] = rate.Burst
	p.applyKeySettings(line)
}

// applyKeySettings brings one key up to date, or with noLine both.
func (p *player) applyKeySettings(line int) {
	for key := firstKey; key <= secondKey; key++ {
		if line == key || line == noLine {
			p.apply(func(m *model) { m.configure(key, settingOf(p.keys.limits, key), settingOf(p.keys.bursts, key)) })
		}
	}
}
