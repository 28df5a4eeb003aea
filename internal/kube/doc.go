// Package kube holds what every informer-driven component needs: typed event
// handlers, a view of a cache that includes our own writes, and facts about nodes.
package kube
