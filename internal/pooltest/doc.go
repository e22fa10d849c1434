// Package pooltest holds the helpers that the tests of package executor share: pools that close
// when a test ends, small tasks, recorders and checks. Test files import it with a dot.
//
// Most helpers that wait must be called inside a [testing/synctest] bubble.
package pooltest
