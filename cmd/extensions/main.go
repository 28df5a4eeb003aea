// Command extensions serves what the API server calls: the admission webhooks
// and the aggregated allocation API.
package main

import (
	"context"
	"crypto/tls"
	"net/http"
	"os"
	_ "time/tzdata" // Schedules name time zones.

	"github.com/spf13/pflag"

	"github.com/regatta-gs/regatta/internal/admission"
	"github.com/regatta-gs/regatta/internal/allocation/httpserver"
	"github.com/regatta-gs/regatta/internal/app"
	"github.com/regatta-gs/regatta/internal/rules"
	"github.com/regatta-gs/regatta/internal/settings"
)

func main() {
	settings.Exit("extensions", run(context.Background(), os.Args[1:]))
}

func run(ctx context.Context, args []string) error {
	var (
		options      app.Options
		ruleFlags    rules.Flags
		certificates servingCertificates
		allocation   allocationAPI
	)
	flags := pflag.NewFlagSet("extensions", pflag.ContinueOnError)
	options.AddFlags(flags, "http-port")
	ruleFlags.Add(flags)
	certificates.addFlags(flags)
	allocation.addFlags(flags)
	port := flags.Int("webhook-port", 8081, "HTTPS port that the API server calls")
	if err := settings.Parse(flags, args); err != nil {
		return err
	}
	process, err := app.New(ctx, "extensions", options)
	if err != nil {
		return err
	}
	admissionRules, _, err := ruleFlags.Resolve(ctx, process)
	if err != nil {
		return err
	}

	mux := http.NewServeMux()
	admission.Register(mux, admissionRules)
	runCertificates, tlsConfig, err := certificates.build(ctx, process)
	if err != nil {
		return err
	}
	// The allocation API checks the front proxy's certificate; webhook calls carry none.
	tlsConfig.ClientAuth = tls.RequestClientCert
	tlsConfig.NextProtos = []string{"h2", "http/1.1"}
	listener, err := process.Listen(ctx, "webhook-port", *port)
	if err != nil {
		return err
	}
	serve, err := allocation.build(ctx, process, certificates.options, mux, func(ctx context.Context) error {
		return httpserver.Serve(ctx, listener, tlsConfig, httpserver.Drain(process.Draining(), mux), process.Log)
	})
	if err != nil {
		return err
	}
	return process.Run(ctx, process.RunInformers, runCertificates, serve)
}
