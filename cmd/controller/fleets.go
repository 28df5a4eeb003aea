package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/client-go/tools/cache"

	"github.com/regatta-gs/regatta/internal/app"
	"github.com/regatta-gs/regatta/internal/fleetautoscalers"
	"github.com/regatta-gs/regatta/internal/fleets"
	"github.com/regatta-gs/regatta/internal/gameserversets"
	"github.com/regatta-gs/regatta/internal/kube"
	"github.com/regatta-gs/regatta/internal/rollout"
	"github.com/regatta-gs/regatta/internal/roster"
	agonesv1 "github.com/regatta-gs/regatta/pkg/apis/agones/v1"
)

type fleetLoops struct {
	limits gameserversets.Limits
}

type limitFlag struct {
	value       *int
	name, usage string
}

func (f *fleetLoops) limitFlags() []limitFlag {
	return []limitFlag{
		{&f.limits.CreateBatch, "max-game-server-creations-per-batch", "most servers that a set creates in one step"},
		{&f.limits.CreateParallelism, "max-creation-parallelism", "most creates that a set has in flight"},
		{&f.limits.StopBatch, "max-game-server-deletions-per-batch", "most servers that a set shuts down in one step"},
		{&f.limits.StopParallelism, "max-deletion-parallelism", "most shutdowns that a set has in flight"},
		{&f.limits.Pending, "max-pod-pending-count", "most servers of one set that may be starting at once"},
	}
}

func (f *fleetLoops) addFlags(flags *pflag.FlagSet) {
	f.limits = gameserversets.DefaultLimits()
	for _, flag := range f.limitFlags() {
		flags.IntVar(flag.value, flag.name, *flag.value, flag.usage)
	}
}

func (f *fleetLoops) build(env environment, prepare preparer) (app.Runner, error) {
	for _, flag := range f.limitFlags() {
		if *flag.value < 1 {
			return nil, fmt.Errorf("--%s must be at least 1, not %d", flag.name, *flag.value)
		}
	}
	agones, nodes := env.AgonesInformers.Agones().V1(), env.KubeInformers.Core().V1().Nodes()
	sets, err := rollout.NewSets(agones.GameServerSets().Informer())
	if err != nil {
		return nil, err
	}
	fleetView := kube.NewView[*agonesv1.Fleet](agones.Fleets().Informer().GetIndexer())
	servers := roster.New(time.Now)
	setController := gameserversets.New(gameserversets.Config{
		Client: env.Agones.AgonesV1(), Sets: sets, Fleets: agones.Fleets().Lister(), Nodes: nodes.Lister(), Roster: servers,
		Preparer: prepare, Gates: env.Gates, Limits: f.limits, Created: env.metrics.ObserveCreation,
		Events: env.Events.Recorder("gameserverset-controller"), Loop: env.Worker("gameserversets", env.workers),
	})
	fleetController := fleets.New(fleets.Config{
		Client: env.Agones.AgonesV1(), Sets: sets, Fleets: fleetView, Roster: servers, Gates: env.Gates,
		Events: env.Events.Recorder("fleet-controller"), Loop: env.Worker("fleets", env.workers),
	})
	autoscalers := env.AgonesInformers.Autoscaling().V1().FleetAutoscalers().Informer()
	autoscalerController, err := fleetautoscalers.New(fleetautoscalers.Config{
		Client: env.Agones, Autoscalers: autoscalers, Fleets: fleetView, Sets: sets, Nodes: nodes.Lister(), Roster: servers,
		Rules: env.rules, WithMetadata: env.Gates.FleetAutoscaleRequestMetaData,
		Events: env.Events.Recorder("fleetautoscaler-controller"), Loop: env.Worker("fleetautoscalers", env.workers),
	})
	if err != nil {
		return nil, err
	}

	var heard subscriptions
	heard.add(agones.GameServers().Informer(), kube.OnChange(servers.ObserveServer))
	heard.add(agones.GameServerSets().Informer(), kube.OnChange(func(before, after *agonesv1.GameServerSet) {
		servers.ObserveSet(before, after)
		setController.SetChanged(before, after)
		fleetController.SetChanged(before, after)
	}))
	heard.add(agones.Fleets().Informer(), kube.OnChange(func(before, after *agonesv1.Fleet) {
		fleetController.FleetChanged(before, after)
		autoscalerController.FleetChanged(before, after)
	}))
	heard.add(autoscalers, kube.OnChange(autoscalerController.AutoscalerChanged))
	heard.add(nodes.Informer(), kube.OnChange(setController.NodeChanged))
	return heard.then(setController.Run, fleetController.Run, autoscalerController.Run)
}

// subscriptions holds loops back until their handlers have seen every object.
type subscriptions struct {
	handlers []kube.Synced
	err      error
}

func (s *subscriptions) add(informer cache.SharedInformer, handler cache.ResourceEventHandler) {
	registration, err := informer.AddEventHandler(handler)
	s.handlers, s.err = append(s.handlers, registration), errors.Join(s.err, err)
}

func (s *subscriptions) then(loops ...func(context.Context)) (app.Runner, error) {
	var runners []app.Runner
	for _, loop := range loops {
		runners = append(runners, func(ctx context.Context) error {
			if err := kube.WaitForSync(ctx, s.handlers...); err != nil {
				return err
			}
			loop(ctx)
			return nil
		})
	}
	return app.Together(runners...), s.err
}
