// Package table is a hash table whose entries live inside the values. Unlike a
// built-in map, its memory follows its length, a key is hashed once and can be
// hashed before a lock is taken, and removal touches one bucket. It does no locking.
package table

import (
	"hash/maphash"
	"iter"
	"math/bits"
)

var seed = maphash.MakeSeed()

// Key is a key with its hash.
type Key[K comparable] struct {
	hash uint64
	key  K
}

// KeyOf hashes key. Like a map, it panics if that is not possible.
func KeyOf[K comparable](key K) Key[K] { return Key[K]{maphash.Comparable(seed, key), key} }

// Entry is a value's place in a table.
type Entry[K comparable, V any] struct {
	key   Key[K]
	next  *Entry[K, V]
	value *V
}

// Key returns the key under which e was added.
func (e *Entry[K, V]) Key() K { return e.key.key }

// Table maps keys to values. Its zero value is empty.
type Table[K comparable, V any] struct {
	buckets []*Entry[K, V] // a power of two of them
	n       int
}

const (
	minBuckets  = 8
	keptBuckets = 4096 // so few are not worth giving back
)

func (t *Table[K, V]) bucket(hash uint64) **Entry[K, V] {
	return &t.buckets[hash>>t.shift()]
}

// shift leaves the top bits of a hash as its bucket, so the buckets are in the order of their hashes at any size.
func (t *Table[K, V]) shift() int { return bits.LeadingZeros64(uint64(len(t.buckets) - 1)) }

// Get returns a value that was added under key, or nil.
func (t *Table[K, V]) Get(key Key[K]) *V {
	if t.n > 0 {
		for e := *t.bucket(key.hash); e != nil; e = e.next {
			if e.key == key {
				return e.value
			}
		}
	}
	return nil
}

// Add adds v under key through e, which must be in no table.
func (t *Table[K, V]) Add(e *Entry[K, V], key Key[K], v *V) {
	if t.n++; t.n > len(t.buckets)/2 {
		t.resize(max(minBuckets, 2*len(t.buckets)))
	}
	b := t.bucket(key.hash)
	*e = Entry[K, V]{key, *b, v}
	*b = e
}

// Remove takes out e, which must be in t, and forgets its key.
func (t *Table[K, V]) Remove(e *Entry[K, V]) {
	link := t.bucket(e.key.hash)
	for *link != e {
		link = &(*link).next
	}
	*link, *e = e.next, Entry[K, V]{}
	if t.n--; len(t.buckets) > keptBuckets && t.n < len(t.buckets)/16 {
		t.resize(len(t.buckets) / 2)
	}
}

func (t *Table[K, V]) resize(buckets int) {
	old := t.buckets
	t.buckets = make([]*Entry[K, V], buckets)
	for _, e := range old {
		for e != nil {
			b, next := t.bucket(e.key.hash), e.next
			e.next, *b = *b, e
			e = next
		}
	}
}

// Values yields the values, in no particular order. The loop must not change the table.
func (t *Table[K, V]) Values() iter.Seq[*V] {
	return func(yield func(*V) bool) {
		for _, e := range t.buckets {
			for ; e != nil; e = e.next {
				if !yield(e.value) {
					return
				}
			}
		}
	}
}

// Scan visits the values of up to n buckets, from the cursor on, and returns the
// cursor of the rest, or 0 at the end. A scan begins at 0. However the table
// changes between calls, a key that stays is visited once, and no key twice.
func (t *Table[K, V]) Scan(cursor uint64, n int, visit func(*V)) (next uint64) {
	if t.n == 0 {
		return 0
	}
	i := int(cursor >> t.shift())
	for end := min(i+n, len(t.buckets)); i < end; i++ {
		for e := t.buckets[i]; e != nil; e = e.next {
			if e.key.hash >= cursor {
				visit(e.value)
			}
		}
	}
	return uint64(i) << t.shift()
}
