package store

import (
	"context"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	agonesv1 "github.com/regatta-gs/regatta/pkg/apis/agones/v1"
)

// MaxWatchers bounds the open watches over all protocols.
const MaxWatchers = 256

// A watcher this far behind skips its oldest updates. Ending its watch instead
// would leave most SDKs, which do not reconnect, deaf for good.
const (
	maxBacklog      = 1024
	maxBacklogBytes = 4 << 20
)

type update struct {
	gs   *agonesv1.GameServer
	size int
}

// Watcher yields the stored GameServer and then each update, at its reader's own pace.
type Watcher struct {
	store *Store
	ready chan struct{}

	// Guarded by store.mu.
	backlog []update
	bytes   int
}

// Watch opens a Watcher, which the caller must close.
func (s *Store) Watch() (*Watcher, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.watchers) >= MaxWatchers {
		return nil, status.Errorf(codes.ResourceExhausted, "%d watches are open already, which is the limit", MaxWatchers)
	}
	w := &Watcher{store: s, ready: make(chan struct{}, 1)}
	w.push(update{gs: s.stored})
	s.watchers[w] = struct{}{}
	return w, nil
}

// Next waits for the next update.
func (w *Watcher) Next(ctx context.Context) (*agonesv1.GameServer, error) {
	for {
		w.store.mu.Lock()
		gs := w.pop()
		w.store.mu.Unlock()
		if gs != nil {
			return gs, nil
		}
		select {
		case <-ctx.Done():
			return nil, status.FromContextError(ctx.Err()).Err()
		case <-w.ready:
		}
	}
}

// Close frees the Watcher's place.
func (w *Watcher) Close() {
	w.store.mu.Lock()
	defer w.store.mu.Unlock()
	delete(w.store.watchers, w)
}

func (w *Watcher) push(u update) {
	for len(w.backlog) >= maxBacklog || w.bytes > maxBacklogBytes {
		w.pop()
	}
	w.backlog, w.bytes = append(w.backlog, u), w.bytes+u.size
	select {
	case w.ready <- struct{}{}:
	default:
	}
}

func (w *Watcher) pop() *agonesv1.GameServer {
	if len(w.backlog) == 0 {
		return nil
	}
	first := w.backlog[0]
	w.backlog, w.bytes = slices.Delete(w.backlog, 0, 1), w.bytes-first.size
	return first.gs
}

func listBytes(gs *agonesv1.GameServer) (size int) {
	for _, list := range gs.Status.Lists {
		for _, value := range list.Values {
			size += len(value)
		}
	}
	return size
}
