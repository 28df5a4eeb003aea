package sdk

import (
	"context"

	"google.golang.org/protobuf/types/known/fieldmaskpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/regatta-gs/regatta/pkg/sdk/betapb"
)

// Counter returns a counter that the GameServer declares, with every accepted change.
func (c *Client) Counter(ctx context.Context, name string) (*betapb.Counter, error) {
	return c.beta.GetCounter(ctx, &betapb.GetCounterRequest{Name: name})
}

// AddToCounter adds amount, which may be negative. It fails, and changes
// nothing, if the count would fall below zero or rise above the capacity.
func (c *Client) AddToCounter(ctx context.Context, name string, amount int64) (*betapb.Counter, error) {
	if amount == 0 { // On the wire, that is a request with nothing set.
		return c.Counter(ctx, name)
	}
	return c.updateCounter(ctx, &betapb.CounterUpdateRequest{Name: name, CountDiff: amount})
}

// SetCounterCount sets the count, which must be within the capacity.
func (c *Client) SetCounterCount(ctx context.Context, name string, count int64) (*betapb.Counter, error) {
	return c.updateCounter(ctx, &betapb.CounterUpdateRequest{Name: name, Count: wrapperspb.Int64(count)})
}

// SetCounterCapacity sets the capacity, and lowers the count to it if need be.
func (c *Client) SetCounterCapacity(ctx context.Context, name string, capacity int64) (*betapb.Counter, error) {
	return c.updateCounter(ctx, &betapb.CounterUpdateRequest{Name: name, Capacity: wrapperspb.Int64(capacity)})
}

func (c *Client) updateCounter(ctx context.Context, update *betapb.CounterUpdateRequest) (*betapb.Counter, error) {
	return c.beta.UpdateCounter(ctx, &betapb.UpdateCounterRequest{CounterUpdateRequest: update})
}

// List returns a list that the GameServer declares, with every accepted change.
func (c *Client) List(ctx context.Context, name string) (*betapb.List, error) {
	return c.beta.GetList(ctx, &betapb.GetListRequest{Name: name})
}

// AddListValue appends value. It fails if the list is full or already holds it.
func (c *Client) AddListValue(ctx context.Context, name, value string) (*betapb.List, error) {
	return c.beta.AddListValue(ctx, &betapb.AddListValueRequest{Name: name, Value: value})
}

// RemoveListValue removes value. It fails if the list does not hold it.
func (c *Client) RemoveListValue(ctx context.Context, name, value string) (*betapb.List, error) {
	return c.beta.RemoveListValue(ctx, &betapb.RemoveListValueRequest{Name: name, Value: value})
}

// SetListValues makes values the list's members. Those it already holds keep their order.
func (c *Client) SetListValues(ctx context.Context, name string, values []string) (*betapb.List, error) {
	return c.updateList(ctx, &betapb.List{Name: name, Values: values}, "values")
}

// SetListCapacity sets the capacity, at most 1000, and cuts the list's end off if need be.
func (c *Client) SetListCapacity(ctx context.Context, name string, capacity int64) (*betapb.List, error) {
	return c.updateList(ctx, &betapb.List{Name: name, Capacity: capacity}, "capacity")
}

func (c *Client) updateList(ctx context.Context, list *betapb.List, field string) (*betapb.List, error) {
	return c.beta.UpdateList(ctx, &betapb.UpdateListRequest{List: list, UpdateMask: &fieldmaskpb.FieldMask{Paths: []string{field}}})
}
