package v1

// ProgressDeadlineAnnotation, on a Fleet, is how long its new servers may all
// stay short of Ready before it counts as stalled, as a duration. Default: 10m.
const ProgressDeadlineAnnotation = "regatta.dev/progress-deadline"

// The types of the conditions of Fleets and sets.
const (
	// ConditionRolledOut is true on a Fleet once every server that is not in a
	// match runs the current template and is Ready.
	ConditionRolledOut = "RolledOut"
	// ConditionStalled is true on a Fleet or set whose new servers do not become Ready.
	ConditionStalled = "Stalled"
)

// The reasons of those conditions.
const (
	// ReasonComplete goes with a true RolledOut.
	ReasonComplete = "Complete"
	// ReasonProgressing goes with a false RolledOut while nothing is wrong.
	ReasonProgressing = "Progressing"
	// ReasonHealthy goes with a false Stalled.
	ReasonHealthy = "Healthy"

	// ReasonCrashLoop means that servers die before they are Ready.
	ReasonCrashLoop = "CrashLoop"
	// ReasonCreateRefused means that a set or a server could not be created.
	ReasonCreateRefused = "CreateRefused"
	// ReasonPodStuck means that a Pod does not start, as for want of an image or a node.
	ReasonPodStuck = "PodStuck"
	// ReasonNeverReady means that no server has become Ready within the progress deadline.
	ReasonNeverReady = "NeverReady"
)
