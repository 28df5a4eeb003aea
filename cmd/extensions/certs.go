package main

import (
	"context"
	"crypto/tls"

	"github.com/spf13/pflag"

	"github.com/regatta-gs/regatta/internal/app"
)

type servingCertificates struct{}

func (*servingCertificates) addFlags(*pflag.FlagSet) {}

func (*servingCertificates) build(context.Context, *app.Process) (app.Runner, *tls.Config, error) {
	return app.Together(), &tls.Config{}, nil
}
