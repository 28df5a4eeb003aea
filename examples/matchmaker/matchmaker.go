package main

import (
	"context"
	"encoding/json"
	"log"
	"net"
	"net/http"
	"strconv"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/regatta-gs/regatta/pkg/allocation/allocationpb"
)

type matchmaker struct {
	allocator        allocationpb.AllocationServiceClient
	namespace, fleet string
	wait             time.Duration
}

// party is players who want to be in one match.
type party struct {
	// Ticket is chosen by the party. Sending it again returns the same match.
	Ticket  string   `json:"ticket"`
	Players []string `json:"players"`
}

type match struct {
	Server  string   `json:"server"`
	Connect string   `json:"connect"`
	Players []string `json:"players"`
}

// request prefers the fullest running match that seats the whole party, and else starts one.
func (m *matchmaker) request(p party) *allocationpb.AllocationRequest {
	fleet := map[string]string{"agones.dev/fleet": m.fleet}
	return &allocationpb.AllocationRequest{
		Namespace: m.namespace,
		GameServerSelectors: []*allocationpb.GameServerSelector{
			{MatchLabels: fleet, GameServerState: allocationpb.GameServerSelector_ALLOCATED},
			{MatchLabels: fleet, GameServerState: allocationpb.GameServerSelector_READY},
		},
		Priorities: []*allocationpb.Priority{{Type: allocationpb.Priority_List, Key: "players", Order: allocationpb.Priority_Ascending}},
		Lists:      map[string]*allocationpb.ListAction{"players": {AddValues: p.Players}},
		Metadata: &allocationpb.MetaPatch{Annotations: map[string]string{
			"regatta.dev/request-id": p.Ticket,
			"regatta.dev/strict":     "true",
			"regatta.dev/wait":       m.wait.String(),
		}},
	}
}

func (m *matchmaker) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var p party
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 16<<10)).Decode(&p); err != nil || p.Ticket == "" || len(p.Players) == 0 {
		http.Error(w, `send {"ticket": "...", "players": ["...", ...]}`, http.StatusBadRequest)
		return
	}
	// If the party hangs up, so does this call, and it is given no seats.
	ctx, cancel := context.WithTimeout(r.Context(), m.wait+30*time.Second)
	defer cancel()
	server, err := m.allocator.Allocate(ctx, m.request(p))

	switch code := status.Code(err); {
	case code == codes.ResourceExhausted:
		http.Error(w, "no match has room for this party", http.StatusTooManyRequests)
	case code == codes.InvalidArgument:
		http.Error(w, status.Convert(err).Message(), http.StatusBadRequest)
	case err != nil:
		log.Printf("ticket %q: %v", p.Ticket, err)
		http.Error(w, "try again with the same ticket", http.StatusServiceUnavailable)
	default:
		found := match{Server: server.GetGameServerName(), Connect: server.GetAddress(), Players: server.GetLists()["players"].GetValues()}
		if ports := server.GetPorts(); len(ports) > 0 {
			found.Connect = net.JoinHostPort(found.Connect, strconv.Itoa(int(ports[0].GetPort())))
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(found) // A party that misses the answer sends its ticket again.
	}
}
