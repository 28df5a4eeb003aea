package sdk

import (
	"context"

	"github.com/regatta-gs/regatta/pkg/sdk/alphapb"
)

// PlayerConnect records a player, and reports whether the player is new. It
// fails on a full server. Like every player call, it needs the PlayerTracking gate.
func (c *Client) PlayerConnect(ctx context.Context, id string) (bool, error) {
	reply, err := c.alpha.PlayerConnect(ctx, &alphapb.PlayerID{PlayerID: id})
	return reply.GetBool(), err
}

// PlayerDisconnect removes a player, and reports whether the player was connected.
func (c *Client) PlayerDisconnect(ctx context.Context, id string) (bool, error) {
	reply, err := c.alpha.PlayerDisconnect(ctx, &alphapb.PlayerID{PlayerID: id})
	return reply.GetBool(), err
}

// IsPlayerConnected reports whether the player is connected.
func (c *Client) IsPlayerConnected(ctx context.Context, id string) (bool, error) {
	reply, err := c.alpha.IsPlayerConnected(ctx, &alphapb.PlayerID{PlayerID: id})
	return reply.GetBool(), err
}

// ConnectedPlayers returns the connected players in the order they came.
func (c *Client) ConnectedPlayers(ctx context.Context) ([]string, error) {
	reply, err := c.alpha.GetConnectedPlayers(ctx, &alphapb.Empty{})
	return reply.GetList(), err
}

// PlayerCount returns the number of connected players.
func (c *Client) PlayerCount(ctx context.Context) (int64, error) {
	reply, err := c.alpha.GetPlayerCount(ctx, &alphapb.Empty{})
	return reply.GetCount(), err
}

// PlayerCapacity returns how many players may connect.
func (c *Client) PlayerCapacity(ctx context.Context) (int64, error) {
	reply, err := c.alpha.GetPlayerCapacity(ctx, &alphapb.Empty{})
	return reply.GetCount(), err
}

// SetPlayerCapacity sets how many players may connect. It disconnects nobody.
func (c *Client) SetPlayerCapacity(ctx context.Context, capacity int64) error {
	_, err := c.alpha.SetPlayerCapacity(ctx, &alphapb.Count{Count: capacity})
	return err
}
