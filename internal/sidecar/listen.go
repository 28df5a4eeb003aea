package sidecar

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"time"
)

const (
	awaitInterval = 5 * time.Millisecond
	// awaitTimeout ends the hook, and with it the sidecar's container, so that
	// the kubelet, which does nothing else for the Pod meanwhile, gets a turn.
	awaitTimeout = 2 * time.Minute
)

// listen takes "localhost" to mean both loopback addresses: clients differ on which they try first.
func listen(ctx context.Context, host string, port uint16) ([]net.Listener, error) {
	var config net.ListenConfig
	ctx = context.WithoutCancel(ctx) // Being told to stop is not a failure to listen.
	first, err := config.Listen(ctx, "tcp", hostPort(host, port))
	if err != nil {
		return nil, err
	}
	listeners := []net.Listener{first}
	if address, ok := first.Addr().(*net.TCPAddr); ok && host == "localhost" {
		// Not every network has IPv6.
		if second, err := config.Listen(ctx, "tcp", net.JoinHostPort("::1", strconv.Itoa(address.Port))); err == nil {
			listeners = append(listeners, second)
		}
	}
	return listeners, nil
}

func hostPort(host string, port uint16) string {
	if host == "localhost" {
		host = "127.0.0.1"
	}
	return net.JoinHostPort(host, strconv.Itoa(int(port)))
}

func closeAll(listeners []net.Listener) {
	for _, listener := range listeners {
		_ = listener.Close()
	}
}

// await is the sidecar's postStart hook, which holds the game back until both ports listen.
func await(ctx context.Context, config Config) error {
	ctx, cancel := context.WithTimeout(ctx, awaitTimeout)
	defer cancel()
	for _, port := range []uint16{config.GRPCPort, config.HTTPPort} {
		address := hostPort(config.Address, port)
		for began := time.Now(); ; {
			conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
			if err == nil {
				_ = conn.Close()
				break
			}
			select {
			case <-ctx.Done():
				return fmt.Errorf("the SDK server does not listen on %s; its log says why: %w", address, ctx.Err())
			case <-time.After(awaitInterval + min(time.Since(began)/20, time.Second/4)):
			}
		}
	}
	return nil
}
