// Package events records Kubernetes Events within a budget of writes.
//
// Normal Events share one rate limit per process, so a quiet cluster shows
// them all and a surge does not pay for them. Warnings are not limited here.
package events

import (
	"context"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"

	"github.com/regatta-gs/regatta/pkg/client/clientset/versioned/scheme"
)

const (
	normalPerSecond = 2
	normalBurst     = 100
	// A broadcaster remembers recent Events to merge their repeats, also after their objects have gone.
	routineRemembered = 256
	urgentRemembered  = 1024
)

// Sink sends a process' Events to the API server.
type Sink struct {
	// Each broadcaster sends one Event at a time, so Warnings get a queue of their own.
	routine, urgent record.EventBroadcaster
	budget          *rate.Limiter
}

// NewSink returns a sink that sends until ctx ends.
func NewSink(ctx context.Context, client typedcorev1.EventsGetter) *Sink {
	start := func(remembered int) record.EventBroadcaster {
		broadcaster := record.NewBroadcaster(record.WithContext(ctx), record.WithCorrelatorOptions(record.CorrelatorOptions{
			LRUCacheSize: remembered,
			// By default an object's Normal Events would use up the allowance of its Warnings.
			SpamKeyFunc: func(e *corev1.Event) string { return string(e.InvolvedObject.UID) + e.Source.Component + e.Type },
		}))
		broadcaster.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: client.Events("")})
		return broadcaster
	}
	return &Sink{routine: start(routineRemembered), urgent: start(urgentRemembered), budget: rate.NewLimiter(normalPerSecond, normalBurst)}
}

// Recorder returns a recorder whose Events name component as their source.
func (s *Sink) Recorder(component string) *Recorder {
	source := corev1.EventSource{Component: component}
	return &Recorder{budget: s.budget, routine: s.routine.NewRecorder(scheme.Scheme, source), urgent: s.urgent.NewRecorder(scheme.Scheme, source)}
}

// Recorder records Events on Regatta's objects. Its methods do not block.
type Recorder struct {
	routine, urgent record.EventRecorder
	budget          *rate.Limiter
}

// Normal records routine news, unless the process is over its budget.
func (r *Recorder) Normal(object runtime.Object, reason, message string) {
	if r.budget.Allow() {
		r.routine.Event(object, corev1.EventTypeNormal, reason, message)
	}
}

// Notable records a Normal Event that is rare and that an operator looks for
// even in a surge, such as the resizing of a Fleet.
func (r *Recorder) Notable(object runtime.Object, reason, message string) {
	r.urgent.Event(object, corev1.EventTypeNormal, reason, message)
}

// Warning records a fault.
func (r *Recorder) Warning(object runtime.Object, reason, message string) {
	r.urgent.Event(object, corev1.EventTypeWarning, reason, message)
}
