package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
)

const jobsPerProcess = 8000

// throughput measures plain River and the middleware in turn, and swaps their order each round.
func throughput(ctx context.Context, db *pgxpool.Pool) (missed error) {
	fmt.Println("| Processes | Plain River, jobs/s | On the pool, jobs/s | Ratio |\n|---|---|---|---|")
	counts := []int{1, 2, 3}
	if *processes > 0 {
		counts = []int{int(*processes)}
	}
	for _, procs := range counts {
		rates, order := map[role][]float64{}, []role{plain, pooled}
		for range *rounds {
			for _, r := range order {
				rate, err := drain(ctx, db, r, procs)
				if err != nil {
					return err
				}
				rates[r] = append(rates[r], rate)
			}
			slices.Reverse(order)
		}
		base, baseText := summarize(rates[plain])
		ours, oursText := summarize(rates[pooled])
		fmt.Printf("| %d | %s | %s | %.2f |\n", procs, baseText, oursText, ours/base)
		if ours < 0.9*base {
			missed = errors.New("the pool is below 0.9 of plain River")
		}
	}
	return missed
}

// summarize returns the median, and the same as text with the range.
func summarize(rates []float64) (median float64, text string) {
	slices.Sort(rates)
	n := len(rates)
	median = (rates[(n-1)/2] + rates[n/2]) / 2
	return median, fmt.Sprintf("%.0f (%.0f to %.0f)", median, rates[0], rates[n-1])
}

// drain gives idle processes a backlog. It returns their jobs a second, from the
// first fetch to the end of the last job, by River's own timestamps.
func drain(ctx context.Context, db *pgxpool.Pool, r role, procs int) (rate float64, err error) {
	if _, err := db.Exec(ctx, "TRUNCATE river_job"); err != nil {
		return 0, err
	}
	client, err := river.NewClient(riverpgxv5.New(db), &river.Config{})
	if err != nil {
		return 0, err
	}
	f, err := startFleet(ctx, db, r, procs)
	if err != nil {
		return 0, err
	}
	defer func() {
		for _, p := range f.procs {
			err = errors.Join(err, p.terminate())
		}
	}()

	backlog := make([]river.InsertManyParams, procs*jobsPerProcess)
	for id := range backlog {
		backlog[id].Args = job{id}
	}
	if _, err := client.InsertManyFast(ctx, backlog); err != nil {
		return 0, err
	}
	if err := f.awaitJobs(ctx, ranPulled, len(backlog)); err != nil {
		return 0, err
	}
	if err := awaitDrained(ctx, db); err != nil {
		return 0, err
	}
	err = db.QueryRow(ctx, `SELECT count(*) / extract(epoch FROM max(finalized_at) - min(attempted_at))::float8
		FROM river_job WHERE state = 'completed'`).Scan(&rate)
	return rate, err
}
