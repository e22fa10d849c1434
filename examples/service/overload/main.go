// Overload measures the service's capacity, then sends it a multiple of that on
// loopback, with fixed pools, an adaptive one and none, and prints the latencies and peak memories.
// Run it from examples/service, on Linux:
//
//	go run ./overload
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	vegeta "github.com/tsenart/vegeta/v12/lib"
)

var (
	factor   = flag.Float64("factor", 3, "load, as a multiple of the capacity")
	duration = flag.Duration("duration", 10*time.Second, "how long to send to each variant")
	timeout  = flag.Duration("timeout", 5*time.Second, "when a client gives up")
	sweep    = flag.Bool("sweep", false, "also try other fixed sizes")
)

func main() {
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	if !(*factor > 0) || *duration <= 0 || *timeout <= 0 {
		return fmt.Errorf("-factor is %v, -duration %v and -timeout %v; each must be above zero", *factor, *duration, *timeout)
	}
	dir, err := os.MkdirTemp("", "overload")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	service := filepath.Join(dir, "service")
	if out, err := exec.Command("go", "build", "-o", service, "github.com/executor/executor/examples/service").CombinedOutput(); err != nil {
		return fmt.Errorf("cannot build the service; run this from examples/service: %w\n%s", err, out)
	}

	// A closed loop of two clients for each core keeps the cores busy and nothing waiting for long.
	clients := uint64(2 * runtime.GOMAXPROCS(0))
	closed, err := measure(service, []string{"-nopool"}, vegeta.Rate{}, 3*time.Second, vegeta.Workers(clients), vegeta.MaxWorkers(clients))
	if err != nil {
		return err
	}
	capacity := closed.served.Throughput
	rate := vegeta.Rate{Freq: max(1, int(*factor*capacity)), Per: time.Second}
	fmt.Printf("Capacity %.0f/s on %d cores. Sending %d/s for %v; clients give up after %v.\n\n",
		capacity, runtime.GOMAXPROCS(0), rate.Freq, *duration, *timeout)

	fmt.Println("| | Sent | 200 | 503 | Timed out | Other | 200: median | 200: p99 | 503: p99 | Peak memory |")
	fmt.Println("|---|--:|--:|--:|--:|--:|--:|--:|--:|--:|")
	for _, variant := range variants() {
		// An open loop: requests leave on time, however many are unanswered.
		r, err := measure(service, variant.flags, rate, *duration)
		if err != nil {
			return err
		}
		fmt.Printf("| %s | %d | %d | %d | %d | %d | %s | %s | %s | %d MiB |\n", variant.name,
			r.served.Requests+r.refused.Requests+r.timedOut+r.other, r.served.Requests, r.refused.Requests, r.timedOut, r.other,
			quantile(&r.served, .5), quantile(&r.served, .99), quantile(&r.refused, .99), r.peak>>20)
	}
	return nil
}

type variant struct {
	name  string
	flags []string
}

func variants() (all []variant) {
	cores := runtime.GOMAXPROCS(0)
	sizes := []int{cores}
	if *sweep {
		sizes = []int{cores, 2 * cores, 4 * cores, 16 * cores}
	}
	for _, n := range sizes {
		all = append(all, variant{fmt.Sprintf("%d workers", n), []string{fmt.Sprint("-workers=", n)}})
	}
	return append(all, variant{"Adaptive", []string{"-adaptive=1000", "-queue=1024"}}, variant{"No pool", []string{"-nopool"}})
}

type result struct {
	served, refused vegeta.Metrics
	timedOut, other uint64
	peak            uint64 // the service's resident set, in bytes
}

func (r *result) add(res *vegeta.Result) {
	switch {
	case res.Code == http.StatusOK:
		r.served.Add(res)
	case res.Code == http.StatusServiceUnavailable:
		r.refused.Add(res)
	case res.Latency >= *timeout:
		r.timedOut++
	default:
		r.other++
	}
}

func quantile(m *vegeta.Metrics, q float64) string {
	if m.Requests == 0 {
		return "-"
	}
	return fmt.Sprintf("%d ms", m.Latencies.Quantile(q).Milliseconds())
}

// measure loads a new process of the service, and stops it with SIGTERM.
func measure(service string, flags []string, rate vegeta.Rate, d time.Duration, opts ...func(*vegeta.Attacker)) (r result, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), d+*timeout+time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, service, append([]string{"-addr=127.0.0.1:0", "-admin=127.0.0.1:0"}, flags...)...)
	cmd.Stderr = os.Stderr
	out, err := cmd.StdoutPipe()
	if err != nil {
		return r, err
	}
	if err := cmd.Start(); err != nil {
		return r, err
	}
	defer func() { err = errors.Join(err, cmd.Process.Signal(syscall.SIGTERM), cmd.Wait()) }()
	var url string
	if _, err := fmt.Fscanf(out, "serving %s", &url); err != nil {
		return r, fmt.Errorf("the service did not start: %w", err)
	}

	client := &http.Client{Timeout: *timeout, Transport: &http.Transport{MaxIdleConnsPerHost: 1000}}
	defer client.CloseIdleConnections()
	target := vegeta.NewStaticTargeter(vegeta.Target{Method: http.MethodGet, URL: url + "/render"})
	for res := range vegeta.NewAttacker(append(opts, vegeta.Client(client))...).Attack(target, rate, d, "") {
		r.add(res)
	}
	r.served.Close()

	proc, err := procfs.NewProc(cmd.Process.Pid)
	if err != nil {
		return r, err
	}
	status, err := proc.NewStatus()
	r.peak = status.VmHWM
	return r, err
}
