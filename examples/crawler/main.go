// Crawler crawls a site of several hosts that it serves itself. Each task fetches a page and adds a task
// for each new link, and no host gets more than two requests at once.
//
//	go run ./examples/crawler
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/url"
	"os"
	"os/signal"
	"regexp"
	"sync"
	"time"

	"github.com/executor/executor"
)

const workers, perHost = 8, 2

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	site := newSite(3, 60, func(*http.Request) { time.Sleep(20 * time.Millisecond) })
	defer site.close()

	err := crawl(ctx, site.page(0), func(page *url.URL, err error) {
		if err != nil {
			fmt.Printf("failed  %s: %v\n", page, err)
		} else {
			fmt.Printf("fetched %s\n", page)
		}
	})
	if err != nil {
		log.Fatal(err)
	}
	for _, h := range site.hosts {
		fmt.Println(h)
	}
}

// crawl fetches every page that start leads to, once, and calls report for each, from any goroutine.
func crawl(ctx context.Context, start *url.URL, report func(*url.URL, error)) error {
	pool, err := executor.NewFixed(workers)
	if err != nil {
		return err
	}
	defer pool.Close()

	// A page that waits for its host holds no worker, so a slow host delays no other.
	hosts, err := executor.NewKeyed[string](pool, executor.Limits{Running: perHost, Waiting: 16})
	if err != nil {
		return err
	}

	var seen sync.Map
	var visit func(context.Context, *url.URL)
	visit = func(ctx context.Context, page *url.URL) {
		if _, again := seen.LoadOrStore(page.String(), true); again {
			return
		}
		// A submit with a running task's context never waits for room, so a full line cannot deadlock
		// the crawl. Detached lets the new task outlive the one that found the link.
		err := hosts.For(page.Host).ExecuteContext(ctx, func(ctx context.Context) error {
			links, err := fetchLinks(ctx, page)
			for _, link := range links {
				visit(ctx, link)
			}
			return err
		}, executor.Detached(), executor.OnDone(func(err error) { report(page, err) }))
		if err != nil {
			report(page, err)
		}
	}
	visit(ctx, start)

	if err := pool.AwaitIdle(ctx); err != nil {
		pool.ShutdownNow() // cancels the requests in flight, and drops the pages that wait
		return err
	}
	return ctx.Err()
}

// href is enough for this site. For real pages, use golang.org/x/net/html.
var href = regexp.MustCompile(`href="([^"]*)"`)

func fetchLinks(ctx context.Context, page *url.URL) (links []*url.URL, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, page.String(), nil)
	if err != nil {
		return nil, err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, errors.New(resp.Status)
	}
	body, err := io.ReadAll(resp.Body)
	for _, match := range href.FindAllSubmatch(body, -1) {
		link, parseErr := page.Parse(string(match[1]))
		if parseErr != nil {
			err = errors.Join(err, parseErr)
			continue
		}
		links = append(links, link)
	}
	return links, err
}
