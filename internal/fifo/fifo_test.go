package fifo_test

import (
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor/internal/fifo"
	"github.com/executor/executor/internal/seeded"
)

// value knows its slot, as a user of Remove must.
type value struct {
	id   int
	slot *fifo.Item[value]
}

// queue numbers its items, and pushes either bare functions or values.
type queue struct {
	fifo.Queue[value]
	moves  int
	called int // the id of the function called last
}

func newQueue() *queue {
	q := new(queue)
	q.Init(func(slot *fifo.Item[value]) { slot.Ref.slot = slot; q.moves++ })
	return q
}

// push returns the value, or nil for a bare function.
func (q *queue) push(id int, bare bool) *value {
	if bare {
		q.Push(fifo.Item[value]{Func: func() { q.called = id }})
		return nil
	}
	v := &value{id: id}
	v.slot = q.Push(fifo.Item[value]{Ref: v})
	return v
}

func (q *queue) idOf(it fifo.Item[value]) int {
	if it.Ref != nil {
		return it.Ref.id
	}
	it.Func()
	return q.called
}

// pop takes the oldest visible item, by way of PopFunc if that is willing.
func (q *queue) pop() (id int, ok bool) {
	it := fifo.Item[value]{Func: q.PopFunc()}
	if it.Func == nil {
		if ok = q.Pop(&it); !ok {
			return 0, false
		}
	}
	return q.idOf(it), true
}

func (q *queue) idsFrom(m fifo.Mark[value]) []int {
	ids := []int{}
	for _, slot := range q.From(m) {
		ids = append(ids, q.idOf(*slot))
	}
	return ids
}

func TestTheQueueAgreesWithASlice(t *testing.T) {
	random := seeded.Rand(t)
	q := newQueue()
	model, values := []int{}, map[int]*value{}
	var mark fifo.Mark[value]
	next, visible, marked := 0, 0, 0 // ids: the next to push, the first unseen, the first after mark
	for phase := range 60 {
		// Of ten steps, how many push, and how many push or remove. The rest pop.
		mix := [][2]int{{9, 9}, {1, 10}, {4, 7}, {1, 2}}[phase%4]
		for range 1000 {
			switch n := random.IntN(10); {
			case n < mix[0]:
				values[next] = q.push(next, random.IntN(8) == 0)
				model = append(model, next)
				next++
			case n < mix[1] && len(model) > 0:
				if i := random.IntN(len(model)); values[model[i]] != nil {
					q.Remove(values[model[i]].slot)
					model = slices.Delete(model, i, i+1)
					visible, mark, marked = next, fifo.Mark[value]{}, 0
				}
			default:
				id, ok := q.pop()
				require.Equal(t, len(model) > 0 && model[0] < visible, ok)
				if ok {
					require.Equal(t, model[0], id)
					model = model[1:]
				}
			}
			switch random.IntN(50) {
			case 0, 1:
				q.Refresh()
				visible = next
			case 2:
				mark, marked = q.Back(), next
			case 3:
				i, _ := slices.BinarySearch(model, marked)
				require.Equal(t, model[i:], q.idsFrom(mark))
			}
		}
	}
	assert.Positive(t, q.moves, "the queue was never compacted")
}

func TestBothEndsWorkAtOnceEachUnderItsOwnLock(t *testing.T) {
	const items = 30_000
	random := seeded.Rand(t)
	q := newQueue()
	var front, back sync.Mutex
	both := func(fn func()) {
		front.Lock()
		defer front.Unlock()
		back.Lock()
		defer back.Unlock()
		fn()
	}
	taken := make([]int, items) // guarded by front, like left
	left := items
	var producer sync.WaitGroup
	producer.Go(func() {
		var recent []*value
		for id := range items {
			back.Lock()
			v := q.push(id, random.IntN(4) == 0)
			back.Unlock()
			if v != nil {
				recent = append(recent, v)
			}
			if random.IntN(400) > 0 {
				continue
			}
			for _, v := range slices.Backward(recent) {
				both(func() {
					if taken[v.id] == 0 {
						q.Remove(v.slot)
						taken[v.id]++
						left--
					}
				})
			}
			recent = nil
		}
	})
	for last, more := -1, true; more; {
		front.Lock()
		id, ok := q.pop()
		if ok {
			assert.Less(t, last, id)
			last = id
			taken[id]++
			left--
		}
		more = left > 0
		front.Unlock()
		if !ok {
			runtime.Gosched()
			both(q.Refresh)
		}
	}
	producer.Wait()
	assert.Equal(t, slices.Repeat([]int{1}, items), taken)
}

func TestFromStopsWhenItsLoopDoes(t *testing.T) {
	q := newQueue()
	q.push(1, false)
	q.push(2, false)
	for _, slot := range q.From(fifo.Mark[value]{}) {
		q.Remove(slot)
		break
	}
	assert.Equal(t, []int{2}, q.idsFrom(fifo.Mark[value]{}))
}
