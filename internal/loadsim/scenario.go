package loadsim

import (
	"fmt"
	"math"
	"math/rand/v2"
	"time"
)

// MaxSize is the largest size that a pool under test may take.
const MaxSize = 2000

// Scenario is a downstream, and the load that some pools put on it.
type Scenario struct {
	Name     string
	Duration time.Duration
	Phases   []Phase // in order; the first is from 0
	Server   Server
	Work     Work
	Errors   float64 // the share of requests that fail whatever the load
	Pools    int     // how many pools share the load and the downstream; 0 is 1

	// Load is the rate of Poisson arrivals, as a multiple of what the first phase can serve.
	Load float64
	// BurstLoad, if set, replaces Load for the last 100 ms of every 5 seconds.
	BurstLoad float64
	// Batch, if set, replaces the arrivals with this many requests from producers that wait for
	// room and have no deadline.
	Batch int
}

// Phase is the state of the downstream from some time on.
type Phase struct {
	From     time.Duration
	Capacity int           // the requests at once that get all its throughput; 0 while it hangs
	Latency  time.Duration // the mean time of a request at full speed
}

// Work draws the time of a request, as a multiple of the mean.
type Work func(*rand.Rand) float64

// Lognormal returns times whose logarithm has this standard deviation.
func Lognormal(sigma float64) Work {
	return func(r *rand.Rand) float64 { return math.Exp(sigma*r.NormFloat64() - sigma*sigma/2) }
}

// cached is a cache in front of a store: four requests in five are 20 times as fast as the rest.
func cached(r *rand.Rand) float64 {
	const mean = 0.8*1 + 0.2*20
	work := Lognormal(0.25)(r) / mean
	if r.IntN(5) == 0 {
		work *= 20
	}
	return work
}

// steady is the scenario that the others vary: three times the load for a minute.
func steady(capacity int, latency time.Duration) Scenario {
	return Scenario{
		Name:     fmt.Sprintf("capacity %d", capacity),
		Duration: time.Minute,
		Phases:   []Phase{{0, capacity, latency}},
		Work:     Lognormal(0.25),
		Load:     3,
	}
}

// gradual gives s the curve that bench/adaptive/live measures on PostgreSQL, where half of the
// throughput comes at a sixth of the capacity, and nine tenths at two thirds.
func gradual(s *Scenario) {
	s.Phases, s.Server = []Phase{{0, 90, 20 * time.Millisecond}}, Server{Contention: 3.75, Queues: true}
}

// Scenarios returns the scenarios that have names.
func Scenarios() []Scenario {
	const latency = 125 * time.Millisecond
	vary := func(name string, change func(*Scenario)) Scenario {
		s := steady(64, latency)
		s.Name = name
		change(&s)
		return s
	}
	return []Scenario{
		steady(8, 25*time.Millisecond),
		steady(64, latency),
		steady(512, 500*time.Millisecond),
		vary("capacity falls and returns", func(s *Scenario) {
			s.Server.Thrash = 0.25
			s.Phases = append(s.Phases, Phase{20 * time.Second, 16, latency}, Phase{40 * time.Second, 64, latency})
		}),
		vary("latency rises fivefold", func(s *Scenario) {
			s.Phases = append(s.Phases, Phase{20 * time.Second, 64, 5 * latency})
		}),
		vary("latency rises by a third", func(s *Scenario) {
			s.Phases = append(s.Phases, Phase{20 * time.Second, 64, latency * 4 / 3})
		}),
		vary("heavy tail", func(s *Scenario) { s.Work, s.Load = Lognormal(1.2), 2 }),
		vary("downstream refuses", func(s *Scenario) { s.Server.RefuseAbove = 1.25 }),
		vary("downstream hangs", func(s *Scenario) {
			s.Phases = append(s.Phases, Phase{20 * time.Second, 0, latency}, Phase{30 * time.Second, 64, latency})
		}),
		vary("bursts", func(s *Scenario) { s.Load, s.BurstLoad, s.Duration = 0.2, 5, 62*time.Second }),
		vary("blocking producers", func(s *Scenario) { s.Batch = 20_000 }),
		vary("two pools", func(s *Scenario) { s.Pools = 2 }),
		vary("slows gradually", gradual),
		vary("slows gradually, capacity falls", func(s *Scenario) {
			gradual(s)
			s.Phases = append(s.Phases, Phase{30 * time.Second, 16, 2 * s.Phases[0].Latency})
		}),
		vary("slows gradually, two pools", func(s *Scenario) { gradual(s); s.Pools = 2 }),
		steady(2, 25*time.Millisecond),
		vary("eight pools", func(s *Scenario) { s.Pools = 8 }),
		vary("slow and noisy", func(s *Scenario) { s.Phases, s.Work = []Phase{{0, 8, time.Second}}, Lognormal(1.2) }),
	}
}

// Stretched returns s with its duration, its phases and its batch that many times as long.
func (s Scenario) Stretched(times int) Scenario {
	s.Duration *= time.Duration(times)
	s.Batch *= times
	s.Phases = append([]Phase(nil), s.Phases...)
	for i := range s.Phases {
		s.Phases[i].From *= time.Duration(times)
	}
	return s
}

// Mixture returns a random scenario.
func Mixture(seed uint64) Scenario {
	r := rand.New(rand.NewPCG(seed, 1))
	between := func(lo, hi float64) float64 { return lo * math.Pow(hi/lo, r.Float64()) }
	capacity := int(between(4, 400))
	// The latency keeps what the downstream serves between 100 and 1,500 requests a second.
	latency := min(time.Duration(float64(capacity)/between(100, 1500)*float64(time.Second)), 500*time.Millisecond)
	s := steady(capacity, latency)
	s.Duration = time.Duration(between(40, 60) * float64(time.Second))
	s.Load = between(0.7, 4)
	s.Pools = []int{1, 1, 1, 2, 3}[r.IntN(5)]
	s.Errors = []float64{0, 0, 0.01, 0.1, 0.3}[r.IntN(5)]

	server := []string{"shares", "thrashes", "queues", "slows early", "refuses"}[r.IntN(5)]
	switch server {
	case "thrashes":
		s.Server.Thrash = between(0.05, 0.5)
	case "queues":
		s.Server.Queues = true
	case "slows early":
		s.Server.SlowsEarly = true
	case "refuses":
		s.Server.RefuseAbove, s.Server.RefusalTime = between(1.1, 2), 0.02
	}
	work := []string{"constant", "σ 0.25", "σ 0.6", "σ 1.2", "exponential", "cached"}[r.IntN(6)]
	s.Work = map[string]Work{
		"constant": Lognormal(0), "σ 0.25": Lognormal(0.25), "σ 0.6": Lognormal(0.6), "σ 1.2": Lognormal(1.2),
		"exponential": (*rand.Rand).ExpFloat64, "cached": cached,
	}[work]

	later := Phase{s.Duration / 2, capacity, latency}
	switch r.IntN(3) {
	case 0:
		later.Capacity = max(2, int(float64(capacity)*between(0.25, 3)))
	case 1:
		later.Latency = time.Duration(float64(latency) * between(0.33, 3))
	}
	s.Phases = append(s.Phases, later)
	s.Name = fmt.Sprintf("mixture %d: %s, %s, capacity %d then %d, %v then %v, load %.1f, %d pools, errors %g",
		seed, server, work, capacity, later.Capacity, latency.Round(time.Millisecond), later.Latency.Round(time.Millisecond),
		s.Load, s.Pools, s.Errors)
	return s
}
