// Package fleets gives each Fleet a set for its template, sizes its sets as
// package rollout decides, and reports on them.
//
// It stops no server itself. Its one dangerous write is the deletion of an old
// set, which cascades, so that is never done on the word of a cache.
package fleets

import (
	"context"
	"errors"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/cache"

	"github.com/regatta-gs/regatta/internal/events"
	"github.com/regatta-gs/regatta/internal/features"
	"github.com/regatta-gs/regatta/internal/kube"
	"github.com/regatta-gs/regatta/internal/lenient"
	"github.com/regatta-gs/regatta/internal/pace"
	"github.com/regatta-gs/regatta/internal/rollout"
	"github.com/regatta-gs/regatta/internal/roster"
	"github.com/regatta-gs/regatta/internal/worker"
	agonesv1 "github.com/regatta-gs/regatta/pkg/apis/agones/v1"
	agonesclient "github.com/regatta-gs/regatta/pkg/client/clientset/versioned/typed/agones/v1"
)

const (
	// Each step of a rollout is a write, so the larger a Fleet is, the more events share one.
	delayPerServer = 500 * time.Microsecond
	shortestDelay  = 20 * time.Millisecond
	longestDelay   = 500 * time.Millisecond
	// recheck is how often a Fleet that is short of servers is looked at, since a stall makes no event.
	recheck = time.Second
)

// Config holds what the controller needs.
type Config struct {
	Client agonesclient.AgonesV1Interface
	Fleets *kube.View[*agonesv1.Fleet]
	Sets   rollout.Sets
	Roster *roster.Roster
	Events *events.Recorder
	Gates  features.Gates
	Loop   worker.Config
}

// Controller reconciles Fleets.
type Controller struct {
	Config
	loop *worker.Loop[cache.ObjectName]
	pace pace.Status

	mu       sync.Mutex
	memories map[cache.ObjectName]*memory
}

// New returns a controller that listens to the roster. Its owner passes it the informers' events.
func New(config Config) *Controller {
	c := &Controller{Config: config, memories: map[cache.ObjectName]*memory{}}
	c.loop = worker.New(config.Loop, c.sync)
	c.Roster.Listen(func(change roster.Change) {
		if change.Fleet.Name != "" {
			c.loop.AddAfter(change.Fleet, min(shortestDelay+time.Duration(change.Size)*delayPerServer, longestDelay))
		}
	})
	return c
}

// Run reconciles until ctx ends. The caches and the roster must be full.
func (c *Controller) Run(ctx context.Context) { c.loop.Run(ctx) }

// FleetChanged takes an informer's event.
func (c *Controller) FleetChanged(before, after *agonesv1.Fleet) {
	if after == nil {
		after = before
	}
	c.loop.Add(cache.MetaObjectToName(after))
}

// SetChanged takes an informer's event.
func (c *Controller) SetChanged(before, after *agonesv1.GameServerSet) {
	for _, set := range []*agonesv1.GameServerSet{before, after} {
		if set == nil || rollout.FleetRef(set) == nil {
			continue
		}
		// Most of these events are echoes of our own writes.
		delay := shortestDelay + time.Duration(set.Status.Replicas)*delayPerServer
		c.loop.AddAfter(cache.NewObjectName(set.Namespace, rollout.FleetRef(set).Name), min(delay, longestDelay))
	}
}

func (c *Controller) sync(ctx context.Context, key cache.ObjectName) error {
	fleet, found := c.Fleets.Get(key)
	if !found || fleet.DeletionTimestamp != nil {
		c.forget(key)
		return nil
	}
	if fault := lenient.Fault(fleet); fault != nil {
		c.Events.Warning(fleet, lenient.Reason, fault.Error())
		return nil
	}
	sets, err := c.Sets.Of(fleet)
	if err != nil {
		return err
	}
	seen := observe(fleet, sets, c.Roster.Tally, time.Now())
	err = c.apply(ctx, seen, rollout.Plan(seen.state()))
	if apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return nil // The Fleet is about to be deleted too.
	}
	return errors.Join(err, c.writeStatus(ctx, seen))
}

// memory returns what is remembered of a Fleet. Only the worker that holds the Fleet's key uses it.
func (c *Controller) memory(fleet *agonesv1.Fleet) *memory {
	key := cache.MetaObjectToName(fleet)
	c.mu.Lock()
	defer c.mu.Unlock()
	if m := c.memories[key]; m == nil || m.fleet != fleet.UID {
		c.memories[key] = &memory{fleet: fleet.UID}
	}
	return c.memories[key]
}

func (c *Controller) forget(key cache.ObjectName) {
	c.pace.Forget(key)
	c.Roster.TakeAllocations(key)
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.memories, key)
}
