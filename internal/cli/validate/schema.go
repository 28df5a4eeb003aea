package validate

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	metavalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/yaml"

	"github.com/regatta-gs/regatta/install"
)

// crdSchema is the schema of one of the chart's CRDs.
type crdSchema struct {
	structural          *structuralschema.Structural
	validator           validation.SchemaValidator
	statusIsSubresource bool
}

func loadSchema(name string, listLimit int64) (*crdSchema, error) {
	text, err := install.Chart.ReadFile("helm/regatta/crd-schemas/" + name + ".yaml")
	if err != nil {
		return nil, err
	}
	var crd apiextensionsv1.CustomResourceDefinition
	if err := yaml.Unmarshal(text, &crd); err != nil {
		return nil, fmt.Errorf("read the CRD of %s: %w", name, err)
	}
	version := crd.Spec.Versions[0]
	limitLists(version.Schema.OpenAPIV3Schema, listLimit)
	var props apiextensions.JSONSchemaProps
	if err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(version.Schema.OpenAPIV3Schema, &props, nil); err != nil {
		return nil, fmt.Errorf("read the CRD of %s: %w", name, err)
	}
	s := &crdSchema{statusIsSubresource: version.Subresources != nil && version.Subresources.Status != nil}
	if s.structural, err = structuralschema.NewStructural(&props); err != nil {
		return nil, fmt.Errorf("read the CRD of %s: %w", name, err)
	}
	s.validator, _, err = validation.NewSchemaValidator(&props)
	return s, err
}

// limitLists does what the chart's template does with gameservers.lists.maxItems.
func limitLists(props *apiextensionsv1.JSONSchemaProps, limit int64) {
	for name, child := range props.Properties {
		limitLists(&child, limit)
		if name != "lists" || child.AdditionalProperties == nil {
			continue
		}
		list := child.AdditionalProperties.Schema.Properties
		if values, isList := list["values"]; isList {
			capacity := list["capacity"]
			capacity.Default = &apiextensionsv1.JSON{Raw: fmt.Append(nil, min(limit, DefaultListLimit))}
			capacity.Maximum, values.MaxItems = new(float64(limit)), &limit
			list["capacity"], list["values"] = capacity, values
		}
	}
}

// decode returns an object without its unknown fields and with the schema's defaults.
func (s *crdSchema) decode(encoded []byte) (object map[string]any, unknown []string, err error) {
	if err := kjson.Unmarshal(encoded, &object); err != nil {
		return nil, nil, err
	}
	meta, _, unknown, err := objectmeta.GetObjectMetaWithOptions(object, objectmeta.ObjectMetaOptions{ReturnUnknownFieldPaths: true})
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		mismatch.Field = strings.TrimSuffix("metadata."+mismatch.Field, ".")
	}
	if err != nil {
		return nil, nil, fmt.Errorf("metadata: %w", err)
	}
	unknown = append(unknown, pruning.PruneWithOptions(object, s.structural, true, structuralschema.UnknownFieldPathOptions{TrackUnknownFieldPaths: true})...)
	defaulting.PruneNonNullableNullsWithoutDefaults(object, s.structural)
	defaulting.Default(object, s.structural)
	return object, unknown, objectmeta.SetObjectMeta(object, meta)
}

func (s *crdSchema) validate(object map[string]any) field.ErrorList {
	meta, _, _ := objectmeta.GetObjectMeta(object, true) // decode has read it.
	meta = cmp.Or(meta, &metav1.ObjectMeta{})
	meta.Namespace = cmp.Or(meta.Namespace, metav1.NamespaceDefault)
	if meta.Name == "" && meta.GenerateName != "" {
		meta.Name = fmt.Sprintf("%.58sxxxxx", meta.GenerateName)
	}
	faults := metavalidation.ValidateObjectMeta(meta, true, metavalidation.NameIsDNSSubdomain, field.NewPath("metadata"))
	faults = append(faults, validation.ValidateCustomResource(nil, object, s.validator)...)
	return append(faults, listtype.ValidateListSetsAndMaps(nil, s.structural, object)...)
}
