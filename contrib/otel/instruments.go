package executorotel

import (
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
)

const (
	poolNameKey   = attribute.Key("executor.pool.name")
	stateKey      = attribute.Key("executor.pool.state")
	taskNameKey   = attribute.Key("executor.task.name")
	outcomeKey    = attribute.Key("executor.task.outcome")
	dropReasonKey = attribute.Key("executor.task.drop_reason")
	bulkheadKey   = attribute.Key("executor.bulkhead.name")
)

// sum identifies an observable instrument whose values add up over the pools with one name.
type sum int

const (
	state sum = iota
	paused
	workers
	workersCore
	workersMax
	workersLargest
	tasksActive
	tasksQueued
	queueCapacity
	submittersBlocked
	bulkheadRunning
	bulkheadWaiting
	bulkheadBlocked

	// From here on they are counters.
	tasksAccepted
	tasksRejected
	tasksFinished
	tasksDropped
	taskRetries
	steals
)

func (s sum) isCounter() bool { return s >= tasksAccepted }

// sums describes each instrument. Its points have the pool's name, and the attribute by if that is set.
var sums = [...]struct {
	name, unit, help string
	by               attribute.Key
}{
	state:             {"executor.state", "{pool}", "Pools in each state.", stateKey},
	paused:            {"executor.paused", "{pool}", "Pools that are paused.", ""},
	workers:           {"executor.workers", "{worker}", "Workers, busy or idle.", ""},
	workersCore:       {"executor.workers.core", "{worker}", "Workers that are kept when idle.", ""},
	workersMax:        {"executor.workers.max", "{worker}", "The most workers that there may be.", ""},
	workersLargest:    {"executor.workers.largest", "{worker}", "The most workers that there have been.", ""},
	tasksActive:       {"executor.tasks.active", "{task}", "Tasks that are running.", ""},
	tasksQueued:       {"executor.tasks.queued", "{task}", "Tasks accepted and not started.", ""},
	queueCapacity:     {"executor.queue.capacity", "{task}", "Tasks that the queue can hold; absent if it is unbounded.", ""},
	submittersBlocked: {"executor.submitters.blocked", "{submitter}", "Submitters that wait for room.", ""},
	bulkheadRunning:   {"executor.bulkhead.running", "{task}", "Tasks that hold a slot of the bulkhead.", bulkheadKey},
	bulkheadWaiting:   {"executor.bulkhead.waiting", "{task}", "Tasks that wait in the bulkhead's lines.", bulkheadKey},
	bulkheadBlocked:   {"executor.bulkhead.blocked", "{submitter}", "Submitters that wait for a place in the bulkhead's lines.", bulkheadKey},
	tasksAccepted:     {"executor.tasks.accepted", "{task}", "Submits that were accepted.", ""},
	tasksRejected:     {"executor.tasks.rejected", "{task}", "Submits that were refused.", ""},
	tasksFinished:     {"executor.tasks.finished", "{task}", "Accepted tasks that have run or been dropped, by outcome.", outcomeKey},
	tasksDropped:      {"executor.tasks.dropped", "{task}", "Accepted tasks that never started, by reason.", dropReasonKey},
	taskRetries:       {"executor.task.retries", "{attempt}", "Attempts that started after a task's first.", ""},
	steals:            {"executor.steals", "{task}", "Tasks that one worker of a fork/join pool took from another.", ""},
}

func (s sum) create(api metric.Meter) (metric.Int64Observable, error) {
	unit, help := metric.WithUnit(sums[s].unit), metric.WithDescription(sums[s].help)
	if s.isCounter() {
		return api.Int64ObservableCounter(sums[s].name, unit, help)
	}
	return api.Int64ObservableUpDownCounter(sums[s].name, unit, help)
}

// point identifies one data point among those of a pool.
type point struct {
	sum   sum
	label string // the value of the instrument's own attribute, if it has one
}

func (p point) attributes(pool string) metric.ObserveOption {
	if by := sums[p.sum].by; by != "" {
		return metric.WithAttributes(poolNameKey.String(pool), by.String(p.label))
	}
	return metric.WithAttributes(poolNameKey.String(pool))
}
