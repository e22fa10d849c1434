package pooltest

import (
	"slices"
	"testing"

	"github.com/executor/executor"
)

// MiddleFirst is an order that is neither FIFO nor LIFO.
type MiddleFirst []executor.Task

func (o *MiddleFirst) Push(t executor.Task) { *o = append(*o, t) }

func (o *MiddleFirst) Pop() executor.Task {
	t := (*o)[len(*o)/2]
	o.Remove(t)
	return t
}

func (o *MiddleFirst) Remove(t executor.Task) {
	*o = slices.DeleteFunc(*o, func(held executor.Task) bool { return held == t })
}

// TinyQueues makes a queue of each kind, with room for two tasks at most.
var TinyQueues = []struct {
	Name string
	Make func() *executor.Queue
}{
	{"FIFO", func() *executor.Queue { return executor.NewFIFOQueue(2) }},
	{"LIFO", func() *executor.Queue { return executor.NewLIFOQueue(2) }},
	{"priority", func() *executor.Queue { return executor.NewPriorityQueue(2) }},
	{"custom", func() *executor.Queue { return executor.NewCustomQueue(2, new(MiddleFirst)) }},
	{"hand-off", executor.NewHandoffQueue},
}

// SliceOrder is a custom FIFO order.
type SliceOrder struct{ Tasks []executor.Task }

func (o *SliceOrder) Push(task executor.Task) { o.Tasks = append(o.Tasks, task) }

func (o *SliceOrder) Pop() executor.Task {
	task := o.Tasks[0]
	o.Tasks[0] = executor.Task{}
	if o.Tasks = o.Tasks[1:]; len(o.Tasks) == 0 {
		o.Tasks = nil
	}
	return task
}

func (o *SliceOrder) Remove(task executor.Task) {
	i := slices.Index(o.Tasks, task)
	o.Tasks = slices.Delete(o.Tasks, i, i+1)
}

// QueueMakers makes a queue of each order, by name.
var QueueMakers = map[string]func(capacity int) *executor.Queue{
	"FIFO":     executor.NewFIFOQueue,
	"LIFO":     executor.NewLIFOQueue,
	"priority": executor.NewPriorityQueue,
	"custom":   func(capacity int) *executor.Queue { return executor.NewCustomQueue(capacity, new(SliceOrder)) },
}

// ForEachQueue runs test in a bubble for each kind of queue.
func ForEachQueue(t *testing.T, capacity int, test func(t *testing.T, queue executor.Option)) {
	t.Helper()
	for name, newQueue := range QueueMakers {
		InBubble(t, name, func(t *testing.T) { test(t, executor.WithQueue(newQueue(capacity))) })
	}
}

// FaultyOrder is a SliceOrder with one method replaced.
type FaultyOrder struct {
	SliceOrder
	OnPush, OnRemove func(executor.Task)
	OnPop            func(*SliceOrder) executor.Task
}

func (o *FaultyOrder) Push(task executor.Task) {
	if o.OnPush != nil {
		o.OnPush(task)
	}
	o.SliceOrder.Push(task)
}

func (o *FaultyOrder) Remove(task executor.Task) {
	if o.OnRemove != nil {
		o.OnRemove(task)
	}
	o.SliceOrder.Remove(task)
}

func (o *FaultyOrder) Pop() executor.Task {
	if o.OnPop != nil {
		return o.OnPop(&o.SliceOrder)
	}
	return o.SliceOrder.Pop()
}

// LowestNewestOrder is the order of KindCustom.
type LowestNewestOrder struct{ tasks []executor.Task }

func (o *LowestNewestOrder) Push(t executor.Task) { o.tasks = append(o.tasks, t) }

func (o *LowestNewestOrder) Remove(t executor.Task) {
	i := slices.Index(o.tasks, t)
	o.tasks = slices.Delete(o.tasks, i, i+1)
}

func (o *LowestNewestOrder) Pop() executor.Task {
	best := o.tasks[0]
	for _, t := range o.tasks {
		if t.Priority() <= best.Priority() {
			best = t
		}
	}
	o.Remove(best)
	return best
}

// QueueKind names an order, for tests that pick one at random.
type QueueKind int

func (o QueueKind) NewQueue(capacity int) *executor.Queue {
	switch o {
	case KindLIFO:
		return executor.NewLIFOQueue(capacity)
	case KindPriority:
		return executor.NewPriorityQueue(capacity)
	case KindCustom:
		return executor.NewCustomQueue(capacity, new(LowestNewestOrder))
	}
	if capacity == 0 {
		return executor.NewHandoffQueue()
	}
	return executor.NewFIFOQueue(capacity)
}

const (
	KindFIFO QueueKind = iota
	KindLIFO
	KindPriority
	KindCustom // the lowest priority first, and the newest among equals
	QueueKinds
)
