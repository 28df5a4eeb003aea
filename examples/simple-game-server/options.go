package main

import (
	"cmp"
	"errors"
	"flag"
	"strings"
	"time"
)

type options struct {
	port                         string
	udp, tcp, passthrough, ready bool
	readyDelay                   time.Duration
	matchLength                  time.Duration
	matches                      int
	terminationDelay             time.Duration
}

func parseOptions(args []string, getenv func(string) string) (options, error) {
	var o options
	flags := flag.NewFlagSet("simple-game-server", flag.ContinueOnError)
	flags.StringVar(&o.port, "port", "7654", "port to listen on (env PORT)")
	flags.BoolVar(&o.udp, "udp", true, "listen on UDP (env UDP)")
	flags.BoolVar(&o.tcp, "tcp", false, "listen on TCP (env TCP)")
	flags.BoolVar(&o.passthrough, "passthrough", false, "listen on the first port in the GameServer's status (env PASSTHROUGH)")
	flags.BoolVar(&o.ready, "ready", true, "call Ready at start (env READY)")
	flags.IntVar(&o.matches, "readyIterations", 0, "allocations to serve before shutting down")
	readyDelay := flags.Int("readyDelaySec", 0, "seconds to wait before the first Ready")
	matchSeconds := flags.Int("automaticShutdownDelaySec", 0, "seconds after an allocation at which the match ends")
	matchMinutes := flags.Int("automaticShutdownDelayMin", 0, "the same in minutes")
	terminationDelay := flags.Int("gracefulTerminationDelaySec", 0, "seconds to keep serving after SIGTERM")
	if err := flags.Parse(args); err != nil {
		return o, err
	}

	o.port = cmp.Or(getenv("PORT"), o.port)
	for name, option := range map[string]*bool{"UDP": &o.udp, "TCP": &o.tcp, "PASSTHROUGH": &o.passthrough, "READY": &o.ready} {
		if value := getenv(name); value != "" {
			*option = strings.EqualFold(value, "true")
		}
	}
	o.readyDelay = time.Duration(*readyDelay) * time.Second
	o.matchLength = time.Duration(*matchSeconds)*time.Second + time.Duration(*matchMinutes)*time.Minute
	o.terminationDelay = time.Duration(*terminationDelay) * time.Second

	if *matchSeconds > 0 && *matchMinutes > 0 {
		return o, errors.New("give only one of automaticShutdownDelaySec and automaticShutdownDelayMin")
	}
	if o.matches > 0 && o.matchLength <= 0 {
		return o, errors.New("readyIterations needs automaticShutdownDelaySec")
	}
	return o, nil
}
