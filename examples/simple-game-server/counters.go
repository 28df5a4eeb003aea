package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// The texts in this file are compared byte for byte by Agones' end-to-end tests.

func (g *game) readCounter(ctx context.Context, command, name string) (string, error) {
	counter, err := g.sdk.Counter(ctx, name)
	switch {
	case err != nil:
		logFailure(ctx, "read a counter", err)
		return "", errors.New("-1")
	case command == "GET_COUNTER_COUNT":
		return line("COUNTER: ", counter.GetCount()), nil
	default:
		return line("CAPACITY: ", counter.GetCapacity()), nil
	}
}

func (g *game) readList(ctx context.Context, command string, args []string) (string, error) {
	list, err := g.sdk.List(ctx, args[0])
	var reply, failure string
	switch command {
	case "GET_LIST_CAPACITY":
		reply, failure = line("CAPACITY: ", list.GetCapacity()), "-1"
	case "GET_LIST_LENGTH":
		reply, failure = line("LENGTH: ", len(list.GetValues())), "-1"
	case "GET_LIST_VALUES":
		reply, failure = line("VALUES: ", cmp.Or(strings.Join(list.GetValues(), ","), "<none>")), "INVALID LIST NAME"
	case "LIST_CONTAINS":
		reply, failure = line("FOUND: ", slices.Contains(list.GetValues(), args[1])), "false"
	}
	if err != nil {
		logFailure(ctx, "read a list", err)
		return "", errors.New(failure)
	}
	return reply, nil
}

func (g *game) changeAmount(ctx context.Context, command, name, number string) error {
	amount, err := strconv.ParseInt(number, 10, 64)
	if err != nil {
		return err
	}
	switch command {
	case "SET_COUNTER_COUNT":
		_, err = g.sdk.SetCounterCount(ctx, name, amount)
		return explain(err, "could not set Counter %s count to amount %d", name, amount)
	case "SET_COUNTER_CAPACITY":
		_, err = g.sdk.SetCounterCapacity(ctx, name, amount)
		return explain(err, "could not set Counter %s capacity to amount %d", name, amount)
	case "SET_LIST_CAPACITY":
		_, err = g.sdk.SetListCapacity(ctx, name, amount)
		return explain(err, "could not set List %s capacity to amount %d", name, amount)
	}
	if amount < 0 {
		return fmt.Errorf("amount must be a positive int64, found %d", amount)
	}
	if command == "INCREMENT_COUNTER" {
		_, err = g.sdk.AddToCounter(ctx, name, amount)
		return explain(err, "could not increment Counter %s by amount %d", name, amount)
	}
	_, err = g.sdk.AddToCounter(ctx, name, -amount)
	return explain(err, "could not decrement Counter %s by amount %d", name, amount)
}

func explain(err error, format string, args ...any) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", fmt.Sprintf(format, args...), err)
}
