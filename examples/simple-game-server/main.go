// Command simple-game-server is a game that does what it is told over UDP or
// TCP. Each command makes one SDK call; anything else is echoed back.
//
// Start with game.go for how a game uses the SDK, and commands.go for the protocol.
package main

import (
	"context"
	"errors"
	"flag"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"
)

func main() {
	slog.SetDefault(slog.New(slog.NewJSONHandler(os.Stderr, nil)))
	slog.Info("starting")
	opts, err := parseOptions(os.Args[1:], os.Getenv)
	if errors.Is(err, flag.ErrHelp) {
		return
	}
	if err == nil {
		err = run(untilSignal(opts.terminationDelay), opts)
	}
	if err != nil {
		slog.Error("stopping", "error", err)
		os.Exit(1)
	}
}

// untilSignal returns a context that ends delay after SIGTERM or SIGINT.
func untilSignal(delay time.Duration) context.Context {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT)
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		defer cancel()
		slog.Info("asked to stop", "signal", <-signals, "delay", delay)
		time.Sleep(delay)
	}()
	return ctx
}
