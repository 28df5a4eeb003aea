package v1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// GameServer is one dedicated game server: a Pod, its ports and its place in a match's life.
//
// +genclient
// +genclient:noStatus
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
// +kubebuilder:resource:shortName=gs
// +kubebuilder:subresource:scale:specpath=.spec.immutableReplicas,statuspath=.status.immutableReplicas
// +kubebuilder:selectablefield:JSONPath=.status.state
// +kubebuilder:selectablefield:JSONPath=.status.nodeName
// +kubebuilder:printcolumn:name=State,type=string,JSONPath=.status.state
// +kubebuilder:printcolumn:name=Address,type=string,JSONPath=.status.address
// +kubebuilder:printcolumn:name=Port,type=string,JSONPath=`.status.ports[0].port`
// +kubebuilder:printcolumn:name=Node,type=string,JSONPath=.status.nodeName
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=.metadata.creationTimestamp
type GameServer struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec describes the server to run. Edits never reach a Pod that exists.
	Spec GameServerSpec `json:"spec"`
	// Status is not a subresource: one write changes it and the metadata together.
	// +optional
	Status GameServerStatus `json:"status"`
}

// GameServerList is a list of GameServers.
//
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
type GameServerList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []GameServer `json:"items"`
}

// GameServerTemplateSpec describes the GameServers that a Fleet or set creates.
type GameServerTemplateSpec struct {
	// Labels and annotations to give each GameServer.
	metav1.ObjectMeta `json:"metadata,omitempty"`
	// Spec is the spec of each GameServer.
	Spec GameServerSpec `json:"spec"`
}

// GameServerSpec describes a game server.
type GameServerSpec struct {
	// Container names the game's container. It is required when the Pod has several.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Container string `json:"container,omitempty"`
	// Ports are the ports on which players reach the game.
	// +nullable
	Ports []GameServerPort `json:"ports,omitempty"`
	// Health says how often the game must ping the SDK.
	Health Health `json:"health,omitempty"`
	// Scheduling is Packed (the default), which fills few nodes, or Distributed.
	Scheduling SchedulingStrategy `json:"scheduling,omitempty"`
	// SdkServer configures the sidecar that serves the SDK.
	SdkServer SdkServer `json:"sdkServer,omitempty"`
	// Template describes the game's Pod. See `kubectl explain pod` for its fields.
	Template corev1.PodTemplateSpec `json:"template"`
	// Players configures player tracking. It needs the PlayerTracking feature gate.
	// +nullable
	Players *PlayersSpec `json:"players,omitempty"`
	// Counters gives the initial value of each named counter.
	// +nullable
	// +kubebuilder:validation:MaxProperties=1000
	Counters map[string]CounterStatus `json:"counters,omitempty"`
	// Lists gives the initial value of each named list.
	// +nullable
	// +kubebuilder:validation:MaxProperties=1000
	Lists map[string]ListStatus `json:"lists,omitempty"`
	// Eviction says what may evict the game's Pod.
	Eviction *Eviction `json:"eviction,omitempty"`
	// ImmutableReplicas is always 1. It lets a PodDisruptionBudget count the Pod.
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1
	ImmutableReplicas int32 `json:"immutableReplicas,omitempty"`
}

// SchedulingStrategy says whether servers gather on few nodes or spread over many.
//
// +kubebuilder:validation:Enum=Packed;Distributed
type SchedulingStrategy string

// The scheduling strategies.
const (
	Packed      SchedulingStrategy = "Packed"
	Distributed SchedulingStrategy = "Distributed"
)

// PortPolicy says how a port's host port is chosen.
//
// +kubebuilder:validation:Enum=Dynamic;Static;Passthrough;None
type PortPolicy string

// The port policies.
const (
	Dynamic     PortPolicy = "Dynamic"
	Static      PortPolicy = "Static"
	Passthrough PortPolicy = "Passthrough"
	None        PortPolicy = "None"
)

// ProtocolTCPUDP opens one port number for both TCP and UDP.
const ProtocolTCPUDP corev1.Protocol = "TCPUDP"

// GameServerPort is a port on which players reach the game.
type GameServerPort struct {
	// Name identifies the port in the status and in allocations.
	Name string `json:"name,omitempty"`
	// Range names the configured range that a host port is drawn from. Default: "default".
	Range string `json:"range,omitempty"`
	// PortPolicy is Dynamic (the default: a free host port is mapped to containerPort),
	// Static (hostPort is given), Passthrough (a free port is both the host and the
	// container port) or None (no host port).
	PortPolicy PortPolicy `json:"portPolicy,omitempty"`
	// Container names the container or native sidecar that listens. Default: the game's.
	Container *string `json:"container,omitempty"`
	// ContainerPort is the port that the container listens on.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	ContainerPort int32 `json:"containerPort,omitempty"`
	// HostPort is the port on the node. Give it for Static only.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	HostPort int32 `json:"hostPort,omitempty"`
	// Protocol is UDP (the default), TCP, or TCPUDP for both on one number.
	// +kubebuilder:validation:Enum=UDP;TCP;TCPUDP
	Protocol corev1.Protocol `json:"protocol,omitempty"`
}

// Health says how often the game must ping the SDK.
type Health struct {
	// Disabled turns the check of pings off.
	Disabled bool `json:"disabled,omitempty"`
	// PeriodSeconds is the longest allowed gap between pings. Default: 5.
	// +kubebuilder:validation:Minimum=0
	PeriodSeconds int32 `json:"periodSeconds,omitempty"`
	// FailureThreshold is how many periods in a row may pass without a ping. Default: 3.
	// +kubebuilder:validation:Minimum=1
	FailureThreshold int32 `json:"failureThreshold,omitempty"`
	// InitialDelaySeconds is how long after the game's start the check begins. Default: 5.
	// +kubebuilder:validation:Minimum=0
	InitialDelaySeconds int32 `json:"initialDelaySeconds,omitempty"`
}

// SdkServerLogLevel is how much the sidecar logs.
//
// +kubebuilder:validation:Enum=Error;Info;Debug;Trace
type SdkServerLogLevel string

// The sidecar's log levels.
const (
	SdkServerLogLevelError SdkServerLogLevel = "Error"
	SdkServerLogLevelInfo  SdkServerLogLevel = "Info"
	SdkServerLogLevelDebug SdkServerLogLevel = "Debug"
	SdkServerLogLevelTrace SdkServerLogLevel = "Trace"
)

// SdkServer configures the sidecar that serves the SDK.
type SdkServer struct {
	// LogLevel is how much the sidecar logs. Default: Info.
	LogLevel SdkServerLogLevel `json:"logLevel,omitempty"`
	// GRPCPort is the SDK's gRPC port on localhost. Default: 9357.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	GRPCPort int32 `json:"grpcPort,omitempty"`
	// HTTPPort is the SDK's REST port on localhost. Default: 9358.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	HTTPPort int32 `json:"httpPort,omitempty"`
}

// PlayersSpec configures player tracking.
type PlayersSpec struct {
	// InitialCapacity is how many players may connect until the game says otherwise.
	// +kubebuilder:validation:Minimum=0
	InitialCapacity int64 `json:"initialCapacity,omitempty"`
}

// EvictionSafe says what may evict a game's Pod.
//
// +kubebuilder:validation:Enum=Always;OnUpgrade;Never
type EvictionSafe string

// The eviction settings.
const (
	EvictionSafeAlways    EvictionSafe = "Always"
	EvictionSafeOnUpgrade EvictionSafe = "OnUpgrade"
	EvictionSafeNever     EvictionSafe = "Never"
)

// Eviction says what may evict a game's Pod.
type Eviction struct {
	// Safe is Never (the default), OnUpgrade (node drains may evict it) or
	// Always (node autoscalers may too).
	Safe EvictionSafe `json:"safe,omitempty"`
}

// GameServerState is a step in a game server's life.
//
// +kubebuilder:validation:Enum=PortAllocation;Creating;Starting;Scheduled;RequestReady;Ready;Reserved;Allocated;Shutdown;Error;Unhealthy
type GameServerState string

// The states, in their usual order.
const (
	GameServerStatePortAllocation GameServerState = "PortAllocation"
	GameServerStateCreating       GameServerState = "Creating"
	GameServerStateStarting       GameServerState = "Starting"
	GameServerStateScheduled      GameServerState = "Scheduled"
	GameServerStateRequestReady   GameServerState = "RequestReady"
	GameServerStateReady          GameServerState = "Ready"
	GameServerStateReserved       GameServerState = "Reserved"
	GameServerStateAllocated      GameServerState = "Allocated"
	GameServerStateShutdown       GameServerState = "Shutdown"
	GameServerStateError          GameServerState = "Error"
	GameServerStateUnhealthy      GameServerState = "Unhealthy"
)

// NodePodIP is the type of the entries in GameServerStatus.Addresses that are the Pod's own.
const NodePodIP corev1.NodeAddressType = "PodIP"

// GameServerStatus is a game server's state and where to reach it. The fields up to
// players are always present, because clients' JSON patches rely on them.
type GameServerStatus struct {
	// State is the server's step in its life. Only Ready servers are handed out as new matches.
	// +optional
	State GameServerState `json:"state"`
	// Ports are the ports to connect to, in the order of spec.ports.
	// +optional
	// +nullable
	Ports []GameServerStatusPort `json:"ports"`
	// Address is the node's most public address.
	// +optional
	Address string `json:"address"`
	// Addresses are all of the node's addresses, then the Pod's.
	// +optional
	// +nullable
	Addresses []corev1.NodeAddress `json:"addresses"`
	// NodeName is the node that the Pod runs on.
	// +optional
	NodeName string `json:"nodeName"`
	// ReservedUntil is when a timed reservation ends.
	// +optional
	// +nullable
	ReservedUntil *metav1.Time `json:"reservedUntil"`
	// Players are the connected players, with the PlayerTracking feature gate.
	// +optional
	// +nullable
	Players *PlayerStatus `json:"players"`
	// Counters are the current values of the counters.
	// +nullable
	// +kubebuilder:validation:MaxProperties=1000
	Counters map[string]CounterStatus `json:"counters,omitempty"`
	// Lists are the current values of the lists.
	// +nullable
	// +kubebuilder:validation:MaxProperties=1000
	Lists map[string]ListStatus `json:"lists,omitempty"`
	// Eviction is the eviction setting in force.
	Eviction *Eviction `json:"eviction,omitempty"`
	// ImmutableReplicas is always 1.
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1
	ImmutableReplicas int32 `json:"immutableReplicas,omitempty"`
}

// GameServerStatusPort is a port to connect to.
type GameServerStatusPort struct {
	// Name is the name given in the spec.
	Name string `json:"name,omitempty"`
	// Port is the host port, or the container port for policy None.
	// +optional
	Port int32 `json:"port"`
}

// PlayerStatus holds the players connected to one server.
type PlayerStatus struct {
	// Count is the number of connected players.
	// +optional
	Count int64 `json:"count"`
	// Capacity is how many may connect.
	// +optional
	Capacity int64 `json:"capacity"`
	// IDs are the connected players.
	// +optional
	// +nullable
	IDs []string `json:"ids"`
}

// CounterStatus is a number between zero and a capacity.
type CounterStatus struct {
	// Count is the counter's value.
	// +optional
	// +kubebuilder:default=0
	// +kubebuilder:validation:Minimum=0
	Count int64 `json:"count"`
	// Capacity is the counter's upper bound.
	// +optional
	// +kubebuilder:default=1000
	// +kubebuilder:validation:Minimum=0
	Capacity int64 `json:"capacity"`
}

// ListStatus is an ordered set of strings with a capacity.
type ListStatus struct {
	// Capacity is the most values that the list may hold.
	// +optional
	// +kubebuilder:default=1000
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000
	Capacity int64 `json:"capacity"`
	// Values are the list's members, each at most once.
	// +optional
	// +listType=set
	// +kubebuilder:default={}
	// +kubebuilder:validation:MaxItems=1000
	Values []string `json:"values"`
}
