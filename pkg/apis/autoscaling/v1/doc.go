// Package v1 holds FleetAutoscaler and the messages that its webhook and Wasm
// policies exchange.
//
// +k8s:deepcopy-gen=package
// +groupName=autoscaling.agones.dev
package v1
