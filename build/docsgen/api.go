package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"
)

type schema = apiextensionsv1.JSONSchemaProps

// apiPage prints each shape of object once, and refers to it after that.
type apiPage struct {
	*page
	kind    string
	printed map[string]string
}

func writeAPI(p *page) error {
	p.linef("# API reference\n\nEvery field of every kind, from the CRDs. `kubectl explain` shows the same text.")
	api := apiPage{page: p, printed: map[string]string{}}
	for _, path := range []string{
		chartDir + "/crd-schemas/gameservers.yaml",
		chartDir + "/crd-schemas/fleets.yaml",
		chartDir + "/crd-schemas/fleetautoscalers.yaml",
		"internal/allocation/aggregated/allocation.agones.dev_gameserverallocations.yaml",
		chartDir + "/crd-schemas/gameserverallocationpolicies.yaml",
		chartDir + "/crd-schemas/gameserversets.yaml",
	} {
		text, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		var crd apiextensionsv1.CustomResourceDefinition
		if err := yaml.Unmarshal(text, &crd); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		version := crd.Spec.Versions[0]
		root := version.Schema.OpenAPIV3Schema
		api.kind = crd.Spec.Names.Kind
		p.linef("\n## %s\n\n`apiVersion: %s/%s`. %s", api.kind, crd.Spec.Group, version.Name, prose(root.Description))
		p.table("Field", "Type", "Rules", "Description")
		for _, name := range []string{"spec", "status"} {
			if part, found := root.Properties[name]; found {
				api.field(name, part, slices.Contains(root.Required, name))
			}
		}
	}
	return nil
}

func (p apiPage) field(path string, s schema, required bool) {
	inner, innerPath := s, path
	if s.Items != nil {
		inner, innerPath = *s.Items.Schema, path+"[]"
	} else if s.AdditionalProperties != nil && s.AdditionalProperties.Schema != nil {
		inner, innerPath = *s.AdditionalProperties.Schema, path+".NAME"
	}
	description, children := prose(s.Description), inner.Properties
	shape, _ := json.Marshal(children) // A schema that was read from JSON can be written.
	if _, isPod := children["spec"].Properties["containers"]; isPod || isKubernetesMetadata(children) {
		children = nil
	} else if first, seen := p.printed[string(shape)]; seen && len(children) > 0 {
		description, children = description+" Its fields are those of "+first+".", nil
	} else {
		p.printed[string(shape)] = p.kind + " " + code(innerPath)
	}
	p.row(code(path), typeName(s), strings.Join(rulesOf(s, required), "; "), description)
	for _, name := range slices.Sorted(maps.Keys(children)) {
		p.field(innerPath+"."+name, children[name], slices.Contains(inner.Required, name))
	}
}

func isKubernetesMetadata(fields map[string]schema) bool {
	_, found := fields["finalizers"]
	return found
}

func typeName(s schema) string {
	switch {
	case s.XIntOrString:
		return "integer or string"
	case s.Items != nil:
		return "list of " + typeName(*s.Items.Schema)
	case s.AdditionalProperties != nil && s.AdditionalProperties.Schema != nil:
		return "map of " + typeName(*s.AdditionalProperties.Schema)
	case s.Format == "date-time":
		return "time"
	case s.Format == "byte":
		return "base64"
	default:
		return s.Type
	}
}

func rulesOf(s schema, required bool) (rules []string) {
	if required {
		rules = append(rules, "required")
	}
	if s.Default != nil {
		rules = append(rules, "default "+code(string(s.Default.Raw)))
	}
	var choices []string
	for _, choice := range s.Enum {
		choices = append(choices, code(strings.Trim(string(choice.Raw), `"`)))
	}
	if len(choices) > 0 {
		rules = append(rules, strings.Join(choices, ", "))
	}
	if s.Minimum != nil {
		rules = append(rules, fmt.Sprintf("at least %.0f", *s.Minimum))
	}
	if s.Maximum != nil {
		rules = append(rules, fmt.Sprintf("at most %.0f", *s.Maximum))
	}
	for _, limit := range []*int64{s.MaxItems, s.MaxProperties} {
		if limit != nil {
			rules = append(rules, fmt.Sprintf("at most %d entries", *limit))
		}
	}
	if s.MaxLength != nil {
		rules = append(rules, fmt.Sprintf("at most %d characters", *s.MaxLength))
	}
	return rules
}
