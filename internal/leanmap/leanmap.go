// Package leanmap is a map whose memory follows its length. A built-in map
// keeps the tables of its largest size for good. It does no locking.
package leanmap

import (
	"iter"
	"maps"
)

// small is the peak below which a map is not worth rebuilding.
const small = 2048

// Map maps keys to pointers. Its zero value is empty.
type Map[K comparable, V any] struct {
	m    map[K]*V
	peak int // the largest length since m was made
}

// Get returns the value of key, or nil.
func (m *Map[K, V]) Get(key K) *V { return m.m[key] }

// Put sets the value of key.
func (m *Map[K, V]) Put(key K, v *V) {
	if m.m == nil {
		m.m = make(map[K]*V)
	}
	m.m[key] = v
	m.peak = max(m.peak, len(m.m))
}

// Delete removes key, in amortized constant time.
func (m *Map[K, V]) Delete(key K) {
	delete(m.m, key)
	if m.peak > small && len(m.m) < m.peak/8 {
		lean := make(map[K]*V, len(m.m))
		maps.Copy(lean, m.m)
		m.m, m.peak = lean, len(lean)
	}
}

// Values yields the values, in no particular order. The loop must not change the map.
func (m *Map[K, V]) Values() iter.Seq[*V] { return maps.Values(m.m) }
