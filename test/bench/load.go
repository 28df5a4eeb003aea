package main

import (
	"context"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// request makes the i-th call of a load.
type request func(ctx context.Context, i int) error

// outcome is what the callers of one load saw.
type outcome struct {
	latencies []time.Duration // of the successes
	failures  []error
	elapsed   time.Duration
}

type tally struct {
	sync.Mutex
	outcome
}

func (t *tally) add(since time.Time, err error) {
	latency := time.Since(since)
	t.Lock()
	defer t.Unlock()
	if err != nil {
		t.failures = append(t.failures, err)
		return
	}
	t.latencies = append(t.latencies, latency)
}

// paced sends calls on a fixed schedule. Latency counts from when a call was
// due, so a stall is charged to every call that it delays.
func paced(ctx context.Context, calls, perSecond int, send request) outcome {
	var (
		seen    tally
		callers sync.WaitGroup
	)
	start := time.Now()
	for i := 0; i < calls && ctx.Err() == nil; i++ {
		due := start.Add(time.Duration(i) * time.Second / time.Duration(perSecond))
		time.Sleep(time.Until(due))
		callers.Go(func() { seen.add(due, send(ctx, i)) })
	}
	callers.Wait()
	seen.elapsed = time.Since(start)
	return seen.outcome
}

// flatOut has each client send its next call as soon as the last is answered.
func flatOut(ctx context.Context, calls, clients int, send request) outcome {
	var (
		seen    tally
		callers sync.WaitGroup
		next    atomic.Int64
	)
	start := time.Now()
	for range clients {
		callers.Go(func() {
			for i := int(next.Add(1)) - 1; i < calls && ctx.Err() == nil; i = int(next.Add(1)) - 1 {
				sent := time.Now()
				seen.add(sent, send(ctx, i))
			}
		})
	}
	callers.Wait()
	seen.elapsed = time.Since(start)
	return seen.outcome
}

// rate is successes a second.
func (o outcome) rate() float64 { return float64(len(o.latencies)) / o.elapsed.Seconds() }

// millis is the nearest-rank quantile of the latencies.
func (o outcome) millis(quantile float64) float64 {
	sorted := slices.Sorted(slices.Values(o.latencies))
	return float64(sorted[int(math.Ceil(quantile*float64(len(sorted))))-1]) / float64(time.Millisecond)
}
