// Package list is a doubly linked list whose nodes live inside the values, so
// that linking allocates nothing and a value unlinks itself in constant time.
// It does no locking.
package list

import "iter"

// Node is a value's place in one list at a time.
type Node[T any] struct {
	next, prev *Node[T]
	value      *T // nil while the node is in no list
}

// Linked reports whether n is in a list.
func (n *Node[T]) Linked() bool { return n.value != nil }

// List is a ring of nodes. Its zero value is empty.
type List[T any] struct{ head *Node[T] }

// Empty reports whether l holds nothing.
func (l *List[T]) Empty() bool { return l.head == nil }

// Front returns the oldest value, or nil.
func (l *List[T]) Front() *T {
	if l.head == nil {
		return nil
	}
	return l.head.value
}

// Back returns the newest value, or nil.
func (l *List[T]) Back() *T {
	if l.head == nil {
		return nil
	}
	return l.head.prev.value
}

// Push links v at the back through n, which must be in no list.
func (l *List[T]) Push(n *Node[T], v *T) {
	n.value = v
	head := l.head
	if head == nil {
		l.head, n.next, n.prev = n, n, n
		return
	}
	n.next, n.prev = head, head.prev
	head.prev.next = n
	head.prev = n
}

// PushFront links v at the front through n, which must be in no list.
func (l *List[T]) PushFront(n *Node[T], v *T) {
	l.Push(n, v)
	l.head = n
}

// Replace links v through n in the place of old, which must be in l.
func (l *List[T]) Replace(old, n *Node[T], v *T) {
	n.value, n.prev, n.next = v, old, old.next
	old.next.prev = n
	old.next = n
	l.Remove(old)
}

// Remove unlinks n, which must be in l.
func (l *List[T]) Remove(n *Node[T]) {
	if n.next == n {
		l.head = nil
	} else {
		n.prev.next, n.next.prev = n.next, n.prev
		if l.head == n {
			l.head = n.next
		}
	}
	*n = Node[T]{}
}

// All yields the values from front to back. The loop may remove the value
// that it was just given, and must not otherwise change the list.
func (l *List[T]) All() iter.Seq[*T] {
	return func(yield func(*T) bool) {
		if l.head == nil {
			return
		}
		for n, last := l.head, l.head.prev; ; {
			next := n.next
			if !yield(n.value) || n == last {
				return
			}
			n = next
		}
	}
}
