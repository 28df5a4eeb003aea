package v1

import (
	admregv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// FleetAutoscalerPolicyType names the block of a policy that is in force.
type FleetAutoscalerPolicyType string

// The policy types.
const (
	BufferPolicyType   FleetAutoscalerPolicyType = "Buffer"
	WebhookPolicyType  FleetAutoscalerPolicyType = "Webhook"
	CounterPolicyType  FleetAutoscalerPolicyType = "Counter"
	ListPolicyType     FleetAutoscalerPolicyType = "List"
	WasmPolicyType     FleetAutoscalerPolicyType = "Wasm"
	SchedulePolicyType FleetAutoscalerPolicyType = "Schedule"
	ChainPolicyType    FleetAutoscalerPolicyType = "Chain"
)

// FleetAutoscalerPolicy decides a Fleet's size. Only the block that type names is used.
type FleetAutoscalerPolicy struct {
	// Type names the block to use.
	// +kubebuilder:validation:Enum=Buffer;Webhook;Counter;List;Wasm;Schedule;Chain
	Type FleetAutoscalerPolicyType `json:"type"`
	// Buffer keeps a number of servers beyond the Allocated ones.
	// +nullable
	Buffer *BufferPolicy `json:"buffer,omitempty"`
	// Webhook asks an HTTP service for the size.
	// +nullable
	Webhook *URLConfiguration `json:"webhook,omitempty"`
	// Counter keeps free capacity in a counter.
	// +nullable
	Counter *CounterPolicy `json:"counter,omitempty"`
	// List keeps free capacity in a list.
	// +nullable
	List *ListPolicy `json:"list,omitempty"`
	// Wasm asks an Extism plug-in for the size.
	// +nullable
	Wasm *WasmPolicy `json:"wasm,omitempty"`
	// Schedule applies another policy at certain times.
	// +nullable
	Schedule *SchedulePolicy `json:"schedule,omitempty"`
	// Chain applies the first of several policies that gives an answer.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=array
	// +nullable
	Chain ChainPolicy `json:"chain,omitempty"`
}

// BufferPolicy keeps a number of servers beyond the Allocated ones.
type BufferPolicy struct {
	// MaxReplicas is the Fleet's largest size.
	// +kubebuilder:validation:Minimum=1
	MaxReplicas int32 `json:"maxReplicas"`
	// MinReplicas is the Fleet's smallest size.
	// +optional
	// +kubebuilder:validation:Minimum=0
	MinReplicas int32 `json:"minReplicas"`
	// BufferSize is a number of servers, or a percentage of the Fleet such as "20%".
	// +optional
	BufferSize intstr.IntOrString `json:"bufferSize"`
}

// CounterPolicy keeps free capacity in a counter, summed over the Fleet.
type CounterPolicy struct {
	// Key names the counter or list.
	Key string `json:"key"`
	// MaxCapacity is the largest total capacity.
	// +kubebuilder:validation:Minimum=1
	MaxCapacity int64 `json:"maxCapacity"`
	// MinCapacity is the smallest total capacity.
	// +optional
	// +kubebuilder:validation:Minimum=0
	MinCapacity int64 `json:"minCapacity"`
	// BufferSize is the free capacity to keep: a number, or a percentage such as "20%".
	BufferSize intstr.IntOrString `json:"bufferSize"`
}

// ListPolicy keeps free capacity in a list, summed over the Fleet.
type ListPolicy CounterPolicy

// URLConfiguration is an HTTP endpoint: either a URL or a Service.
type URLConfiguration struct {
	// URL is an absolute http or https URL.
	URL *string `json:"url,omitempty"`
	// Service is a Service in this cluster. Its port defaults to 8000.
	Service *admregv1.ServiceReference `json:"service,omitempty"`
	// CABundle holds the PEM certificates to trust. With a Service, it selects https.
	CABundle []byte `json:"caBundle,omitempty"`
}

// WasmPolicy asks an Extism plug-in for the size.
type WasmPolicy struct {
	// Function names the export to call.
	// +kubebuilder:default=scale
	Function string `json:"function,omitempty"`
	// Config is the plug-in's configuration.
	Config map[string]string `json:"config,omitempty"`
	// From says where to fetch the module.
	From WasmFrom `json:"from"`
	// Hash is the module's SHA-256, in hexadecimal. If given, it must match.
	// +kubebuilder:validation:Pattern=`^[a-fA-F0-9]{64}$`
	Hash string `json:"hash,omitempty"`
}

// WasmFrom says where to fetch a module.
type WasmFrom struct {
	// URL is the endpoint to GET.
	URL *URLConfiguration `json:"url,omitempty"`
}

// SchedulePolicy applies another policy at certain times.
type SchedulePolicy struct {
	// Between bounds the schedule in time.
	Between Between `json:"between,omitzero"`
	// ActivePeriod is the recurring window.
	ActivePeriod ActivePeriod `json:"activePeriod,omitzero"`
	// Policy applies while the schedule is active. It is of any type but Schedule and Chain.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	Policy FleetAutoscalerPolicy `json:"policy"`
}

// Between bounds a schedule in time.
type Between struct {
	// Start is the RFC 3339 time before which the schedule is inactive.
	// +nullable
	Start metav1.Time `json:"start,omitzero"`
	// End is the RFC 3339 time after which the schedule is inactive.
	// +nullable
	End metav1.Time `json:"end,omitzero"`
}

// ActivePeriod is a recurring window.
type ActivePeriod struct {
	// Timezone is the IANA zone of startCron. Default: UTC.
	Timezone string `json:"timezone,omitempty"`
	// StartCron is a five-field cron expression for the start of each window.
	StartCron string `json:"startCron,omitempty"`
	// Duration is each window's length, such as "2h45m". Default: for ever.
	Duration string `json:"duration,omitempty"`
}

// ChainPolicy lists policies to try in order.
type ChainPolicy []ChainEntry

// ChainEntry is a policy of any type but Chain, with a name.
type ChainEntry struct {
	// ID names the entry in the status and in Events.
	ID string `json:"id,omitempty"`

	FleetAutoscalerPolicy `json:",inline"`
}
