// Package guard calls user code, which may return, panic or call runtime.Goexit.
package guard

import (
	"fmt"
	"runtime/debug"
)

// Panic is a recovered panic.
type Panic struct {
	Value any
	Stack []byte
}

// Catch calls fn, and returns its panic or nil. If fn calls Goexit, Catch does not return.
func Catch(fn func()) (p *Panic) {
	returned := false
	defer func() {
		if !returned { // recover alone would miss panic(nil) under GODEBUG=panicnil=1
			p = &Panic{Value: recover(), Stack: debug.Stack()}
		}
	}()
	fn()
	returned = true
	return nil
}

// Crash panics again on a goroutine of its own, where no caller can recover. It
// never returns, so that no future resolves and lets the program exit first.
func (p *Panic) Crash() {
	go panic(fmt.Sprintf("%v\n\n%s", p.Value, p.Stack))
	select {}
}

// Each calls fn for each item in turn, and goes on with the rest if a call ends in Goexit.
func Each[T any](items []T, fn func(T)) {
	defer func() {
		if len(items) > 0 {
			Each(items, fn)
		}
	}()
	for len(items) > 0 {
		item := items[0]
		items = items[1:]
		fn(item)
	}
}
