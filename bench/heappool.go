package main

import (
	"container/heap"
	"sync"
)

// A heapPool is the priority pool that a program would write for itself.
type heapPool struct {
	workers           sync.WaitGroup
	mu                sync.Mutex
	notEmpty, notFull sync.Cond
	tasks             taskHeap // guarded by mu
	stopped           bool     // guarded by mu
}

func newHeapPool(workers int) *heapPool {
	p := new(heapPool)
	p.notEmpty.L, p.notFull.L = &p.mu, &p.mu
	for range workers {
		p.workers.Go(func() {
			for t := p.take(); t != nil; t = p.take() {
				t.run()
			}
		})
	}
	return p
}

func (p *heapPool) submit(t *rankedTask) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.tasks) == queueCap {
		p.notFull.Wait()
	}
	heap.Push(&p.tasks, t)
	p.notEmpty.Signal()
}

// take returns the next task, or nil once the pool is stopped and empty.
func (p *heapPool) take() *rankedTask {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.tasks) == 0 {
		if p.stopped {
			return nil
		}
		p.notEmpty.Wait()
	}
	p.notFull.Signal()
	return heap.Pop(&p.tasks).(*rankedTask)
}

func (p *heapPool) stop() {
	p.mu.Lock()
	p.stopped = true
	p.mu.Unlock()
	p.notEmpty.Broadcast()
	p.workers.Wait()
}

type rankedTask struct {
	run               func()
	priority, arrival int
}

// A taskHeap yields the highest priority first, and the earliest arrival among equals.
type taskHeap []*rankedTask

func (h taskHeap) Len() int      { return len(h) }
func (h taskHeap) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *taskHeap) Push(t any)   { *h = append(*h, t.(*rankedTask)) }

func (h taskHeap) Less(i, j int) bool {
	a, b := h[i], h[j]
	return a.priority > b.priority || a.priority == b.priority && a.arrival < b.arrival
}

func (h *taskHeap) Pop() any {
	last := len(*h) - 1
	t := (*h)[last]
	*h = (*h)[:last]
	return t
}
