// Package v1 holds GameServer, GameServerSet and Fleet, with their defaults,
// validation and state transitions. It does no I/O.
//
// +k8s:deepcopy-gen=package
// +groupName=agones.dev
package v1
