package pooltest

import (
	"runtime"
	"time"
	"weak"
)

// Payload is large enough never to share an allocation.
type Payload [1 << 10]byte

// Payloads makes values, and tells how many of them are still reachable.
type Payloads []weak.Pointer[Payload]

func (ps *Payloads) Next() *Payload {
	v := new(Payload)
	*ps = append(*ps, weak.Make(v))
	return v
}

func (ps *Payloads) Reachable() (n int) {
	time.Sleep(time.Second) // the bubble comes to rest, and the runtime sweeps out stopped timers
	runtime.GC()
	for _, v := range *ps {
		if v.Value() != nil {
			n++
		}
	}
	return n
}

// HeapInUse returns the live heap. It takes two collections to empty a sync.Pool.
func HeapInUse() int64 {
	runtime.GC()
	runtime.GC()
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}
