package change

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	agonesv1 "github.com/regatta-gs/regatta/pkg/apis/agones/v1"
)

const stateChanged = "SDK state change"

// Pod is what the rules for states need to know about where the game runs.
type Pod struct {
	// DirectReady lets Ready be stored as such, without a turn through the controller.
	DirectReady bool
	// IPs are added to the addresses by a direct Ready.
	IPs []string
	// Local means no Pod at all. Any state may then follow any other, so that one
	// SDK server outlasts many runs of a game under development.
	Local bool
}

// State moves the server to Ready, Reserved, Allocated, Shutdown or Unhealthy.
// It does nothing to a server whose life is over.
type State struct {
	To  agonesv1.GameServerState
	Pod Pod
	// At is when the game called.
	At time.Time
	// For is the length of a reservation, if it has one.
	For time.Duration
	// Ending, if set, limits the change to a reservation that lasts until then.
	Ending *metav1.Time

	allowedAtCall bool
}

// Accept implements Change.
func (c *State) Accept(gs *agonesv1.GameServer) error {
	c.allowedAtCall = gs.CanBecome(c.To, agonesv1.BySDK)
	return nil
}

// Size implements Change.
func (c *State) Size() int { return 0 }

// Releases reports whether the change would make an allocated server available again, now or later.
func (c *State) Releases() bool {
	return c.To == agonesv1.GameServerStateReady || c.To == agonesv1.GameServerStateReserved
}

// AllocationStamp is the value that an Allocate gives LastAllocatedAnnotation.
func (c *State) AllocationStamp() string {
	return c.At.UTC().Format(time.RFC3339Nano)
}

// Apply implements Change.
func (c *State) Apply(gs *agonesv1.GameServer) Outcome {
	from := gs.Status.State
	// A game that calls Shutdown and exits may be found dead before its call is stored. The call came first.
	overtaken := c.allowedAtCall && c.To == agonesv1.GameServerStateShutdown && from == agonesv1.GameServerStateUnhealthy && gs.DeletionTimestamp == nil
	if !c.Pod.Local && !overtaken && !gs.CanBecome(c.To, agonesv1.BySDK) {
		return Outcome{}
	}
	if c.Ending != nil && (from != agonesv1.GameServerStateReserved || !c.Ending.Equal(gs.Status.ReservedUntil)) {
		return Outcome{}
	}
	gs.Status.State, gs.Status.ReservedUntil = c.To, nil
	outcome := Outcome{Reason: string(c.To), Message: stateChanged}

	switch c.To {
	case agonesv1.GameServerStateReady:
		c.ready(gs, from)
		if !from.InMatch() {
			// Every server passes here once, so an Event would add a write to each one's start.
			return Outcome{}
		}
		outcome.Reason = string(gs.Status.State)
	case agonesv1.GameServerStateAllocated:
		metav1.SetMetaDataAnnotation(&gs.ObjectMeta, agonesv1.LastAllocatedAnnotation, c.AllocationStamp())
	case agonesv1.GameServerStateReserved:
		if c.For > 0 {
			gs.Status.ReservedUntil = &metav1.Time{Time: c.At.Add(c.For).Truncate(time.Second)}
			outcome.Message += fmt.Sprintf(", for %s", c.For)
		}
	case agonesv1.GameServerStateUnhealthy:
		outcome.Warning, outcome.Message = true, "Health check failure"
	default:
	}
	return outcome
}

func (c *State) ready(gs *agonesv1.GameServer, from agonesv1.GameServerState) {
	if c.Pod.Local || from == agonesv1.GameServerStateReady {
		return
	}
	if !c.Pod.DirectReady || gs.Status.Address == "" {
		gs.Status.State = agonesv1.GameServerStateRequestReady
		return
	}
	for _, ip := range c.Pod.IPs {
		if address := (corev1.NodeAddress{Type: agonesv1.NodePodIP, Address: ip}); !slices.Contains(gs.Status.Addresses, address) {
			gs.Status.Addresses = append(gs.Status.Addresses, address)
		}
	}
}
