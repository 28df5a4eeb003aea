package v1

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// PodSafeToEvictAnnotation tells Cluster Autoscaler whether it may evict a Pod.
const PodSafeToEvictAnnotation = "cluster-autoscaler.kubernetes.io/safe-to-evict"

const (
	defaultGRPCPort               = 9357
	defaultHTTPPort               = 9358
	defaultHealthSeconds          = 5
	defaultHealthFailureThreshold = 3
)

// ApplyDefaults completes a GameServer that is about to be created: its
// metadata, its spec and its first status. A second call changes nothing.
func (gs *GameServer) ApplyDefaults(rules Rules) {
	metav1.SetMetaDataAnnotation(&gs.ObjectMeta, VersionAnnotation, rules.Version)
	if !slices.Contains(gs.Finalizers, FinalizerName) {
		gs.Finalizers = append(gs.Finalizers, FinalizerName)
	}
	gs.Spec.ApplyDefaults()
	gs.applyStatusDefaults(rules)
}

// ApplyDefaults fills in the fields of a spec that were left out.
func (s *GameServerSpec) ApplyDefaults() {
	if containers := s.Template.Spec.Containers; len(containers) == 1 {
		s.Container = containers[0].Name
	}
	for i := range s.Ports {
		s.Ports[i].applyDefaults(s.Container)
	}
	if health := &s.Health; !health.Disabled {
		health.InitialDelaySeconds = cmp.Or(health.InitialDelaySeconds, defaultHealthSeconds)
		health.PeriodSeconds = cmp.Or(health.PeriodSeconds, defaultHealthSeconds)
		health.FailureThreshold = cmp.Or(health.FailureThreshold, defaultHealthFailureThreshold)
	}
	s.Scheduling = cmp.Or(s.Scheduling, Packed)
	s.SdkServer.LogLevel = cmp.Or(s.SdkServer.LogLevel, SdkServerLogLevelInfo)
	s.SdkServer.GRPCPort = cmp.Or(s.SdkServer.GRPCPort, defaultGRPCPort)
	s.SdkServer.HTTPPort = cmp.Or(s.SdkServer.HTTPPort, defaultHTTPPort)
	if s.Eviction == nil {
		s.Eviction = &Eviction{}
	}
	s.Eviction.Safe = cmp.Or(s.Eviction.Safe, EvictionSafeNever)
}

func (p *GameServerPort) applyDefaults(gameContainer string) {
	p.PortPolicy = cmp.Or(p.PortPolicy, Dynamic)
	p.Range = cmp.Or(p.Range, DefaultPortRange)
	p.Protocol = cmp.Or(p.Protocol, corev1.ProtocolUDP)
	if p.Container == nil || *p.Container == "" {
		p.Container = &gameContainer
	}
}

// IsAssigned reports whether the controller chooses the host port under this policy.
func (p PortPolicy) IsAssigned() bool {
	return p == Dynamic || p == Passthrough
}

func (gs *GameServer) applyStatusDefaults(rules Rules) {
	spec, status := &gs.Spec, &gs.Status
	if status.State == "" {
		status.State = GameServerStateCreating
		if slices.ContainsFunc(spec.Ports, func(p GameServerPort) bool { return p.PortPolicy.IsAssigned() }) {
			status.State = GameServerStatePortAllocation
		}
	}

	status.Eviction = &Eviction{Safe: spec.Eviction.Safe}
	if spec.Template.Annotations[PodSafeToEvictAnnotation] == "true" {
		status.Eviction.Safe = EvictionSafeAlways
	}

	if rules.PlayerTracking {
		if status.Players == nil {
			status.Players = &PlayerStatus{}
		}
		if spec.Players != nil {
			status.Players.Capacity = spec.Players.InitialCapacity
		}
	}
	if rules.CountsAndLists && spec.Counters != nil {
		status.Counters = maps.Clone(spec.Counters)
	}
	if rules.CountsAndLists && spec.Lists != nil {
		status.Lists = make(map[string]ListStatus, len(spec.Lists))
		for name, list := range spec.Lists {
			status.Lists[name] = ListStatus{Capacity: list.Capacity, Values: append([]string{}, list.Values...)}
		}
	}
}
