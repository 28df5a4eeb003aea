package status

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/watch"

	agonesv1 "github.com/regatta-gs/regatta/pkg/apis/agones/v1"
	autoscalingv1 "github.com/regatta-gs/regatta/pkg/apis/autoscaling/v1"
	"github.com/regatta-gs/regatta/pkg/client/clientset/versioned"
)

const (
	// refreshPause gathers a burst of changes into one read.
	refreshPause = 250 * time.Millisecond
	retryPause   = 2 * time.Second
	// longestQuiet is how long a silent watch is trusted.
	longestQuiet = 30 * time.Second
)

// Query says which Fleets to sum up.
type Query struct {
	Client versioned.Interface
	// Namespace and Name are empty for all.
	Namespace, Name string
	Autoscalers     bool
}

// versions are those of the two lists that a reading came from.
type versions struct{ fleets, autoscalers string }

// Read returns the Fleets, ordered by namespace and name. A named Fleet that does not exist is an error.
func (q Query) Read(ctx context.Context) ([]Fleet, error) {
	fleets, _, err := q.read(ctx)
	return fleets, err
}

func (q Query) fleetOptions(version string) metav1.ListOptions {
	options := metav1.ListOptions{ResourceVersion: version}
	if q.Name != "" {
		options.FieldSelector = fields.OneTermEqualSelector("metadata.name", q.Name).String()
	}
	return options
}

func (q Query) read(ctx context.Context) ([]Fleet, versions, error) {
	fleets, err := q.Client.AgonesV1().Fleets(q.Namespace).List(ctx, q.fleetOptions(""))
	if err != nil {
		return nil, versions{}, err
	}
	if q.Name != "" && len(fleets.Items) == 0 {
		return nil, versions{}, apierrors.NewNotFound(agonesv1.SchemeGroupVersion.WithResource("fleets").GroupResource(), q.Name)
	}
	autoscalers := &autoscalingv1.FleetAutoscalerList{}
	if q.Autoscalers {
		if autoscalers, err = q.Client.AutoscalingV1().FleetAutoscalers(q.Namespace).List(ctx, metav1.ListOptions{}); err != nil {
			return nil, versions{}, err
		}
	}
	summaries := make([]Fleet, len(fleets.Items))
	for i := range fleets.Items {
		summaries[i] = Summarize(&fleets.Items[i], autoscalers.Items)
	}
	return summaries, versions{fleets.ResourceVersion, autoscalers.ResourceVersion}, nil
}

// Follow calls show with the Fleets, and again after changes, until it returns
// true. Once the cluster has answered, an outage goes to interrupted and is waited out.
func (q Query) Follow(ctx context.Context, show func([]Fleet) (done bool), interrupted func(error)) error {
	for answered, failing := false, false; ; {
		fleets, seen, err := q.read(ctx)
		if err == nil {
			if answered, failing = true, false; show(fleets) {
				return nil
			}
			err = q.awaitChange(ctx, seen)
		}
		pause := refreshPause
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case err == nil:
		case !answered, apierrors.IsNotFound(err), apierrors.IsForbidden(err), apierrors.IsUnauthorized(err):
			return err
		default:
			if pause = retryPause; !failing {
				interrupted(err)
			}
			failing = true
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

// awaitChange only wakes the caller, who lists again: Fleets are few, and a list cannot drift.
func (q Query) awaitChange(ctx context.Context, since versions) error {
	fleets, err := q.Client.AgonesV1().Fleets(q.Namespace).Watch(ctx, q.fleetOptions(since.fleets))
	if err != nil {
		return err
	}
	defer fleets.Stop()
	var autoscalerEvents <-chan watch.Event
	if q.Autoscalers {
		autoscalers, err := q.Client.AutoscalingV1().FleetAutoscalers(q.Namespace).Watch(ctx, metav1.ListOptions{ResourceVersion: since.autoscalers})
		if err != nil {
			return err
		}
		defer autoscalers.Stop()
		autoscalerEvents = autoscalers.ResultChan()
	}
	select {
	case <-fleets.ResultChan():
	case <-autoscalerEvents:
	case <-time.After(longestQuiet):
	case <-ctx.Done():
	}
	return nil
}
