// Package seeded gives tests random numbers that can be repeated. Importing it adds the flag -seed.
package seeded

import (
	"flag"
	"math/rand/v2"
	"testing"
)

var fixed = flag.Uint64("seed", 0, "seed of the random tests; 0 picks one")

// Seed returns the -seed flag or a new seed, and logs it.
func Seed(t testing.TB) uint64 {
	t.Helper()
	seed := *fixed
	if seed == 0 {
		seed = rand.Uint64()
	}
	t.Logf("to repeat: -seed=%d", seed)
	return seed
}

// Rand returns a generator that starts from [Seed].
func Rand(t testing.TB) *rand.Rand {
	t.Helper()
	return rand.New(rand.NewPCG(Seed(t), 0))
}
