package main

import (
	"github.com/spf13/pflag"

	"github.com/regatta-gs/regatta/internal/app"
)

type namespaceLoops struct{}

func (*namespaceLoops) addFlags(*pflag.FlagSet) {}

func (*namespaceLoops) build(environment) (app.Runner, error) {
	return app.Together(), nil
}
