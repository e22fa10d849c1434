// Package probe counts the work that the pools do, so that a test can compare
// the cost of n operations with that of 10n without a clock. It counts only
// under the build tag "invariants", and otherwise compiles to nothing.
package probe

import "sync/atomic"

var steps atomic.Int64

// Step counts one unit of work: a lock taken, a wake-up, or one turn of a loop over tasks, waiters or contexts.
func Step() {
	if Enabled {
		steps.Add(1)
	}
}

// Steps returns the units of work counted so far in this process.
func Steps() int64 { return steps.Load() }
