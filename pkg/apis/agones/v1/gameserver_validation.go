package v1

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// A GameServer's name becomes a label value on its Pod.
const maxGameServerNameLength = 63

// Validate checks a defaulted GameServer that is about to be created. Clients
// match on the order of the errors, and on some of their messages.
func (gs *GameServer) Validate(rules Rules) field.ErrorList {
	var errs field.ErrorList
	if len(gs.Name) > maxGameServerNameLength {
		errs = append(errs, field.TooLong(field.NewPath("metadata", "name"), gs.Name, maxGameServerNameLength))
	}
	path := field.NewPath("spec")
	address, dev := gs.GetDevAddress()
	if !dev {
		return append(errs, gs.Spec.Validate(rules, path)...)
	}
	return slices.Concat(errs,
		gs.Spec.validateGates(rules, path),
		gs.Spec.validateDevelopment(address, path),
		gs.Spec.validateCapacities(path),
		gs.Spec.validatePodMetadata(path))
}

// Validate checks the defaulted spec of a server that runs in the cluster.
func (s *GameServerSpec) Validate(rules Rules, path *field.Path) field.ErrorList {
	return slices.Concat(
		s.validateGates(rules, path),
		s.validateContainer(path),
		s.validatePorts(rules, path.Child("ports")),
		s.validateResources(path.Child("template", "spec")),
		s.validateAutopilot(rules, path),
		s.validateSidecar(path),
		s.validateCapacities(path),
		s.validatePodMetadata(path))
}

func (s *GameServerSpec) validateGates(rules Rules, path *field.Path) field.ErrorList {
	var errs field.ErrorList
	if s.Players != nil && !rules.PlayerTracking {
		errs = append(errs, field.Forbidden(path.Child("players"), "needs the feature gate PlayerTracking"))
	}
	if s.Counters != nil && !rules.CountsAndLists {
		errs = append(errs, field.Forbidden(path.Child("counters"), "needs the feature gate CountsAndLists"))
	}
	if s.Lists != nil && !rules.CountsAndLists {
		errs = append(errs, field.Forbidden(path.Child("lists"), "needs the feature gate CountsAndLists"))
	}
	return errs
}

func (s *GameServerSpec) validateDevelopment(address string, path *field.Path) field.ErrorList {
	var errs field.ErrorList
	if ip, err := netip.ParseAddr(address); err != nil || ip.Zone() != "" {
		errs = append(errs, field.Invalid(field.NewPath("metadata", "annotations", DevAddressAnnotation), address, "must be an IP address"))
	}
	for i, port := range s.Ports {
		path := path.Child("ports").Index(i)
		if port.HostPort == 0 {
			errs = append(errs, field.Required(path.Child("hostPort"), "a development server must give the port that it listens on"))
		}
		if port.PortPolicy != Static {
			errs = append(errs, field.Required(path.Child("portPolicy"), "must be Static for a development server"))
		}
	}
	return errs
}

func (s *GameServerSpec) validateContainer(path *field.Path) field.ErrorList {
	var errs field.ErrorList
	path = path.Child("container")
	if s.Container == "" && len(s.Template.Spec.Containers) > 1 {
		errs = append(errs, field.Required(path, "Container is required when using multiple containers in the pod template"))
	}
	if !s.hasContainer(s.Container) {
		errs = append(errs, field.Invalid(path, s.Container, "Could not find a container named "+s.Container))
	}
	return errs
}

func (s *GameServerSpec) hasContainer(name string) bool {
	return slices.ContainsFunc(s.Template.Spec.Containers, func(c corev1.Container) bool { return c.Name == name })
}

func (s *GameServerSpec) hasNativeSidecar(name string) bool {
	return slices.ContainsFunc(s.Template.Spec.InitContainers, func(c corev1.Container) bool {
		return c.Name == name && c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways
	})
}

func (s *GameServerSpec) validatePorts(rules Rules, path *field.Path) field.ErrorList {
	var errs field.ErrorList
	taken := staticPorts{}
	for i, port := range s.Ports {
		path := path.Index(i)
		errs = append(errs, port.validateNumbers(path)...)
		if name := port.Container; name != nil && s.Container != "" && !s.hasContainer(*name) && !s.hasNativeSidecar(*name) {
			errs = append(errs, field.Invalid(path.Child("container"), *name, "Container must be empty or the name of a container in the pod template"))
		}
		// Autopilot has a rule of its own for ranges.
		if port.PortPolicy.IsAssigned() && !rules.Autopilot && port.Range != DefaultPortRange && !slices.Contains(rules.PortRanges, port.Range) {
			known := append([]string{DefaultPortRange}, rules.PortRanges...)
			slices.Sort(known)
			errs = append(errs, field.Invalid(path.Child("range"), port.Range, fmt.Sprintf("must be one of the configured port ranges %q", known)))
		}
		if port.PortPolicy == Static && port.HostPort != 0 && !taken.add(port) {
			errs = append(errs, field.Duplicate(path.Child("hostPort"), port.HostPort))
		}
	}
	return errs
}

func (p GameServerPort) validateNumbers(path *field.Path) field.ErrorList {
	var errs field.ErrorList
	if p.ContainerPort == 0 && (p.PortPolicy == Dynamic || p.PortPolicy == Static) {
		errs = append(errs, field.Required(path.Child("containerPort"), "must be given with the Dynamic and Static policies"))
	}
	if p.ContainerPort != 0 && p.PortPolicy == Passthrough {
		errs = append(errs, field.Forbidden(path.Child("containerPort"), "must be left out with the Passthrough policy, which sets it to the host port"))
	}
	if p.HostPort != 0 && p.PortPolicy.IsAssigned() {
		errs = append(errs, field.Forbidden(path.Child("hostPort"), "HostPort cannot be specified with a Dynamic or Passthrough PortPolicy"))
	}
	if p.HostPort == 0 && p.PortPolicy == Static {
		errs = append(errs, field.Required(path.Child("hostPort"), "must be given with the Static policy"))
	}
	return errs
}

// staticPorts holds the protocols in use on each host port of one server.
type staticPorts map[int32][]corev1.Protocol

// add records a port, and reports whether it was still free.
func (s staticPorts) add(port GameServerPort) bool {
	clash := slices.ContainsFunc(s[port.HostPort], func(other corev1.Protocol) bool {
		return other == port.Protocol || other == ProtocolTCPUDP || port.Protocol == ProtocolTCPUDP
	})
	if !clash {
		s[port.HostPort] = append(s[port.HostPort], port.Protocol)
	}
	return !clash
}

func (s *GameServerSpec) validateResources(path *field.Path) field.ErrorList {
	var errs field.ErrorList
	for i := range s.Template.Spec.InitContainers {
		errs = append(errs, validateRequirements(s.Template.Spec.InitContainers[i].Resources, path.Child("initContainers").Index(i).Child("resources"))...)
	}
	for i := range s.Template.Spec.Containers {
		errs = append(errs, validateRequirements(s.Template.Spec.Containers[i].Resources, path.Child("containers").Index(i).Child("resources"))...)
	}
	return errs
}

func validateRequirements(r corev1.ResourceRequirements, path *field.Path) field.ErrorList {
	var errs field.ErrorList
	for _, name := range slices.Sorted(maps.Keys(r.Limits)) {
		if limit := r.Limits[name]; limit.Sign() < 0 {
			errs = append(errs, field.Invalid(path.Child("limits").Key(string(name)), limit.String(), apivalidation.IsNegativeErrorMsg))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(r.Requests)) {
		request := r.Requests[name]
		if request.Sign() < 0 {
			errs = append(errs, field.Invalid(path.Child("requests").Key(string(name)), request.String(), apivalidation.IsNegativeErrorMsg))
		}
		if limit, limited := r.Limits[name]; limited && request.Cmp(limit) > 0 {
			errs = append(errs, field.Invalid(path.Child("requests"), request.String(), fmt.Sprintf("must be less than or equal to %s limit of %s", name, limit.String())))
		}
	}
	return errs
}

func (s *GameServerSpec) validateAutopilot(rules Rules, path *field.Path) field.ErrorList {
	if !rules.Autopilot {
		return nil
	}
	var errs field.ErrorList
	if s.Scheduling != Packed {
		errs = append(errs, field.Invalid(path.Child("scheduling"), s.Scheduling, "must be Packed on GKE Autopilot"))
	}
	for i, port := range s.Ports {
		path := path.Child("ports").Index(i)
		if port.PortPolicy == Static {
			errs = append(errs, field.Invalid(path.Child("portPolicy"), port.PortPolicy, "must not be Static on GKE Autopilot"))
		}
		if port.PortPolicy != None && port.Range != DefaultPortRange {
			errs = append(errs, field.Invalid(path.Child("range"), port.Range, "must be the default range on GKE Autopilot"))
		}
	}
	if !rules.GKEAutopilotExtendedDurationPods && s.Eviction != nil && s.Eviction.Safe == EvictionSafeOnUpgrade {
		errs = append(errs, field.Invalid(path.Child("eviction", "safe"), s.Eviction.Safe, "needs the feature gate GKEAutopilotExtendedDurationPods on GKE Autopilot"))
	}
	return errs
}

func (s *GameServerSpec) validateSidecar(path *field.Path) field.ErrorList {
	var errs field.ErrorList
	if port := s.SdkServer.HTTPPort; port != 0 && port == s.SdkServer.GRPCPort {
		errs = append(errs, field.Invalid(path.Child("sdkServer", "httpPort"), port, "must differ from grpcPort"))
	}
	checkNames := func(list string, containers []corev1.Container) {
		for i := range containers {
			if containers[i].Name == SidecarContainerName {
				errs = append(errs, field.Invalid(path.Child("template", "spec", list).Index(i).Child("name"), SidecarContainerName, "is the name of the SDK sidecar"))
			}
		}
	}
	checkNames("initContainers", s.Template.Spec.InitContainers)
	checkNames("containers", s.Template.Spec.Containers)
	return errs
}

func (s *GameServerSpec) validateCapacities(path *field.Path) field.ErrorList {
	var errs field.ErrorList
	for _, name := range slices.Sorted(maps.Keys(s.Counters)) {
		if counter := s.Counters[name]; counter.Count > counter.Capacity {
			errs = append(errs, field.Invalid(path.Child("counters").Key(name).Child("count"), counter.Count, fmt.Sprintf("must not exceed the capacity of %d", counter.Capacity)))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.Lists)) {
		if list := s.Lists[name]; int64(len(list.Values)) > list.Capacity {
			errs = append(errs, field.Invalid(path.Child("lists").Key(name).Child("values"), len(list.Values), fmt.Sprintf("must not hold more values than the capacity of %d", list.Capacity)))
		}
	}
	return errs
}

func (s *GameServerSpec) validatePodMetadata(path *field.Path) field.ErrorList {
	path = path.Child("template", "metadata")
	return append(metavalidation.ValidateLabels(s.Template.Labels, path.Child("labels")),
		apivalidation.ValidateAnnotations(s.Template.Annotations, path.Child("annotations"))...)
}
