package store

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/regatta-gs/regatta/internal/sidecar/change"
	agonesv1 "github.com/regatta-gs/regatta/pkg/apis/agones/v1"
)

// EndReservations makes the server Ready, and calls onEnd, whenever its stored
// reservation runs out, until ctx ends. The stored time is the only timer, so
// a later state cancels it and a restarted sidecar takes it up again.
func (s *Store) EndReservations(ctx context.Context, pod change.Pod, onEnd func()) {
	var ended *metav1.Time
	for {
		changed := s.Changed()
		until, exact := s.reservation()
		var due <-chan time.Time
		if until == nil {
			ended = nil
		} else if !until.Equal(ended) {
			due = time.After(time.Until(exact))
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case now := <-due:
			if _, err := s.SubmitState(&change.State{To: agonesv1.GameServerStateReady, Pod: pod, At: now, Ending: until}); err != nil {
				select { // The queue is full, and shrinks only when something is stored.
				case <-ctx.Done():
				case <-changed:
				}
				continue
			}
			ended = until
			onEnd()
		}
	}
}

// reservation returns the stored end of the reservation, and the same time with
// the fraction of a second that storing it lost, if that is known.
func (s *Store) reservation() (stored *metav1.Time, exact time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	stored = s.stored.Status.ReservedUntil
	if stored == nil || s.stored.Status.State != agonesv1.GameServerStateReserved {
		return nil, time.Time{}
	}
	if s.lastTimed != nil {
		if exact = s.lastTimed.At.Add(s.lastTimed.For); exact.Truncate(time.Second).Equal(stored.Time) {
			return stored, exact
		}
	}
	return stored, stored.Time
}
