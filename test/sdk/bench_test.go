package sdk

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	agonesv1 "github.com/regatta-gs/regatta/pkg/apis/agones/v1"
	"github.com/regatta-gs/regatta/pkg/sdk/sdkpb"
)

// BenchmarkFootprint reports a sidecar's private memory once Ready, and at its
// highest during a match in which each iteration is a ping, a read and an increment.
func BenchmarkFootprint(b *testing.B) {
	g := start(b, idleSpec())
	pid := g.sidecarPID()
	megabytes := func() float64 {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		g.must(err)
		_, value, _ := strings.Cut(string(status), "RssAnon:")
		var kilobytes float64
		g.must(only(fmt.Sscan(value, &kilobytes)))
		return kilobytes * 1024 / 1e6
	}
	go g.Watch(g.ctx, func(*sdkpb.GameServer) {}) //nolint:errcheck // It ends with the benchmark.
	g.must(g.Ready(g.ctx))
	g.await(agonesv1.GameServerStateReady)
	ready, peak := megabytes(), 0.0
	for b.Loop() {
		g.must(g.Health(g.ctx), only(g.GameServer(g.ctx)), only(g.AddToCounter(g.ctx, "rooms", 1)))
		peak = max(peak, megabytes())
	}
	binary, err := os.Stat(cluster.Bin("sdk-server"))
	g.must(err)
	b.ReportMetric(ready, "MB-ready")
	b.ReportMetric(peak, "MB-peak")
	b.ReportMetric(float64(binary.Size())/1e6, "MB-binary")
}

// BenchmarkStartupGate times a sidecar from its start until its postStart hook lets the game run.
func BenchmarkStartupGate(b *testing.B) {
	g := start(b, idleSpec())
	ports := []string{"--grpc-port", strconv.Itoa(int(cluster.StaticPort())), "--http-port", strconv.Itoa(int(cluster.StaticPort()))}
	for b.Loop() {
		sidecar := cluster.Command(b, "sdk-server", append(ports, "--health-port=0", "--gameserver-name", name, "--pod-namespace", g.namespace)...)
		g.must(sidecar.Start(), cluster.Command(b, "sdk-server", append(ports, "--await")...).Run())
		b.StopTimer()
		g.must(sidecar.Process.Signal(syscall.SIGTERM), sidecar.Wait())
		b.StartTimer()
	}
}
