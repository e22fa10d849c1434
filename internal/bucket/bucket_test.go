package bucket_test

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor/internal/bucket"
	"github.com/executor/executor/internal/seeded"
)

// model is a bucket that is filled a little in each millisecond.
type model struct {
	now             time.Duration
	perToken, burst int // perToken is in milliseconds
	missing         int // how many milliseconds of filling it lacks
	reserved        int
}

func (m *model) tick() { m.now, m.missing = m.now+time.Millisecond, max(0, m.missing-1) }

func (m *model) hasToken() bool { return m.missing+(m.reserved+1)*m.perToken <= m.burst*m.perToken }

func (m *model) full() bool { return m.missing == 0 }

// when returns the first time from now on at which a condition holds, if nobody uses the bucket.
func (m *model) when(holds func(*model) bool) time.Duration {
	later := *m
	for !holds(&later) {
		if later.full() {
			return bucket.Never
		}
		later.tick()
	}
	return later.now
}

func TestABucketAgreesWithOneThatIsFilledEachMillisecond(t *testing.T) {
	rng := seeded.Rand(t)
	for range 50 {
		m := model{now: time.Hour, perToken: []int{1, 2, 5, 8}[rng.IntN(4)], burst: 1 + rng.IntN(4)}
		var b bucket.Bucket
		b.SetRate(float64(1000/m.perToken), m.burst, m.now)
		for range 300 {
			switch op := rng.IntN(8); {
			case op < 3 && m.hasToken():
				b.Reserve()
				m.reserved++
			case op < 6 && m.reserved > 0:
				b.Spend(m.now)
				m.reserved, m.missing = m.reserved-1, m.missing+m.perToken
			case op == 6 && m.reserved > 0:
				b.Return()
				m.reserved--
			default:
				for range rng.IntN(2 * m.perToken) {
					m.tick()
				}
			}
			require.Equal(t, m.when((*model).hasToken), max(m.now, b.NextToken()), "%+v", m)
			require.Equal(t, m.when((*model).full), max(m.now, b.FullAt()), "%+v", m)
		}
	}
}

// spent returns a bucket of n tokens that were all spent at a time.
func spent(perSecond float64, n int, at time.Duration) *bucket.Bucket {
	b := new(bucket.Bucket)
	b.SetRate(perSecond, n, at)
	for range n {
		b.Reserve()
		b.Spend(at)
	}
	return b
}

func TestANewRateKeepsTheSpentTokensAndTheShareOfTheNextThatHasCome(t *testing.T) {
	b := spent(1, 3, 0)
	b.SetRate(10, 3, 1250*time.Millisecond)
	assert.Equal(t, (1250+75+100)*time.Millisecond, b.FullAt())

	b = spent(1, 3, 0)
	b.SetRate(1, 0, 0)
	assert.Equal(t, time.Second, b.NextToken(), "a bucket of one lacks no more than one")
}

func TestWithoutALimitThereIsAlwaysAToken(t *testing.T) {
	lifted, reset := spent(1, 2, time.Hour), spent(1, 2, time.Hour)
	lifted.SetRate(0, 2, time.Hour)
	reset.Reserve()
	reset.Reset()
	assert.Zero(t, *reset)
	for _, b := range []*bucket.Bucket{new(bucket.Bucket), spent(0, 2, time.Hour), lifted} {
		b.Reserve()
		assert.False(t, b.Limited())
		assert.Zero(t, b.NextToken())
		assert.Zero(t, b.FullAt())

		b.SetRate(1, 1, time.Hour)
		assert.Equal(t, bucket.Never, b.NextToken(), "the reserved token counts under a later limit")
	}
}

func TestExtremeRatesNeitherOverflowNorRunFast(t *testing.T) {
	assert.Equal(t, bucket.Never, spent(math.SmallestNonzeroFloat64, 1, time.Hour).NextToken())
	assert.Equal(t, bucket.Never, spent(2e-10, 2, time.Hour).FullAt())
	assert.Equal(t, time.Nanosecond, spent(math.MaxFloat64, 1, 0).NextToken())
	assert.Equal(t, time.Second/3+1, spent(3, 1, 0).NextToken())
}
