package v1

// ConditionActive is true while an autoscaler's policy decides its Fleet's size.
const ConditionActive = "Active"

// The reasons of a true ConditionActive.
const (
	// ReasonWithinLimits means that the Fleet has been given the size that the policy wants.
	ReasonWithinLimits = "WithinLimits"
	// ReasonAtMinimum means that the policy's minimum keeps the Fleet larger than it need be.
	ReasonAtMinimum = "AtMinimum"
	// ReasonAtMaximum means that the policy's maximum keeps the Fleet smaller than it should be.
	ReasonAtMaximum = "AtMaximum"
)

// The reasons of a false ConditionActive.
const (
	// ReasonScheduleInactive means that no schedule applies now. It is no fault.
	ReasonScheduleInactive = "ScheduleInactive"
	// ReasonFleetNotFound means that the Fleet does not exist, or is being deleted.
	ReasonFleetNotFound = "FleetNotFound"
	// ReasonPolicyFailed means that the policy is invalid or gave no answer.
	ReasonPolicyFailed = "PolicyFailed"
	// ReasonScaleFailed means that the API server refused to resize the Fleet.
	ReasonScaleFailed = "ScaleFailed"
	// ReasonDuplicate means that an older autoscaler has the same Fleet.
	ReasonDuplicate = "Duplicate"
)
