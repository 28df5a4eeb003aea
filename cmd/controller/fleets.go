package main

import (
	"github.com/spf13/pflag"

	"github.com/regatta-gs/regatta/internal/app"
)

type fleetLoops struct{}

func (*fleetLoops) addFlags(*pflag.FlagSet) {}

func (*fleetLoops) build(environment, preparer) (app.Runner, error) {
	return app.Together(), nil
}
