package executorprom

import "github.com/prometheus/client_golang/prometheus"

// family identifies one of the metrics.
type family int

const (
	state family = iota
	paused
	workers
	workersCore
	workersMax
	workersLargest
	tasksActive
	tasksQueued
	queueCapacity
	submittersBlocked
	longestRunning
	bulkheadRunning
	bulkheadWaiting
	bulkheadBlocked

	// These are counters.
	tasksAccepted
	tasksRejected
	tasksFinished
	tasksDropped
	taskRetries
	steals

	// These are histograms.
	taskWait
	taskRun
)

// valueType returns the type of a family that is not a histogram.
func (f family) valueType() prometheus.ValueType {
	if f >= tasksAccepted {
		return prometheus.CounterValue
	}
	return prometheus.GaugeValue
}

// families describes each metric. Its series have the label "pool", and the label by if that is set.
var families = [...]struct{ name, help, by string }{
	state:             {"executor_state", "1 for the state that the pool is in, 0 for the others.", "state"},
	paused:            {"executor_paused", "1 if the pool is paused, 0 if not.", ""},
	workers:           {"executor_workers", "Workers, busy or idle.", ""},
	workersCore:       {"executor_workers_core", "Workers that are kept when idle.", ""},
	workersMax:        {"executor_workers_max", "The most workers that there may be.", ""},
	workersLargest:    {"executor_workers_largest", "The most workers that there have been.", ""},
	tasksActive:       {"executor_tasks_active", "Tasks that are running.", ""},
	tasksQueued:       {"executor_tasks_queued", "Tasks accepted and not started.", ""},
	queueCapacity:     {"executor_queue_capacity", "Tasks that the queue can hold; +Inf if it is unbounded.", ""},
	submittersBlocked: {"executor_submitters_blocked", "Submitters that wait for room.", ""},
	longestRunning:    {"executor_task_longest_running_seconds", "How long the oldest running task has run; 0 if none is running.", ""},
	bulkheadRunning:   {"executor_bulkhead_running", "Tasks that hold a slot of the bulkhead.", "bulkhead"},
	bulkheadWaiting:   {"executor_bulkhead_waiting", "Tasks that wait in the bulkhead's lines.", "bulkhead"},
	bulkheadBlocked:   {"executor_bulkhead_blocked", "Submitters that wait for a place in the bulkhead's lines.", "bulkhead"},
	tasksAccepted:     {"executor_tasks_accepted_total", "Submits that were accepted.", ""},
	tasksRejected:     {"executor_tasks_rejected_total", "Submits that were refused.", ""},
	tasksFinished:     {"executor_tasks_finished_total", "Accepted tasks that have run or been dropped, by outcome.", "outcome"},
	tasksDropped:      {"executor_tasks_dropped_total", "Accepted tasks that never started, by reason.", "reason"},
	taskRetries:       {"executor_task_retries_total", "Attempts that started after a task's first.", ""},
	steals:            {"executor_steals_total", "Tasks that one worker of a fork/join pool took from another.", ""},
	taskWait:          {"executor_task_wait_seconds", "Time from a task's submit, or its due time, to its start.", ""},
	taskRun:           {"executor_task_run_seconds", "Time from a task's start to its end.", ""},
}

func (f family) desc(pool prometheus.Labels) *prometheus.Desc {
	var labels []string
	if by := families[f].by; by != "" {
		labels = []string{by}
	}
	return prometheus.NewDesc(families[f].name, families[f].help, labels, pool)
}

// sample is the value of one series of a gauge or a counter.
type sample struct {
	family family
	labels []string // the value of the family's own label, if it has one
	value  float64
}

func newSample[N int | uint64 | float64](f family, value N, labels ...string) sample {
	return sample{f, labels, float64(value)}
}
