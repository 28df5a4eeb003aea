package v1

import (
	"slices"

	agonesv1 "github.com/regatta-gs/regatta/pkg/apis/agones/v1"
)

// ApplyDefaults fills in what a request leaves out, and gives one that uses
// preferred and required the selectors that they stand for.
func (gsa *GameServerAllocation) ApplyDefaults() {
	spec := &gsa.Spec
	if spec.Scheduling == "" {
		spec.Scheduling = agonesv1.Packed
	}
	for i := range spec.Priorities {
		if spec.Priorities[i].Order == "" {
			spec.Priorities[i].Order = agonesv1.GameServerPriorityAscending
		}
	}
	if len(spec.Selectors) == 0 {
		for i := range spec.Preferred {
			spec.Preferred[i].applyDefaults()
		}
		spec.Required.applyDefaults()
		spec.Selectors = slices.Concat(spec.Preferred, []GameServerSelector{spec.Required})
	}
	for i := range spec.Selectors {
		spec.Selectors[i].applyDefaults()
	}
}

func (s *GameServerSelector) applyDefaults() {
	if s.GameServerState == nil {
		s.GameServerState = new(agonesv1.GameServerStateReady)
	}
}
