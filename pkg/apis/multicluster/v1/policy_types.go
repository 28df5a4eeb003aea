package v1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// GameServerAllocationPolicy names a cluster that multi-cluster allocations may use.
//
// +genclient
// +genclient:noStatus
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
// +kubebuilder:resource:shortName=gsap
type GameServerAllocationPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec names the cluster and says when to try it.
	Spec GameServerAllocationPolicySpec `json:"spec,omitempty"`
}

// GameServerAllocationPolicyList is a list of policies.
//
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
type GameServerAllocationPolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []GameServerAllocationPolicy `json:"items"`
}

// GameServerAllocationPolicySpec names a cluster and says when to try it.
type GameServerAllocationPolicySpec struct {
	// Priority orders the clusters: a lower one is tried first.
	// +kubebuilder:validation:Minimum=0
	Priority int32 `json:"priority"`
	// Weight is the cluster's share of requests within its priority. With 0 it is never tried.
	// +kubebuilder:validation:Minimum=0
	Weight int64 `json:"weight"`
	// ConnectionInfo says how to reach the cluster.
	ConnectionInfo ClusterConnectionInfo `json:"connectionInfo,omitempty"`
}

// ClusterConnectionInfo says how to reach a cluster's allocator.
type ClusterConnectionInfo struct {
	// ClusterName identifies the cluster. One name is tried once per request.
	// +optional
	ClusterName string `json:"clusterName"`
	// AllocationEndpoints are the allocator's addresses, as host or host:port. None means this cluster.
	// +kubebuilder:validation:MinItems=1
	AllocationEndpoints []string `json:"allocationEndpoints,omitempty"`
	// SecretName names a Secret in this namespace with tls.crt, tls.key and, optionally, ca.crt.
	// +optional
	SecretName string `json:"secretName"`
	// Namespace is the namespace to allocate in.
	Namespace string `json:"namespace"`
	// ServerCA is the PEM certificate that the allocator's own must chain to.
	ServerCA []byte `json:"serverCa,omitempty"`
}
