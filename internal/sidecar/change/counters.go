package change

import (
	"fmt"
	"math"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	agonesv1 "github.com/regatta-gs/regatta/pkg/apis/agones/v1"
)

// FindCounter returns the named counter, or the error for a call that names it.
func FindCounter(gs *agonesv1.GameServer, name string) (agonesv1.CounterStatus, error) {
	counter, ok := gs.Status.Counters[name]
	if !ok {
		return counter, agonesError("counter not found: %.256s", name)
	}
	return counter, nil
}

// Counter sets a counter's capacity, then its count, then adds Diff.
type Counter struct {
	Name            string
	Capacity, Count *int64
	Diff            int64

	// seen is the count that the game knew of.
	seen int64
}

// Accept implements Change.
func (c *Counter) Accept(gs *agonesv1.GameServer) error {
	counter, err := FindCounter(gs, c.Name)
	if err != nil {
		return err
	}
	if c.Capacity == nil && c.Count == nil && c.Diff == 0 {
		return status.Errorf(codes.InvalidArgument, "invalid argument. Malformed CounterUpdateRequest: name:%q sets none of count, capacity and countDiff", c.Name)
	}
	if c.Capacity != nil && *c.Capacity < 0 {
		return agonesError("out of range. Capacity must be greater than or equal to 0. Found Capacity: %d", *c.Capacity)
	}
	c.seen, counter = counter.Count, c.set(counter)
	if c.Count != nil && !fits(counter) {
		return countOutOfRange(counter)
	}
	if counter.Count > 0 && c.Diff > math.MaxInt64-counter.Count {
		return countOutOfRange(agonesv1.CounterStatus{Count: math.MaxInt64, Capacity: counter.Capacity})
	}
	if counter.Count += c.Diff; !fits(counter) {
		return countOutOfRange(counter)
	}
	return nil
}

// Apply implements Change.
func (c *Counter) Apply(gs *agonesv1.GameServer) Outcome {
	outcome := Outcome{Reason: "UpdateCounter", Subject: c.Name}
	counter, ok := gs.Status.Counters[c.Name]
	if !ok {
		outcome.Warning, outcome.Message = true, fmt.Sprintf("Counter %s was removed before the game's change could be stored", c.Name)
		return outcome
	}
	cutUnseen := c.Capacity != nil && c.Count == nil && counter.Count > max(c.seen, *c.Capacity)
	counter = c.set(counter)
	diff := min(max(c.Diff, -counter.Count), counter.Capacity-counter.Count)
	counter.Count += diff
	gs.Status.Counters[c.Name] = counter

	outcome.Message = fmt.Sprintf("Counter %s updated to Count:%d Capacity:%d", c.Name, counter.Count, counter.Capacity)
	if diff != c.Diff || cutUnseen {
		outcome.Warning = true
		outcome.Message += ": the game's change was clamped, because the counter had changed since the call"
	}
	return outcome
}

// Size implements Change.
func (c *Counter) Size() int { return len(c.Name) }

func (c *Counter) set(counter agonesv1.CounterStatus) agonesv1.CounterStatus {
	if c.Capacity != nil {
		counter.Capacity, counter.Count = *c.Capacity, min(counter.Count, *c.Capacity)
	}
	if c.Count != nil {
		counter.Count = *c.Count
	}
	return counter
}

func fits(counter agonesv1.CounterStatus) bool {
	return counter.Count >= 0 && counter.Count <= counter.Capacity
}

func countOutOfRange(counter agonesv1.CounterStatus) error {
	return agonesError("out of range. Count must be within range [0,Capacity]. Found Count: %d, Capacity: %d", counter.Count, counter.Capacity)
}
