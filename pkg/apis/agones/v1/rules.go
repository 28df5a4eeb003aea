package v1

// Rules are the settings of an installation that defaulting and validation depend on.
//
// +k8s:deepcopy-gen=false
// +kubebuilder:object:generate=false
type Rules struct {
	// Version is stored in VersionAnnotation.
	Version string
	// PortRanges names the configured port ranges other than the default one.
	PortRanges []string
	// Autopilot is true on GKE Autopilot.
	Autopilot bool

	// The feature gates of the same names.
	CountsAndLists                   bool
	GKEAutopilotExtendedDurationPods bool
	PlayerTracking                   bool
	ScheduledAutoscaler              bool
	WasmAutoscaler                   bool
}
