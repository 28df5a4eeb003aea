// Package v1 holds GameServerAllocationPolicy, which routes allocations between
// clusters.
//
// +k8s:deepcopy-gen=package
// +groupName=multicluster.agones.dev
package v1
