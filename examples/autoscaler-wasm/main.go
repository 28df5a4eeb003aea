//go:build wasip1

// Command autoscaler-wasm is an Extism plug-in that sizes a Fleet. Build it with
//
//	GOOS=wasip1 GOARCH=wasm go build -buildmode=c-shared -o plugin.wasm ./examples/autoscaler-wasm
//
// It keeps "spare" servers (default 2) beyond the Allocated ones. To ride out
// short lulls, it sizes for the busiest of the last "window" evaluations (default 3).
package main

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
)

// These are the parts of a FleetAutoscaleReview that the plug-in uses.
type review struct {
	Request struct {
		UID    string `json:"uid"`
		Status struct {
			AllocatedReplicas int `json:"allocatedReplicas"`
		} `json:"status"`
	} `json:"request,omitzero"`
	Response struct {
		UID      string `json:"uid"`
		Scale    bool   `json:"scale"`
		Replicas int    `json:"replicas"`
	} `json:"response"`
}

// recent lasts from call to call, since one instance serves them all.
var recent []int

//go:wasmexport scale
func scale() int32 {
	reply, err := decide(input())
	if err != nil {
		errorSet(store([]byte(err.Error())))
		return 1
	}
	outputSet(store(reply), uint64(len(reply)))
	return 0
}

func decide(request []byte) ([]byte, error) {
	var in, out review
	if err := json.Unmarshal(request, &in); err != nil {
		return nil, err
	}
	spare, err := setting("spare", 2)
	if err != nil {
		return nil, err
	}
	window, err := setting("window", 3)
	if err != nil {
		return nil, err
	}
	recent = append(recent, in.Request.Status.AllocatedReplicas)
	recent = recent[max(0, len(recent)-window):]
	out.Response.UID, out.Response.Scale, out.Response.Replicas = in.Request.UID, true, slices.Max(recent)+spare
	return json.Marshal(out)
}

func setting(key string, otherwise int) (int, error) {
	text, ok := config(key)
	if !ok {
		return otherwise, nil
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 {
		return 0, fmt.Errorf("config %s must be a positive number, not %q", key, text)
	}
	return n, nil
}

// A reactor's main is never called.
func main() {}
