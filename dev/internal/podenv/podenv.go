// Package podenv works out a container's environment as a kubelet does.
package podenv

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/kubernetes/pkg/api/v1/resource"
	"k8s.io/kubernetes/pkg/fieldpath"
	"k8s.io/kubernetes/third_party/forked/golang/expansion"
	"k8s.io/utils/ptr"

	"github.com/regatta-gs/regatta/dev/internal/ports"
)

// Env maps variables to their values.
type Env map[string]string

// List is the form that a process takes.
func (e Env) List() []string {
	var list []string
	for _, name := range slices.Sorted(maps.Keys(e)) {
		list = append(list, name+"="+e[name])
	}
	return list
}

// Expand replaces $(NAME) in each word.
func (e Env) Expand(words []string) []string {
	var expanded []string
	for _, word := range words {
		expanded = append(expanded, e.expand(word))
	}
	return expanded
}

func (e Env) expand(word string) string { return expansion.Expand(word, expansion.MappingFuncFor(e)) }

// Resolve returns the variables that a container declares. The Pod's and the node's addresses are loopback.
func Resolve(ctx context.Context, client kubernetes.Interface, pod *corev1.Pod, container *corev1.Container) (Env, error) {
	r := resolver{client: client, pod: pod, container: container}
	env := Env{}
	for _, from := range container.EnvFrom {
		values, err := r.all(ctx, from)
		if err != nil {
			return nil, fmt.Errorf("envFrom: %w", err)
		}
		for key, value := range values {
			env[from.Prefix+key] = value
		}
	}
	for _, variable := range container.Env {
		if variable.ValueFrom == nil {
			env[variable.Name] = env.expand(variable.Value)
			continue
		}
		value, found, err := r.one(ctx, variable.ValueFrom)
		if err != nil {
			return nil, fmt.Errorf("env %s: %w", variable.Name, err)
		}
		if found {
			env[variable.Name] = value
		}
	}
	return env, nil
}

type resolver struct {
	client    kubernetes.Interface
	pod       *corev1.Pod
	container *corev1.Container
}

func (r resolver) all(ctx context.Context, from corev1.EnvFromSource) (map[string]string, error) {
	if ref := from.ConfigMapRef; ref != nil {
		return r.configMap(ctx, ref.Name, ref.Optional)
	}
	return r.secret(ctx, from.SecretRef.Name, from.SecretRef.Optional)
}

func (r resolver) one(ctx context.Context, from *corev1.EnvVarSource) (value string, found bool, err error) {
	switch {
	case from.FieldRef != nil:
		value, err = r.field(from.FieldRef.FieldPath)
		return value, true, err
	case from.ResourceFieldRef != nil:
		value, err = resource.ExtractContainerResourceValue(from.ResourceFieldRef, r.container)
		return value, true, err
	case from.ConfigMapKeyRef != nil:
		ref := from.ConfigMapKeyRef
		values, err := r.configMap(ctx, ref.Name, ref.Optional)
		if err != nil {
			return "", false, err
		}
		return pick(values, ref.Key, "ConfigMap "+ref.Name, ref.Optional)
	case from.SecretKeyRef != nil:
		ref := from.SecretKeyRef
		values, err := r.secret(ctx, ref.Name, ref.Optional)
		if err != nil {
			return "", false, err
		}
		return pick(values, ref.Key, "Secret "+ref.Name, ref.Optional)
	}
	return "", false, fmt.Errorf("a local process has no volumes to read %s from", from)
}

func pick(values map[string]string, key, source string, optional *bool) (string, bool, error) {
	value, found := values[key]
	if !found && !ptr.Deref(optional, false) {
		return "", false, fmt.Errorf("%s has no key %q", source, key)
	}
	return value, found, nil
}

func (r resolver) field(path string) (string, error) {
	switch path {
	case "spec.nodeName":
		return r.pod.Spec.NodeName, nil
	case "spec.serviceAccountName":
		return r.pod.Spec.ServiceAccountName, nil
	case "status.podIP", "status.podIPs", "status.hostIP", "status.hostIPs":
		return ports.Host, nil
	}
	return fieldpath.ExtractFieldPathAsString(r.pod, path)
}

func (r resolver) configMap(ctx context.Context, name string, optional *bool) (map[string]string, error) {
	configMap, err := r.client.CoreV1().ConfigMaps(r.pod.Namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, unlessOptional(err, optional)
	}
	return configMap.Data, nil
}

func (r resolver) secret(ctx context.Context, name string, optional *bool) (map[string]string, error) {
	secret, err := r.client.CoreV1().Secrets(r.pod.Namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, unlessOptional(err, optional)
	}
	values := map[string]string{}
	for key, value := range secret.Data {
		values[key] = string(value)
	}
	return values, nil
}

func unlessOptional(err error, optional *bool) error {
	if apierrors.IsNotFound(err) && ptr.Deref(optional, false) {
		return nil
	}
	return err
}
