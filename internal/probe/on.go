//go:build invariants

package probe

// Enabled reports whether the build has the tag "invariants".
const Enabled = true
