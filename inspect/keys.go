package inspect

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/executor/executor"
)

const (
	shownKeys = 10  // of each Keyed
	maxText   = 300 // bytes of a name, a key or an error
)

// keySource reads the keys of one Keyed.
type keySource func() keyedView

// AddKeyed makes the page show the keys of k that have the longest lines, under
// a name such as "tenants". p is the probe of k's pool, and holds k until that
// terminates. Its errors match [executor.ErrInvalid].
func AddKeyed[K comparable](p *Probe, name string, k *executor.Keyed[K]) error {
	switch {
	case p == nil:
		return invalid("the probe for the keys %q is nil; pass that of their pool", name)
	case k == nil:
		return invalid("the Keyed %q is nil; check the error of its constructor", name)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.ended {
		p.keyed = append(p.keyed, func() keyedView { return longestLines(name, k) })
	}
	return nil
}

// longestLines goes through all the keys, and keeps and formats only those that are shown.
func longestLines[K comparable](name string, k *executor.Keyed[K]) keyedView {
	type line struct {
		key K
		executor.KeyStats
	}
	longerFirst := func(a, b line) int {
		return cmp.Or(cmp.Compare(b.Waiting+b.Blocked, a.Waiting+a.Blocked), cmp.Compare(b.Running, a.Running))
	}
	view := keyedView{Name: clip(name), Longest: []keyView{}}
	var longest []line
	for key, stats := range k.All() {
		view.Keys++
		view.Waiting += stats.Waiting
		l := line{key, stats}
		if len(longest) == shownKeys {
			if longerFirst(l, longest[shownKeys-1]) >= 0 {
				continue
			}
			longest = longest[:shownKeys-1]
		}
		i, _ := slices.BinarySearchFunc(longest, l, longerFirst)
		longest = slices.Insert(longest, i, l)
	}
	for _, l := range longest {
		view.Longest = append(view.Longest, keyView{Key: keyText(l.key), Running: l.Running, Waiting: l.Waiting, Blocked: l.Blocked})
	}
	return view
}

// keyText formats a key. A pointer is not followed, nor is its String method
// called: a task may be changing what it points to, or be stuck with its lock.
func keyText(key any) string {
	switch reflect.ValueOf(key).Kind() {
	case reflect.Invalid:
		return ""
	case reflect.Pointer:
		return fmt.Sprintf("%T(%p)", key, key)
	default:
		return clip(fmt.Sprint(key))
	}
}

// clip shortens a long text, and lets go of the rest.
func clip(text string) string {
	if len(text) <= maxText {
		return text
	}
	return strings.ToValidUTF8(text[:maxText], "") + "…"
}
