package main

import (
	"github.com/spf13/pflag"

	"github.com/regatta-gs/regatta/internal/app"
)

type gameServerLoops struct{}

func (*gameServerLoops) addFlags(*pflag.FlagSet) {}

func (*gameServerLoops) build(environment) (app.Runner, preparer, error) {
	return app.Together(), nil, nil
}
