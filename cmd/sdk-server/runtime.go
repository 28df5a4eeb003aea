package main

import (
	"os"
	"runtime"
	"runtime/debug"
)

// shrinkRuntime trades CPU that the sidecar hardly uses for memory that every Pod
// pays for. By default Go lets 4 MB of garbage gather, and keeps caches for each of the node's cores.
func shrinkRuntime() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(40)
	}
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(1)
	}
}
