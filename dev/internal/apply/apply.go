// Package apply stores objects of any kind in a cluster.
package apply

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/jsonmergepatch"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
)

const fieldManager = "regatta-dev"

// Client finds each object's resource by discovery.
type Client struct {
	dynamic dynamic.Interface
	mapper  meta.ResettableRESTMapper
}

// NewClient makes no request yet.
func NewClient(config *rest.Config) (*Client, error) {
	objects, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	kinds, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	return &Client{dynamic: objects, mapper: restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(kinds))}, nil
}

// Resource is where an object belongs. One that needs a namespace and names none goes in default.
func (c *Client) Resource(object *unstructured.Unstructured) (dynamic.ResourceInterface, error) {
	kind := object.GroupVersionKind()
	mapping, err := c.mapper.RESTMapping(kind.GroupKind(), kind.Version)
	if meta.IsNoMatchError(err) {
		c.mapper.Reset()
		mapping, err = c.mapper.RESTMapping(kind.GroupKind(), kind.Version)
	}
	if err != nil {
		return nil, err
	}
	resource := c.dynamic.Resource(mapping.Resource)
	switch {
	case mapping.Scope.Name() != meta.RESTScopeNameNamespace:
		return resource, nil
	case object.GetNamespace() == "":
		return resource.Namespace(metav1.NamespaceDefault), nil
	}
	return resource.Namespace(object.GetNamespace()), nil
}

// Get returns the stored form of an object.
func (c *Client) Get(ctx context.Context, object *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	resource, err := c.Resource(object)
	if err != nil {
		return nil, err
	}
	return resource.Get(ctx, object.GetName(), metav1.GetOptions{})
}

// Force applies an object on the server, as Helm does. Fields that others added stay.
func (c *Client) Force(ctx context.Context, object *unstructured.Unstructured) error {
	resource, err := c.Resource(object)
	if err == nil {
		_, err = resource.Apply(ctx, object.GetName(), object, metav1.ApplyOptions{FieldManager: fieldManager, Force: true})
	}
	return describe(object, err)
}

// Delete removes an object if it exists.
func (c *Client) Delete(ctx context.Context, object *unstructured.Unstructured) error {
	resource, err := c.Resource(object)
	if err == nil {
		err = resource.Delete(ctx, object.GetName(), metav1.DeleteOptions{})
	}
	if apierrors.IsNotFound(err) {
		return nil
	}
	return describe(object, err)
}

// Outcome says what Update did, in kubectl's words.
type Outcome string

// The outcomes of Update.
const (
	Created    Outcome = "created"
	Configured Outcome = "configured"
	Unchanged  Outcome = "unchanged"
)

// Update acts like `kubectl apply`, except that an object whose manifest has
// not changed is left alone: a restart undoes no scaling and no port assignment.
func (c *Client) Update(ctx context.Context, object *unstructured.Unstructured) (Outcome, error) {
	resource, err := c.Resource(object)
	if err != nil {
		return "", err
	}
	if object.GetName() == "" {
		_, err := resource.Create(ctx, object, metav1.CreateOptions{FieldManager: fieldManager, FieldValidation: metav1.FieldValidationStrict})
		return Created, err
	}
	manifest, err := object.MarshalJSON()
	if err != nil {
		return "", err
	}
	wanted := object.DeepCopy()
	if err := unstructured.SetNestedField(wanted.Object, string(manifest), "metadata", "annotations", corev1.LastAppliedConfigAnnotation); err != nil {
		// As with kubectl, `annotations:` followed by nothing means none.
		wanted.SetAnnotations(map[string]string{corev1.LastAppliedConfigAnnotation: string(manifest)})
	}

	stored, err := resource.Get(ctx, object.GetName(), metav1.GetOptions{})
	// Allocations can only be created.
	if apierrors.IsNotFound(err) || apierrors.IsMethodNotSupported(err) {
		_, err := resource.Create(ctx, wanted, metav1.CreateOptions{FieldManager: fieldManager, FieldValidation: metav1.FieldValidationStrict})
		return Created, err
	}
	if err != nil {
		return "", err
	}
	previous := stored.GetAnnotations()[corev1.LastAppliedConfigAnnotation]
	if previous == string(manifest) {
		return Unchanged, nil
	}
	patch, err := threeWayPatch(previous, wanted, stored)
	if err != nil {
		return "", err
	}
	_, err = resource.Patch(ctx, object.GetName(), types.MergePatchType, patch,
		metav1.PatchOptions{FieldManager: fieldManager, FieldValidation: metav1.FieldValidationStrict})
	return Configured, err
}

func threeWayPatch(previous string, wanted, stored *unstructured.Unstructured) ([]byte, error) {
	wantedJSON, err := wanted.MarshalJSON()
	if err != nil {
		return nil, err
	}
	storedJSON, err := stored.MarshalJSON()
	if err != nil {
		return nil, err
	}
	return jsonmergepatch.CreateThreeWayJSONMergePatch([]byte(previous), wantedJSON, storedJSON)
}

func describe(object *unstructured.Unstructured, err error) error {
	if err != nil {
		return fmt.Errorf("%s %s: %w", object.GetKind(), object.GetName(), err)
	}
	return nil
}
