package main

import (
	"context"
	"crypto/sha256"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/executor/executor"
)

// The made-up downstream's capacity, and its latency up to that.
const (
	capacity = 50
	latency  = 10 * time.Millisecond
)

// downstream slows down in proportion beyond its capacity, and by a further quarter for each capacity's worth.
type downstream struct{ inside atomic.Int64 }

func (d *downstream) call(context.Context) error {
	load := max(float64(d.inside.Add(1))/capacity, 1)
	time.Sleep(time.Duration(float64(latency) * load * (0.75 + load/4)))
	d.inside.Add(-1)
	return nil
}

func workloads() []workload {
	cores, around := runtime.GOMAXPROCS(0), []int{capacity, capacity * 6 / 5}
	hash := func(bytes int) func(*trial) error {
		data := make([]byte, bytes)
		return func(t *trial) error {
			t.begin()
			return t.flood(t.toPool, func(context.Context) error { sha256.Sum256(data); return nil })
		}
	}
	return []workload{
		{"hashing 8 MiB", []int{cores, 4 * cores}, hash(8 << 20)},
		{"hashing 4 KiB", []int{cores, 4 * cores}, hash(4 << 10)},
		{"Block and Abort", around, func(t *trial) error {
			d := new(downstream)
			t.begin()
			var g errgroup.Group
			g.Go(func() error { return t.flood(t.toPool, d.call) })
			t.arrive(2*capacity/latency.Seconds(), 10*latency, d.call)
			return g.Wait()
		}},
		{"500 keys", around, func(t *trial) error {
			keys, err := executor.NewKeyed[int](t.pool, executor.Limits{Running: 1, Waiting: 4})
			if err != nil {
				return err
			}
			t.begin()
			return t.flood(func(i int) executor.Executor { return keys.For(i % 500) }, new(downstream).call)
		}},
		{"nested groups", around, func(t *trial) error {
			d := new(downstream)
			t.begin()
			return t.flood(t.toPool, func(ctx context.Context) error {
				g := executor.NewGroup(ctx, t.pool)
				for range 3 {
					_ = g.Go(ctx, d.call) // Wait has the error too
				}
				return g.Wait()
			})
		}},
	}
}

func (t *trial) toPool(int) executor.Executor { return t.pool }

// postgres sends a query that waits for 10 ms, as for a disk, and counts some rows: ten times as
// many in the second half. A query that is given up costs its connection.
func postgres(url string) workload {
	const connections = 90 // below the server's default limit
	return workload{"postgres", []int{6, 16, 32, 64, connections}, func(t *trial) error {
		ctx := context.Background()
		config, err := pgxpool.ParseConfig(url)
		if err != nil {
			return err
		}
		config.MaxConns = connections
		db, err := pgxpool.NewWithConfig(ctx, config)
		if err != nil {
			return err
		}
		defer db.Close()
		const query = "select pg_sleep(0.01), (select count(*) from generate_series(1, $1))"
		if err := warm(ctx, db, query); err != nil {
			return err
		}
		t.begin()
		t.arrive(3000*float64(runtime.NumCPU()), 250*time.Millisecond, func(ctx context.Context) error {
			_, err := db.Exec(ctx, query, []int{3_000, 30_000, 1}[t.half.Load()])
			return err
		})
		return nil
	}}
}

// warm opens every connection, and prepares the query on it.
func warm(ctx context.Context, db *pgxpool.Pool, query string) error {
	for range db.Config().MaxConns {
		conn, err := db.Acquire(ctx)
		if err != nil {
			return err
		}
		defer conn.Release()
		if _, err := conn.Conn().Prepare(ctx, query, query); err != nil {
			return err
		}
	}
	return nil
}
