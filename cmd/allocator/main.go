// Command allocator hands out game servers over gRPC and REST.
package main

import (
	"context"
	"crypto/tls"
	"errors"
	"os"

	"github.com/spf13/pflag"

	"github.com/regatta-gs/regatta/internal/allocation/replica"
	"github.com/regatta-gs/regatta/internal/allocation/service"
	"github.com/regatta-gs/regatta/internal/app"
	"github.com/regatta-gs/regatta/internal/certs"
	"github.com/regatta-gs/regatta/internal/settings"
)

func main() {
	settings.Exit("allocator", run(context.Background(), os.Args[1:]))
}

func run(ctx context.Context, args []string) error {
	var (
		options        app.Options
		certificates   certs.Options
		replicaOptions replica.Options
		serviceOptions service.Options
	)
	flags := pflag.NewFlagSet("allocator", pflag.ContinueOnError)
	options.AddFlags(flags, "health-port")
	certificates.AddFlags(flags)
	certificates.AddAllocatorFlags(flags)
	replicaOptions.AddFlags(flags)
	serviceOptions.AddFlags(flags)
	if err := settings.Parse(flags, args); err != nil {
		return err
	}
	certificates.Namespace = options.Namespace
	if err := errors.Join(certificates.Validate(), serviceOptions.Validate()); err != nil {
		return err
	}
	process, err := app.New(ctx, "allocator", options)
	if err != nil {
		return err
	}
	certificates.Metrics = process.Metrics
	backend, err := replica.New(ctx, process, replicaOptions, certificates)
	if err != nil {
		return err
	}
	process.Health.AddReadinessCheck("allocation", backend.Ready)

	runners := []app.Runner{process.RunInformers}
	var tlsConfig *tls.Config
	if !serviceOptions.DisableTLS {
		keeper := certs.NewAllocator(process.Kube, certificates, process.Log)
		process.Health.AddReadinessCheck("certificates", keeper.Ready)
		tlsConfig, runners = keeper.ServerConfig(!serviceOptions.DisableMTLS), append(runners, keeper.Run)
	}
	front, err := service.Listen(ctx, process, serviceOptions, backend, tlsConfig)
	if err != nil {
		return err
	}
	return process.Run(ctx, append(runners, backend.Behind(front))...)
}
