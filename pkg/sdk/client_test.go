package sdk_test

import (
	"context"
	"net"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/regatta-gs/regatta/internal/sidecar/sidecartest"
	"github.com/regatta-gs/regatta/pkg/sdk"
	"github.com/regatta-gs/regatta/pkg/sdk/sdkpb"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestCallsPingsAndWatchesOutliveARestart(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	first := sidecartest.Start(t, "--local")
	_, port, _ := net.SplitHostPort(first.GRPC)
	t.Setenv("AGONES_SDK_GRPC_PORT", port)
	client, err := sdk.Connect(ctx)
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()

	updates, watchEnded := make(chan *sdkpb.GameServer, 10), make(chan error, 1)
	go func() {
		defer close(updates)
		watchEnded <- client.Watch(ctx, func(gs *sdkpb.GameServer) { updates <- gs })
	}()
	<-updates
	if err := first.Stop(); err != nil {
		t.Fatal(err)
	}

	calls := make(chan error, 2)
	go func() { calls <- client.Health(ctx) }()
	go func() { calls <- client.SetLabel(ctx, "map", "dust") }()
	second := sidecartest.Start(t, "--test=health,watch", "--grpc-port", port)
	for range 2 {
		if err := <-calls; err != nil {
			t.Errorf("a call made while the sidecar was away failed: %v", err)
		}
	}
	for gs := range updates {
		if gs.GetObjectMeta().GetLabels()["agones.dev/sdk-map"] == "dust" {
			_ = client.Close()
		}
	}
	if err := <-watchEnded; status.Code(err) != codes.Canceled {
		t.Errorf("the watch ended with %v, want it to last until Close", err)
	}
	if err := second.Stop(); err != nil {
		t.Error(err)
	}
	client.KeepHealthy(t.Context(), time.Hour) // Returns, because the Client is closed.
}

func TestConnectSaysWhereItLooked(t *testing.T) {
	gone := sidecartest.Start(t, "--local")
	_ = gone.Stop()
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if _, err := sdk.ConnectTo(ctx, gone.GRPC); err == nil || !strings.Contains(err.Error(), gone.GRPC) {
		t.Errorf("got %v", err)
	}
}
