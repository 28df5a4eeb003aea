// Package v1 holds GameServerAllocation, a request for a game server. It is
// answered on creation and never stored.
//
// +k8s:deepcopy-gen=package
// +groupName=allocation.agones.dev
package v1
