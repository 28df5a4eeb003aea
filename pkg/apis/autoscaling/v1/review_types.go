package v1

import (
	"k8s.io/apimachinery/pkg/types"

	agonesv1 "github.com/regatta-gs/regatta/pkg/apis/agones/v1"
)

// FleetAutoscaleReview is the JSON that a webhook or Wasm plug-in receives and returns.
type FleetAutoscaleReview struct {
	Request  *FleetAutoscaleRequest  `json:"request"`
	Response *FleetAutoscaleResponse `json:"response"`
}

// FleetAutoscaleRequest describes the Fleet to be sized.
type FleetAutoscaleRequest struct {
	// UID identifies this call.
	UID         types.UID            `json:"uid"`
	Name        string               `json:"name"`
	Namespace   string               `json:"namespace"`
	Status      agonesv1.FleetStatus `json:"status"`
	Labels      map[string]string    `json:"labels,omitempty"`
	Annotations map[string]string    `json:"annotations,omitempty"`
}

// FleetAutoscaleResponse is the size that the Fleet should have.
type FleetAutoscaleResponse struct {
	// UID repeats the request's.
	UID types.UID `json:"uid"`
	// Scale is false to leave the Fleet as it is.
	Scale    bool  `json:"scale"`
	Replicas int32 `json:"replicas"`
}
