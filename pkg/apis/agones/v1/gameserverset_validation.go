package v1

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Validate checks a set that is about to be created.
func (s *GameServerSet) Validate(rules Rules) field.ErrorList {
	spec := field.NewPath("spec")
	return slices.Concat(
		validateOwnerName(s.Name),
		s.Spec.Template.validateSpec(s.Spec.Scheduling, rules, spec),
		validateScaleDownPriorities(s.Spec.Priorities, rules, spec.Child("priorities")),
		validateMetadata(s.Spec.Template.Labels, s.Spec.Template.Annotations, spec.Child("template", "metadata")),
		s.Spec.AllocationOverflow.validate(spec.Child("allocationOverflow")))
}

// ValidateUpdate refuses a change of template, and any other fault that the update brings.
func (s *GameServerSet) ValidateUpdate(old *GameServerSet, rules Rules) field.ErrorList {
	if !equality.Semantic.DeepEqual(s.Spec.Template, old.Spec.Template) {
		return field.ErrorList{field.Invalid(field.NewPath("spec", "template"), field.OmitValueType{}, "cannot be changed")}
	}
	return newFaults(s.Validate(rules), old.Validate(rules))
}
