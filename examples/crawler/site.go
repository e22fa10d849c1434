package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"sync"
)

// A site spreads numbered pages over several loopback servers. Each page links to the first and to
// its children in a tree, and the first also has a broken link.
type site struct {
	pages  int
	hosts  []*host
	during func(*http.Request) // called while a request counts as in flight
}

// fanOut is the number of children of a page.
const fanOut = 7

type host struct {
	server *httptest.Server

	mu                       sync.Mutex
	requests, inFlight, peak int // guarded by mu
}

func newSite(hosts, pages int, during func(*http.Request)) *site {
	s := &site{pages: pages, during: during}
	for range hosts {
		h := new(host)
		h.server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			h.enter()
			defer h.leave()
			s.serve(w, r)
		}))
		s.hosts = append(s.hosts, h)
	}
	for _, h := range s.hosts {
		h.server.Start()
	}
	return s
}

func (s *site) page(n int) *url.URL {
	return &url.URL{Scheme: "http", Host: s.hosts[n%len(s.hosts)].server.Listener.Addr().String(), Path: "/" + strconv.Itoa(n)}
}

func (s *site) serve(w http.ResponseWriter, r *http.Request) {
	s.during(r)
	n, err := strconv.Atoi(r.URL.Path[1:])
	if err != nil || n < 0 || n >= s.pages {
		http.NotFound(w, r)
		return
	}
	fmt.Fprintf(w, `<a href="%s">home</a>`, s.page(0))
	if n == 0 {
		fmt.Fprint(w, `<a href="/missing">broken</a>`)
	}
	for child := n*fanOut + 1; child <= (n+1)*fanOut && child < s.pages; child++ {
		fmt.Fprintf(w, `<a href="%s">%d</a>`, s.page(child), child)
	}
}

func (s *site) close() {
	for _, h := range s.hosts {
		h.server.Close()
	}
}

func (h *host) enter() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.requests++
	h.inFlight++
	h.peak = max(h.peak, h.inFlight)
}

func (h *host) leave() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.inFlight--
}

func (h *host) String() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return fmt.Sprintf("%s served %d requests, at most %d at once", h.server.URL, h.requests, h.peak)
}
