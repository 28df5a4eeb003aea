package main

import (
	"context"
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
}

func (a *allocationAPI) addFlags(flags *pflag.FlagSet) {
	a.options.AddFlags(flags)
	a.options.Reluctance = reluctance
}

// build adds the API to mux. Its runner includes serve, which must end before the engine does.
func (a *allocationAPI) build(ctx context.Context, process *app.Process, certificates certs.Options, mux *http.ServeMux, serve app.Runner) (app.Runner, error) {
	backend, err := replica.New(ctx, process, a.options, certificates)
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
	return app.Together(proxy.Run, backend.Behind(serve)), nil
}
