package order_test

import (
	"cmp"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/executor/executor/internal/order"
	"github.com/executor/executor/internal/seeded"
)

type value struct {
	node     order.Node[value]
	id       int
	priority int
	counted  bool
}

// model is a queue as a slice, in order of arrival.
type model []*value

func (m model) those(keep func(*value) bool) model {
	return slices.DeleteFunc(slices.Clone(m), func(v *value) bool { return !keep(v) })
}

// byPriority puts the highest priority first if sign is -1, and the lowest if it is 1.
func (m model) byPriority(sign int) model {
	return slices.SortedStableFunc(slices.Values(m), func(a, b *value) int { return sign * cmp.Compare(a.priority, b.priority) })
}

func (m model) front() *value {
	if len(m) == 0 {
		return nil
	}
	return m[0]
}

func (m model) back() *value { return m[max(0, len(m)-1):].front() }

// ids stands in for the values in comparisons, with 0 for nil.
func ids(values ...*value) []int {
	ids := make([]int, len(values))
	for i, v := range values {
		if v != nil {
			ids[i] = v.id
		}
	}
	return ids
}

func (m model) check(t *testing.T, q *order.Queue[value]) {
	isCounted := func(v *value) bool { return v.counted }
	counted, zero := m.those(isCounted), m.those(func(v *value) bool { return v.priority == 0 })
	require.Equal(t, len(m), q.Len())
	require.Equal(t, len(counted), q.Counted())
	require.Equal(t, ids(m...), ids(q.Values()...))
	require.Equal(t, ids(m.byPriority(-1).front()), ids(q.First()), "First")
	require.Equal(t, ids(counted.byPriority(1).front()), ids(q.Victim()), "Victim")
	require.Equal(t, ids(zero.back()), ids(q.Newest()), "Newest")
	require.Equal(t, ids(zero.those(isCounted).back()), ids(q.NewestCounted()), "NewestCounted")
	require.Equal(t, ids(zero.those(func(v *value) bool { return !v.counted }).front()), ids(q.OldestUncounted()), "OldestUncounted")
	require.Empty(t, ids(m.those(func(v *value) bool { return !v.node.Linked() || v.node.Counted() != v.counted })...))
}

func TestAQueueAgreesWithASliceInOrderOfArrival(t *testing.T) {
	rng := seeded.Rand(t)
	for _, priorities := range [][]int{{0}, {-1, 0, 1}, {math.MinInt, -3, -2, -1, 0, 1, 2, 3, 4, math.MaxInt}} {
		var q order.Queue[value]
		var m model
		pick := func() int { return priorities[rng.IntN(len(priorities))] }
		leave := func(i int) {
			require.False(t, m[i].node.Linked() || m[i].node.Counted())
			m = slices.Delete(m, i, i+1)
		}
		for id := 1; id <= 3000; id++ {
			v := &value{id: id, priority: pick(), counted: rng.IntN(2) == 0}
			i := rng.IntN(30) // the longer the queue, the likelier it is to shrink
			switch op := rng.IntN(10); {
			case i >= len(m) && op < 7:
				q.Push(&v.node, v, v.priority, v.counted)
				m = append(m, v)
			case i >= len(m):
				q.PushFront(&v.node, v, v.priority, v.counted)
				m = slices.Insert(m, 0, v)
			case op < 6:
				q.Remove(&m[i].node)
				leave(i)
			case op < 9:
				old := m[i]
				v.counted = old.counted
				q.Replace(&old.node, &v.node, v, v.priority)
				if leave(i); v.priority != old.priority {
					i = len(m)
				}
				m = slices.Insert(m, i, v)
			default:
				q.Reprioritize(func(v *value) int { v.priority = pick(); return v.priority })
			}
			m.check(t, &q)
			for id%100 == 0 && len(m) > 0 {
				first := q.First()
				q.Remove(&first.node)
				leave(slices.Index(m, first))
				m.check(t, &q)
			}
		}
	}
}
