package main

import (
	"encoding/json"
	"net/http"
	"sync"
	"time"
)

// host stands for a customer's server.
type host struct {
	customer, name string
	behavior       behavior

	mu       sync.Mutex
	requests int   // guarded by mu
	received []int // guarded by mu: the ids of the events that it took
}

// behavior answers a host's nth request, counted from 1, and reports whether it took the event.
type behavior func(n int, w http.ResponseWriter, r *http.Request) bool

func demoHosts() []*host {
	return []*host{
		{customer: "bakery", name: "healthy", behavior: healthy},
		{customer: "bakery", name: "dead", behavior: dead},
		{customer: "bakery", name: "broken", behavior: answers(http.StatusServiceUnavailable)},
		{customer: "garage", name: "slow", behavior: slow(150 * time.Millisecond)},
		{customer: "garage", name: "slower", behavior: slow(200 * time.Millisecond)},
		{customer: "garage", name: "stalling", behavior: every(8, slow(time.Hour))},
		{customer: "library", name: "healthy", behavior: healthy},
		{customer: "library", name: "throttling", behavior: every(8, throttles)},
		{customer: "library", name: "gone", behavior: answers(http.StatusGone)},
	}
}

func (h *host) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var e struct{ ID int }
	if err := json.NewDecoder(r.Body).Decode(&e); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	h.mu.Lock()
	h.requests++
	n := h.requests
	h.mu.Unlock()

	if h.behavior(n, w, r) {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.received = append(h.received, e.ID)
	}
}

func healthy(int, http.ResponseWriter, *http.Request) bool { return true }

// dead drops the connection with no answer.
func dead(int, http.ResponseWriter, *http.Request) bool { panic(http.ErrAbortHandler) }

func throttles(n int, w http.ResponseWriter, r *http.Request) bool {
	w.Header().Set("Retry-After", "1")
	return answers(http.StatusTooManyRequests)(n, w, r)
}

func answers(code int) behavior {
	return func(_ int, w http.ResponseWriter, _ *http.Request) bool {
		w.WriteHeader(code)
		return false
	}
}

func slow(d time.Duration) behavior {
	return func(_ int, _ http.ResponseWriter, r *http.Request) bool {
		select {
		case <-time.After(d):
			return true
		case <-r.Context().Done():
			return false
		}
	}
}

// every is healthy, but for one request in each period.
func every(period int, b behavior) behavior {
	return func(n int, w http.ResponseWriter, r *http.Request) bool { return n%period != 0 || b(n, w, r) }
}
