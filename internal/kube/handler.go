package kube

import (
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
)

// OnChange adapts one typed function to an informer. Before is nil for an
// object that is new, and after is nil for one that is gone. An object replaced
// by another of the same name, as after a broken watch, counts as both in turn.
func OnChange[T metav1.Object](changed func(before, after T)) cache.ResourceEventHandler {
	var none T
	return cache.ResourceEventHandlerFuncs{
		AddFunc: func(obj any) { changed(none, obj.(T)) },
		UpdateFunc: func(oldObj, newObj any) {
			before, after := oldObj.(T), newObj.(T)
			if before.GetUID() != after.GetUID() {
				changed(before, none)
				before = none
			}
			changed(before, after)
		},
		DeleteFunc: func(obj any) {
			if tombstone, ok := obj.(cache.DeletedFinalStateUnknown); ok {
				obj = tombstone.Obj
			}
			if before, ok := obj.(T); ok {
				changed(before, none)
			}
		},
	}
}

// Synced is an informer or a handler's registration.
type Synced interface {
	HasSyncedChecker() cache.DoneChecker
}

// WaitForSync blocks until each informer has its first listing and each handler has seen it.
func WaitForSync(ctx context.Context, all ...Synced) error {
	for _, one := range all {
		select {
		case <-one.HasSyncedChecker().Done():
		case <-ctx.Done():
			return errors.Join(errors.New("stopped before the caches were filled"), ctx.Err())
		}
	}
	return nil
}
