package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

type schema = apiextv1.JSONSchemaProps

func reshape(kind string, root *schema) {
	switch kind {
	case "GameServer":
		edit(root, "spec", gameServerSpec)
	case "Fleet", "GameServerSet":
		edit(root, "spec.template.metadata", objectMeta)
		edit(root, "spec.template.spec", gameServerSpec)
	case "FleetAutoscaler":
		edit(root, "spec.policy", unrollPolicy)
	}
	if kind == "Fleet" {
		edit(root, "spec.strategy", strategy)
	}
}

// edit changes the property at a dotted path.
func edit(parent *schema, path string, change func(*schema)) {
	name, rest, nested := strings.Cut(path, ".")
	child, ok := parent.Properties[name]
	if !ok {
		panic(fmt.Sprintf("the schema has no property %q", name))
	}
	if nested {
		edit(&child, rest, change)
	} else {
		change(&child)
	}
	parent.Properties[name] = child
}

func gameServerSpec(spec *schema) {
	edit(spec, "template.metadata", objectMeta)
	edit(spec, "template.spec", func(pod *schema) {
		plain(pod)
		pod.Description = "The spec of the game's Pod. See `kubectl explain pod.spec`."
	})
	edit(spec, "lists", func(lists *schema) {
		edit(lists.AdditionalProperties.Schema, "values", func(values *schema) {
			values.Default = &apiextv1.JSON{Raw: []byte("[]")}
		})
	})
}

// plain reduces an embedded Kubernetes type to its structure. A default would
// alter stored templates and so start rollouts, list keys would need those
// defaults, and descriptions would make the chart too large for Helm to store.
func plain(s *schema) {
	s.Description, s.Default = "", nil
	s.XListType, s.XListMapKeys, s.XMapType, s.XValidations = nil, nil, nil, nil
	for name := range s.Properties {
		if name == "metadata" {
			edit(s, name, objectMeta)
		}
		edit(s, name, plain)
	}
	if s.Items != nil {
		plain(s.Items.Schema)
	}
	if s.AdditionalProperties != nil && s.AdditionalProperties.Schema != nil {
		plain(s.AdditionalProperties.Schema)
	}
}

// objectMeta spells out embedded metadata, which would otherwise be pruned.
func objectMeta(meta *schema) {
	text, flag := schema{Type: "string"}, schema{Type: "boolean"}
	number := schema{Type: "integer", Format: "int64"}
	instant := schema{Type: "string", Format: "date-time", Nullable: true}
	textMap := schema{Type: "object", AdditionalProperties: &apiextv1.JSONSchemaPropsOrBool{Schema: &text}}
	meta.Properties = map[string]schema{
		"name": text, "generateName": text, "namespace": text, "uid": text, "resourceVersion": text, "selfLink": text,
		"generation": number, "deletionGracePeriodSeconds": number,
		"creationTimestamp": instant, "deletionTimestamp": instant,
		"labels": textMap, "annotations": textMap,
		"finalizers": arrayOf(text),
		"ownerReferences": arrayOf(schema{Type: "object", Properties: map[string]schema{
			"apiVersion": text, "kind": text, "name": text, "uid": text, "controller": flag, "blockOwnerDeletion": flag,
		}}),
	}
}

func arrayOf(item schema) schema {
	return schema{Type: "array", Items: &apiextv1.JSONSchemaPropsOrArray{Schema: &item}}
}

// strategy replaces a Deployment's wording and rules with a Fleet's.
func strategy(s *schema) {
	edit(s, "type", func(kind *schema) {
		kind.Description = "RollingUpdate or Recreate."
		kind.Enum = enum("Recreate", "RollingUpdate")
	})
	edit(s, "rollingUpdate", func(rolling *schema) {
		rolling.Description, rolling.Nullable = "The pace of a rolling update.", true
		edit(rolling, "maxSurge", func(limit *schema) {
			limit.Description = "How many servers may exist beyond replicas: a number, or 1% to 99%."
		})
		edit(rolling, "maxUnavailable", func(limit *schema) {
			limit.Description = "How many Ready servers may be missing: a number, or 1% to 99%."
		})
	})
}

// unrollPolicy writes out the nesting of policies, since a schema cannot be
// recursive: a chain may hold schedules, and a schedule holds a simple policy.
func unrollPolicy(policy *schema) {
	simple := without(policy, "Schedule", "Chain")
	edit(policy, "schedule.policy", func(inner *schema) {
		simple.Description = inner.Description
		*inner = *simple
	})
	entry := without(policy, "Chain")
	entry.Description = "A policy of any type but Chain."
	entry.Properties["id"] = schema{Type: "string", Description: "ID names the entry in the status and in Events."}
	edit(policy, "chain", func(chain *schema) {
		chain.Type, chain.Items = "array", arrayOf(*entry).Items
	})
}

// without copies a policy's schema, less the given types and their blocks.
func without(policy *schema, types ...string) *schema {
	narrowed := policy.DeepCopy()
	for _, name := range types {
		delete(narrowed.Properties, strings.ToLower(name))
		edit(narrowed, "type", func(kind *schema) {
			// DeepCopy leaves the values shared.
			kind.Enum = slices.DeleteFunc(slices.Clone(kind.Enum), func(value apiextv1.JSON) bool {
				return string(value.Raw) == strconv.Quote(name)
			})
		})
	}
	return narrowed
}

func enum(values ...string) []apiextv1.JSON {
	encoded := make([]apiextv1.JSON, len(values))
	for i, value := range values {
		encoded[i].Raw = []byte(strconv.Quote(value))
	}
	return encoded
}
