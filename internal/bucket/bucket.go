// Package bucket is a token bucket whose tokens are first reserved and later
// spent. A reserved token still takes its place in the bucket. It does no locking.
package bucket

import (
	"math"
	"time"
)

// Never is the time of a token that only spending or returning another can bring.
const Never = time.Duration(math.MaxInt64)

// Bucket is one bucket. Its zero value has no limit. Times are readings of one
// monotonic clock, and are ignored while there is no limit.
type Bucket struct {
	reserved int
	interval time.Duration // between tokens; 0 for no limit
	since    time.Duration // the spent tokens come back one by one, an interval after this
	burst    int
	spent    int
}

// Reset makes b the zero value.
func (b *Bucket) Reset() {
	if b.reserved = 0; b.Limited() { // without a limit, no other field counts
		*b = Bucket{}
	}
}

// Limited reports whether the bucket has a limit.
func (b *Bucket) Limited() bool { return b.interval > 0 }

// SetRate changes the rate, 0 for no limit, and the bucket's size. Spent tokens stay spent.
func (b *Bucket) SetRate(perSecond float64, burst int, now time.Duration) {
	b.refill(now)
	old := b.interval
	b.interval, b.burst = 0, max(burst, 1)
	if perSecond > 0 {
		b.interval = duration(math.Ceil(float64(time.Second) / perSecond))
	}
	if b.spent = min(b.spent, b.burst); b.spent > 0 && b.interval != old {
		// The token that is on its way has come the same share of the way.
		b.since = now - duration(float64(now-b.since)/float64(old)*float64(b.interval))
	}
}

func (b *Bucket) refill(now time.Duration) {
	if !b.Limited() || (now-b.since)/b.interval >= time.Duration(b.spent) {
		b.spent, b.since = 0, now
		return
	}
	back := (now - b.since) / b.interval
	b.spent, b.since = b.spent-int(back), b.since+back*b.interval
}

// timeOf returns when n of the spent tokens will have come back.
func (b *Bucket) timeOf(n int) time.Duration {
	switch {
	case n <= 0 || !b.Limited():
		return 0
	case n > b.spent || time.Duration(n) > (Never-max(b.since, 0))/b.interval:
		return Never
	}
	return b.since + time.Duration(n)*b.interval
}

// NextToken returns the time from which a token can be reserved.
func (b *Bucket) NextToken() time.Duration { return b.timeOf(b.spent + b.reserved + 1 - b.burst) }

// FullAt returns the time from which the bucket is as good as new.
func (b *Bucket) FullAt() time.Duration { return b.timeOf(b.spent) }

// Reserve sets a token aside.
func (b *Bucket) Reserve() { b.reserved++ }

// Return undoes Reserve.
func (b *Bucket) Return() { b.reserved-- }

// Spend uses up a reserved token.
func (b *Bucket) Spend(now time.Duration) {
	if b.reserved--; b.Limited() {
		b.refill(now)
		b.spent++
	}
}

func duration(nanos float64) time.Duration {
	if nanos >= float64(Never) {
		return Never
	}
	return time.Duration(nanos)
}
