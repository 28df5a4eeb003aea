// Package sdk is how a game written in Go talks to its sidecar.
//
//	client, err := sdk.Connect(ctx)
//	if err != nil { ... }
//	defer client.Close()
//	go client.KeepHealthy(ctx, 2*time.Second)
//	err = client.Ready(ctx)
//
// A Client outlives a restart of the sidecar: a call waits for it to return, for
// as long as the call's context allows, and watches resume by themselves. A call
// that was under way at that moment is repeated if that is harmless, and
// otherwise fails with code Unavailable.
//
// Errors from the sidecar are gRPC status errors.
package sdk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/regatta-gs/regatta/pkg/sdk/alphapb"
	"github.com/regatta-gs/regatta/pkg/sdk/betapb"
	"github.com/regatta-gs/regatta/pkg/sdk/sdkpb"
)

const (
	connectTimeout = 30 * time.Second
	reconnectDelay = 50 * time.Millisecond
)

// Ready is not repeated: the server may have been allocated since the first try.
const serviceConfig = `{"methodConfig": [
	{"name": [{}], "waitForReady": true},
	{"name": [
		{"service": "agones.dev.sdk.SDK", "method": "Health"},
		{"service": "agones.dev.sdk.SDK", "method": "Shutdown"},
		{"service": "agones.dev.sdk.SDK", "method": "GetGameServer"},
		{"service": "agones.dev.sdk.SDK", "method": "SetLabel"},
		{"service": "agones.dev.sdk.SDK", "method": "SetAnnotation"},
		{"service": "agones.dev.sdk.beta.SDK", "method": "GetCounter"},
		{"service": "agones.dev.sdk.beta.SDK", "method": "GetList"},
		{"service": "agones.dev.sdk.alpha.SDK", "method": "SetPlayerCapacity"},
		{"service": "agones.dev.sdk.alpha.SDK", "method": "GetPlayerCapacity"},
		{"service": "agones.dev.sdk.alpha.SDK", "method": "GetPlayerCount"},
		{"service": "agones.dev.sdk.alpha.SDK", "method": "IsPlayerConnected"},
		{"service": "agones.dev.sdk.alpha.SDK", "method": "GetConnectedPlayers"}],
	 "waitForReady": true,
	 "retryPolicy": {"maxAttempts": 5, "initialBackoff": "0.05s", "maxBackoff": "1s",
		"backoffMultiplier": 2, "retryableStatusCodes": ["UNAVAILABLE"]}}]}`

// Client is a connection to the sidecar. It is safe for concurrent use.
type Client struct {
	conn  *grpc.ClientConn
	core  sdkpb.SDKClient
	beta  betapb.SDKClient
	alpha alphapb.SDKClient
}

// Connect connects to the sidecar at AGONES_SDK_GRPC_HOST (default localhost)
// and AGONES_SDK_GRPC_PORT (default 9357). It waits for at most 30 seconds.
func Connect(ctx context.Context) (*Client, error) {
	return ConnectTo(ctx, net.JoinHostPort(
		cmp.Or(os.Getenv("AGONES_SDK_GRPC_HOST"), "localhost"),
		cmp.Or(os.Getenv("AGONES_SDK_GRPC_PORT"), "9357")))
}

// ConnectTo is Connect for a sidecar at address, given as host:port.
func ConnectTo(ctx context.Context, address string) (*Client, error) {
	// The default resolver would ask DNS for a service configuration first.
	conn, err := grpc.NewClient("passthrough:///"+address,
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithNoProxy(),
		grpc.WithDefaultServiceConfig(serviceConfig),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: reconnectDelay, Multiplier: 1.6, MaxDelay: 500 * time.Millisecond},
			MinConnectTimeout: connectTimeout,
		}))
	if err != nil {
		return nil, fmt.Errorf("connect to the SDK server at %s: %w", address, err)
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	for state := conn.GetState(); state != connectivity.Ready; state = conn.GetState() {
		conn.Connect()
		if !conn.WaitForStateChange(ctx, state) {
			_ = conn.Close()
			return nil, fmt.Errorf("connect to the SDK server at %s (outside a cluster, run `sdk-server --local`): %w", address, ctx.Err())
		}
	}
	return &Client{conn: conn, core: sdkpb.NewSDKClient(conn), beta: betapb.NewSDKClient(conn), alpha: alphapb.NewSDKClient(conn)}, nil
}

// Close ends the connection, and with it every call and watch.
func (c *Client) Close() error {
	return c.conn.Close()
}

// Ready offers the server for allocation, also after a match.
func (c *Client) Ready(ctx context.Context) error {
	_, err := c.core.Ready(ctx, &sdkpb.Empty{})
	return err
}

// Allocate marks the server as in use without going through the allocator.
func (c *Client) Allocate(ctx context.Context) error {
	_, err := c.core.Allocate(ctx, &sdkpb.Empty{})
	return err
}

// Reserve keeps the server from allocation and scale-down for d, rounded up to
// whole seconds, and then makes it Ready. Zero means until the next state call.
func (c *Client) Reserve(ctx context.Context, d time.Duration) error {
	seconds := int64(d / time.Second)
	if d%time.Second > 0 {
		seconds++
	}
	_, err := c.core.Reserve(ctx, &sdkpb.Duration{Seconds: seconds})
	return err
}

// Shutdown asks for the server to be deleted. The game gets SIGTERM soon after.
func (c *Client) Shutdown(ctx context.Context) error {
	_, err := c.core.Shutdown(ctx, &sdkpb.Empty{})
	return err
}

// Health sends one sign of life. Call it from the game's main loop, so that a
// game that hangs is noticed.
func (c *Client) Health(ctx context.Context) error {
	stream, err := c.core.Health(ctx)
	if err != nil {
		return err
	}
	_ = stream.Send(&sdkpb.Empty{}) // CloseAndRecv reports why a send failed.
	_, err = stream.CloseAndRecv()
	return err
}

// KeepHealthy calls Health now and at every interval, until ctx ends or the Client is closed.
func (c *Client) KeepHealthy(ctx context.Context, interval time.Duration) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for status.Code(c.Health(ctx)) != codes.Canceled {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

// SetLabel sets the GameServer's label agones.dev/sdk-KEY.
func (c *Client) SetLabel(ctx context.Context, key, value string) error {
	_, err := c.core.SetLabel(ctx, &sdkpb.KeyValue{Key: key, Value: value})
	return err
}

// SetAnnotation sets the GameServer's annotation agones.dev/sdk-KEY.
func (c *Client) SetAnnotation(ctx context.Context, key, value string) error {
	_, err := c.core.SetAnnotation(ctx, &sdkpb.KeyValue{Key: key, Value: value})
	return err
}

// GameServer returns the GameServer as last stored.
func (c *Client) GameServer(ctx context.Context) (*sdkpb.GameServer, error) {
	return c.core.GetGameServer(ctx, &sdkpb.Empty{})
}

// Watch calls onUpdate with the GameServer now and after each update, and once
// more whenever it has had to reconnect. It returns when ctx ends, the Client
// is closed or the sidecar refuses the watch, and always with an error.
func (c *Client) Watch(ctx context.Context, onUpdate func(*sdkpb.GameServer)) error {
	for {
		if err := c.watchOnce(ctx, onUpdate); status.Code(err) != codes.Unavailable {
			return err
		}
		select {
		case <-ctx.Done():
			return status.FromContextError(ctx.Err()).Err()
		case <-time.After(reconnectDelay):
		}
	}
}

func (c *Client) watchOnce(ctx context.Context, onUpdate func(*sdkpb.GameServer)) error {
	stream, err := c.core.WatchGameServer(ctx, &sdkpb.Empty{})
	if err != nil {
		return err
	}
	for {
		gs, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return status.Error(codes.Unavailable, "the SDK server ended the watch")
		} else if err != nil {
			return err
		}
		onUpdate(gs)
	}
}
