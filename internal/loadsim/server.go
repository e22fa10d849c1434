package loadsim

import (
	"container/heap"
	"math"
	"time"

	"github.com/executor/executor/internal/list"
)

// Server says what a downstream does under load. With the zero value it keeps its speed up to its
// capacity. Beyond that it shares itself equally among its requests, and loses no throughput.
type Server struct {
	Thrash      float64 // each capacity's worth of excess requests adds this share to the work
	Queues      bool    // the excess waits in line, as for a connection
	SlowsEarly  bool    // it slows gradually, by 19% at its capacity
	Contention  float64 // it slows in a straight line from the first request on, by this share at its capacity
	RefuseAbove float64 // if set, it refuses requests beyond this multiple of its capacity
	RefusalTime float64 // how long a refusal takes, as a share of the latency
}

const never = time.Duration(math.MaxInt64)

// downstream is a Server at work. All requests in service advance at one speed, so a single
// counter of progress tells when each is done.
type downstream struct {
	Server
	phase    Phase
	now      time.Duration
	progress float64 // the work that a request would have had if it were in service from the start
	serving  byFinish
	line     list.List[Request]
	refused  list.List[Request]
	inside   int // serving or in line
}

// speed is the work that each request in service gets in a second.
func (d *downstream) speed() float64 {
	if d.phase.Capacity == 0 {
		return 0
	}
	load := float64(len(d.serving)) / float64(d.phase.Capacity)
	slowdown := max(load, 1) * (1 + d.Thrash*max(load-1, 0))
	if d.SlowsEarly {
		slowdown = math.Sqrt(math.Sqrt(1 + load*load*load*load))
	}
	slowdown *= 1 + d.Contention*min(load, 1)
	return 1 / (slowdown * d.phase.Latency.Seconds())
}

// throughput is the most requests a second that it can serve in a phase.
func (s Server) throughput(p Phase) float64 {
	return float64(p.Capacity) / p.Latency.Seconds() / (1 + s.Contention)
}

func (d *downstream) advance(now time.Duration) {
	d.progress += d.speed() * (now - d.now).Seconds()
	d.now = now
}

// next returns the request that will end first if nothing changes, and when.
func (d *downstream) next() (r *Request, at time.Duration) {
	at = never
	if speed := d.speed(); len(d.serving) > 0 && speed > 0 {
		r = d.serving[0]
		at = d.now + time.Duration(max(r.finish-d.progress, 0)/speed*float64(time.Second))
	}
	if first := d.refused.Front(); first != nil && first.refusedAt < at {
		return first, max(first.refusedAt, d.now)
	}
	return r, at
}

func (d *downstream) add(r *Request) {
	if d.RefuseAbove > 0 && float64(d.inside+1) > d.RefuseAbove*float64(d.phase.Capacity) {
		r.refused, r.fails = true, true
		r.refusedAt = d.now + time.Duration(d.RefusalTime*float64(d.phase.Latency))
		d.refused.Push(&r.node, r)
		return
	}
	d.inside++
	d.line.Push(&r.node, r)
	d.serveLine()
}

func (d *downstream) remove(r *Request) {
	switch {
	case r.refused:
		d.refused.Remove(&r.node)
		return
	case r.node.Linked():
		d.line.Remove(&r.node)
	default:
		heap.Remove(&d.serving, r.index)
	}
	d.inside--
	d.serveLine()
}

func (d *downstream) serveLine() {
	for !d.line.Empty() && (!d.Queues || len(d.serving) < d.phase.Capacity) {
		r := d.line.Front()
		d.line.Remove(&r.node)
		r.finish = d.progress + r.work
		heap.Push(&d.serving, r)
	}
}

// byFinish is a heap of the requests in service.
type byFinish []*Request

func (h byFinish) Len() int           { return len(h) }
func (h byFinish) Less(i, j int) bool { return h[i].finish < h[j].finish }

func (h byFinish) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *byFinish) Push(v any) {
	r := v.(*Request)
	r.index = len(*h)
	*h = append(*h, r)
}

func (h *byFinish) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
