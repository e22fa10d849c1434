package list_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor/internal/list"
	"github.com/executor/executor/internal/seeded"
)

type value struct {
	id   int
	node list.Node[value]
}

func TestTheListAgreesWithASlice(t *testing.T) {
	random := seeded.Rand(t)
	var l list.List[value]
	var model []*value
	values := make([]value, 6)
	for range 10_000 {
		v := &values[random.IntN(len(values))]
		at := slices.Index(model, v)
		require.Equal(t, at >= 0, v.node.Linked())
		switch {
		case at < 0:
			l.Push(&v.node, v)
			model = append(model, v)
		case random.IntN(4) > 0:
			l.Remove(&v.node)
			model = slices.Delete(model, at, at+1)
		default: // a loop that removes some of what it is given, and stops at v
			var seen, kept []*value
			for u := range l.All() {
				if seen = append(seen, u); random.IntN(2) == 0 {
					l.Remove(&u.node)
				} else {
					kept = append(kept, u)
				}
				if u == v {
					break
				}
			}
			require.True(t, slices.Equal(model[:at+1], seen))
			model = append(kept, model[at+1:]...)
		}
		var front, back *value
		if len(model) > 0 {
			front, back = model[0], model[len(model)-1]
		}
		require.Same(t, front, l.Front())
		require.Same(t, back, l.Back())
		require.Equal(t, front == nil, l.Empty())
		require.True(t, slices.Equal(model, slices.Collect(l.All())))
	}
}

func TestALoopMayRemoveEveryValue(t *testing.T) {
	var l list.List[value]
	for id := range 3 {
		v := &value{id: id}
		l.Push(&v.node, v)
	}
	var ids []int
	for v := range l.All() {
		l.Remove(&v.node)
		ids = append(ids, v.id)
	}
	assert.Equal(t, []int{0, 1, 2}, ids)
	assert.True(t, l.Empty())
}
