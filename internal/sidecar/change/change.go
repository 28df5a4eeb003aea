// Package change holds the rules for everything a game can do to its
// GameServer. It does no I/O, and serves cluster and local mode alike.
//
// A change is judged twice. Accept decides whether the call succeeds, against
// the server as the game sees it. Apply runs later, perhaps several times, on
// whatever is stored by then. It cannot fail: what no longer fits is clamped.
package change

import (
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	agonesv1 "github.com/regatta-gs/regatta/pkg/apis/agones/v1"
)

const (
	// MaxListCapacity is the default bound in the GameServer's schema.
	MaxListCapacity = 1000
	// MaxDataBytes bounds labels, list values and player IDs together, so that
	// the GameServer stays well within what the API server will store.
	MaxDataBytes = 512 << 10
	// itemOverhead stands for the punctuation around each stored string.
	itemOverhead = 8
)

// Change is one mutating SDK call.
type Change interface {
	// Accept returns the gRPC error with which to refuse the call, or nil.
	// It does not modify gs, but may note what it needs of it for Apply.
	Accept(gs *agonesv1.GameServer) error
	// Apply makes the change to gs.
	Apply(gs *agonesv1.GameServer) Outcome
	// Size is roughly how many bytes of the caller's data the change holds.
	Size() int
}

// Outcome is the Event that an applied change calls for, if Reason is set.
type Outcome struct {
	Warning bool
	Reason  string
	// Subject names the counter or list. Outcomes of one write that share it may be merged.
	Subject string
	Message string
}

// agonesError is a refusal that has code Unknown where a better one exists,
// because Agones' end-to-end tests compare both its code and its text.
func agonesError(format string, args ...any) error {
	return status.Errorf(codes.Unknown, format, args...)
}

func checkRoom(gs *agonesv1.GameServer, growth int) error {
	if growth <= 0 {
		return nil
	}
	total := growth
	for key, value := range gs.Labels {
		total += len(key) + len(value) + itemOverhead
	}
	for _, list := range gs.Status.Lists {
		total += sizeOf(list.Values...)
	}
	if gs.Status.Players != nil {
		total += sizeOf(gs.Status.Players.IDs...)
	}
	if total > MaxDataBytes {
		return status.Errorf(codes.ResourceExhausted, "labels, list values and player IDs would take %d bytes; the limit is %d", total, MaxDataBytes)
	}
	return nil
}

func sizeOf(values ...string) int {
	size := 0
	for _, value := range values {
		size += len(value) + itemOverhead
	}
	return size
}
