package v1

import (
	"cmp"
	"strconv"
)

const (
	defaultSyncSeconds  = 30
	defaultWasmFunction = "scale"
)

// ApplyDefaults completes an autoscaler that is about to be created or updated.
func (a *FleetAutoscaler) ApplyDefaults() {
	sync := cmp.Or(a.Spec.Sync, &FleetAutoscalerSync{})
	sync.Type = cmp.Or(sync.Type, FixedIntervalSyncType)
	sync.FixedInterval.Seconds = cmp.Or(sync.FixedInterval.Seconds, defaultSyncSeconds)
	a.Spec.Sync = sync
	a.Spec.Policy.applyDefaults()
}

func (p *FleetAutoscalerPolicy) applyDefaults() {
	if p.Wasm != nil {
		p.Wasm.Function = cmp.Or(p.Wasm.Function, defaultWasmFunction)
	}
	if p.Schedule != nil {
		p.Schedule.Policy.applyDefaults()
	}
	for i := range p.Chain {
		entry := &p.Chain[i]
		entry.ID = cmp.Or(entry.ID, strconv.Itoa(i))
		entry.applyDefaults()
	}
}
