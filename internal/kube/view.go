package kube

import (
	"maps"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/client-go/tools/cache"
)

// Newer reports whether resourceVersion a is later than b, for one kind of
// object. Every version is later than the empty one.
func Newer(a, b string) bool {
	if b == "" {
		return a != ""
	}
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err == nil && order > 0
}

// View reads an informer's cache together with this process' own writes that
// the cache has yet to show. A write is remembered until the cache has passed
// its resourceVersion, so none is forgotten early and none outlives its object.
//
// Objects from a View are shared, like those from a lister: copy before changing.
type View[T metav1.Object] struct {
	indexer cache.Indexer

	mu      sync.Mutex
	written map[cache.ObjectName]T
	// order lists the writes roughly by resourceVersion, for cheap forgetting.
	order []cache.ObjectName
}

// NewView returns a view of an informer's indexer.
func NewView[T metav1.Object](indexer cache.Indexer) *View[T] {
	return &View[T]{indexer: indexer, written: map[cache.ObjectName]T{}}
}

// Wrote records the object that the API server returned for a create, update or patch.
func (v *View[T]) Wrote(obj T) {
	key := cache.MetaObjectToName(obj)
	v.mu.Lock()
	defer v.mu.Unlock()
	v.forgetShown()
	known, ok := v.written[key]
	if !ok {
		v.order = append(v.order, key)
	}
	if !ok || Newer(obj.GetResourceVersion(), known.GetResourceVersion()) {
		v.written[key] = obj
	}
}

func (v *View[T]) forgetShown() {
	for len(v.order) > 0 && !v.ahead(v.written[v.order[0]]) {
		delete(v.written, v.order[0])
		v.order = v.order[1:]
	}
}

func (v *View[T]) ahead(obj T) bool {
	return Newer(obj.GetResourceVersion(), v.indexer.LastStoreSyncResourceVersion())
}

// Get returns the latest known version of an object.
func (v *View[T]) Get(key cache.ObjectName) (obj T, found bool) {
	v.mu.Lock()
	own, ok := v.written[key]
	v.mu.Unlock()
	// The cache is read last, so that it is at least as far on as ahead saw it.
	if ok && v.ahead(own) {
		return own, true
	}
	item, found, _ := v.indexer.GetByKey(key.String()) // An in-memory store does not fail.
	if !found {
		return obj, false
	}
	return item.(T), true
}

// ByIndex returns the latest known version of each object that has value in the named index.
func (v *View[T]) ByIndex(index, value string) ([]T, error) {
	unseen := v.unseen()
	items, err := v.indexer.ByIndex(index, value)
	if err != nil {
		return nil, err
	}
	objs := make([]T, 0, len(items))
	for _, item := range items {
		obj := item.(T)
		key := cache.MetaObjectToName(obj)
		if own, ok := unseen[key]; ok && Newer(own.GetResourceVersion(), obj.GetResourceVersion()) {
			continue
		}
		delete(unseen, key)
		objs = append(objs, obj)
	}
	valuesOf := v.indexer.GetIndexers()[index]
	for _, own := range unseen {
		values, err := valuesOf(own)
		if err != nil {
			return nil, err
		}
		if slices.Contains(values, value) {
			objs = append(objs, own)
		}
	}
	return objs, nil
}

func (v *View[T]) unseen() map[cache.ObjectName]T {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.forgetShown()
	unseen := maps.Clone(v.written)
	maps.DeleteFunc(unseen, func(_ cache.ObjectName, obj T) bool { return !v.ahead(obj) })
	return unseen
}
