package main

import (
	"context"
	"net/http"

	"github.com/spf13/pflag"

	"github.com/regatta-gs/regatta/internal/app"
)

type allocationAPI struct{}

func (*allocationAPI) addFlags(*pflag.FlagSet) {}

func (*allocationAPI) build(context.Context, *app.Process, *http.ServeMux) (app.Runner, error) {
	return app.Together(), nil
}
