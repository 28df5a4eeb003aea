package health

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	agonesv1 "github.com/regatta-gs/regatta/pkg/apis/agones/v1"
)

const never = time.Hour

func server(state agonesv1.GameServerState) *agonesv1.GameServer {
	return &agonesv1.GameServer{
		Spec:   agonesv1.GameServerSpec{Health: agonesv1.Health{InitialDelaySeconds: 30, PeriodSeconds: 4, FailureThreshold: 3}},
		Status: agonesv1.GameServerStatus{State: state},
	}
}

type world struct {
	Monitor
	gs atomic.Pointer[agonesv1.GameServer]
}

func (w *world) pingFor(d time.Duration) {
	for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(4 * time.Second) {
		w.Ping()
	}
	w.Ping()
}

// Each game starts ten minutes after its sidecar, and want counts from then.
func TestWhenAGameBecomesUnhealthy(t *testing.T) {
	const silence = 12 * time.Second
	disabled := server("Ready")
	disabled.Spec.Health.Disabled = true
	for name, tc := range map[string]struct {
		first *agonesv1.GameServer
		game  func(*world)
		want  time.Duration
	}{
		"never while it has not started":   {server("Scheduled"), func(*world) {}, never},
		"never with checks disabled":       {disabled, func(w *world) { w.Ping() }, never},
		"after its last ping":              {server("Scheduled"), func(w *world) { w.pingFor(time.Minute) }, time.Minute + silence},
		"not within its initial delay":     {server("Scheduled"), func(w *world) { w.Ping() }, 30*time.Second + silence},
		"if it is Ready but never pings":   {server("Scheduled"), func(w *world) { w.gs.Store(server("Ready")) }, 30*time.Second + silence},
		"nor after a restart before Ready": {server("Scheduled"), func(w *world) { w.gs.Store(server("Allocated")) }, never},
		"if the kubelet probes":            {server("Scheduled"), func(w *world) { w.Probe() }, silence},
		"never in a match after a restart": {server("Allocated"), func(*world) {}, never},
		"unless it was heard since":        {server("Allocated"), func(w *world) { w.Ping() }, silence},
		"or the match is over":             {server("Allocated"), func(w *world) { w.gs.Store(server("Ready")) }, silence},
		"if the controller saw it start": {server("Scheduled"), func(w *world) {
			gs := server("Scheduled")
			gs.Annotations = map[string]string{agonesv1.GameStartedAtAnnotation: time.Now().Add(-30 * time.Second).Format(time.RFC3339)}
			w.gs.Store(gs)
		}, silence},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var w world
				w.gs.Store(tc.first)
				start := time.Now().Add(10*time.Minute + time.Millisecond)
				time.AfterFunc(time.Until(start), func() { tc.game(&w) })
				ctx, cancel := context.WithDeadline(t.Context(), start.Add(never))
				defer cancel()
				got := never
				if w.Await(ctx, w.gs.Load) {
					got = time.Since(start)
				}
				<-ctx.Done()
				if got < tc.want || got > tc.want+4*time.Second {
					t.Errorf("unhealthy after %s, want within one period after %s", got, tc.want)
				}
				if healthy := w.Probe(); healthy != (tc.want == never) {
					t.Errorf("the probe says healthy=%t", healthy)
				}
			})
		})
	}
}

func TestAPauseIsNotHeldAgainstTheGame(t *testing.T) {
	gs := server("Scheduled")
	gs.Spec.Health = agonesv1.Health{PeriodSeconds: 4, FailureThreshold: 1}
	for pause := time.Duration(0); pause < time.Minute; pause += 300 * time.Millisecond {
		now := time.Now()
		j := newJudge(gs, now)
		// The pause begins as a ping falls due, and on waking two ticks come before it is read.
		for i, gap := range []time.Duration{j.tick, j.tick, j.tick, j.tick, j.tick, j.tick + pause, 0} {
			if now = now.Add(gap); j.step(now, gs, i == 0, false) {
				t.Fatalf("a pause of %s made the game unhealthy", pause)
			}
		}
	}
}
