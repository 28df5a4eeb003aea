package main

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/spf13/pflag"

	"github.com/regatta-gs/regatta/internal/allocation/aggregated"
	"github.com/regatta-gs/regatta/internal/allocation/replica"
	"github.com/regatta-gs/regatta/internal/app"
	"github.com/regatta-gs/regatta/internal/certs"
	"github.com/regatta-gs/regatta/internal/rules"
)

// reluctance leaves a vacant lead to an allocator, whose load cannot slow the webhooks.
const reluctance = 300 * time.Millisecond

type allocationAPI struct {
	options replica.Options
	flags   *pflag.FlagSet
}

func (a *allocationAPI) addFlags(flags *pflag.FlagSet) {
	a.options.AddFlags(flags)
	a.options.Reluctance, a.flags = reluctance, flags
}

func (a *allocationAPI) build(ctx context.Context, process *app.Process, mux *http.ServeMux) (app.Runner, error) {
	lifetime, lifetimeErr := a.flags.GetDuration("certificate-lifetime")
	release, releaseErr := a.flags.GetString("release-name")
	if err := errors.Join(lifetimeErr, releaseErr); err != nil {
		return nil, err
	}
	backend, err := replica.New(ctx, process, a.options, certs.Options{Namespace: process.Namespace, Lifetime: lifetime, Release: release})
	if err != nil {
		return nil, err
	}
	api, err := aggregated.NewHandler(backend, rules.For(process.Gates))
	if err != nil {
		return nil, err
	}
	proxy := certs.NewFrontProxy(process.Kube, process.Log)
	mux.Handle("/", proxy.Require(api))
	process.Health.AddReadinessCheck("allocation", backend.Started)
	process.Health.AddReadinessCheck("front-proxy", proxy.Ready)
	return backend.Behind(proxy.Run), nil
}
