package v1

import (
	"fmt"
	"maps"
	"slices"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	agonesv1 "github.com/regatta-gs/regatta/pkg/apis/agones/v1"
)

const (
	maxSelectors = 128
	// maxEntries bounds the priorities, the actions, and each kind of filter in a selector.
	maxEntries = 64
	// maxValues bounds a list's capacity, and the values of an action or expression.
	maxValues = 1000

	needsCountsAndLists = "Feature CountsAndLists must be enabled to use counters, lists or priorities"
)

// Validate reports all that is wrong with a request, with or without its defaults.
func (gsa *GameServerAllocation) Validate(rules agonesv1.Rules) field.ErrorList {
	spec, path := &gsa.Spec, field.NewPath("spec")
	var errs field.ErrorList
	if s := spec.Scheduling; s != "" && s != agonesv1.Packed && s != agonesv1.Distributed {
		errs = append(errs, field.NotSupported(path.Child("scheduling"), s, []agonesv1.SchedulingStrategy{agonesv1.Packed, agonesv1.Distributed}))
	}
	return slices.Concat(errs,
		spec.Required.validate(rules, path.Child("required")),
		validateSelectors(spec.Preferred, maxSelectors-1, rules, path.Child("preferred")),
		validateSelectors(spec.Selectors, maxSelectors, rules, path.Child("selectors")),
		validateLabelSelector(&spec.MultiClusterSetting.PolicySelector, path.Child("multiClusterSetting", "policySelector")),
		validatePriorities(spec.Priorities, rules, path.Child("priorities")),
		validateEach(spec.Counters, CounterAction.validate, rules, path.Child("counters")),
		validateEach(spec.Lists, ListAction.validate, rules, path.Child("lists")),
		spec.MetaPatch.validate(path.Child("metadata")),
	)
}

func validateSelectors(selectors []GameServerSelector, limit int, rules agonesv1.Rules, path *field.Path) field.ErrorList {
	if len(selectors) > limit {
		return atMost(len(selectors), limit, path)
	}
	var errs field.ErrorList
	for i := range selectors {
		errs = append(errs, selectors[i].validate(rules, path.Index(i))...)
	}
	return errs
}

func (s *GameServerSelector) validate(rules agonesv1.Rules, path *field.Path) field.ErrorList {
	errs := validateLabelSelector(&s.LabelSelector, path.Child("labelSelector"))
	if state := s.GameServerState; state != nil && *state != agonesv1.GameServerStateReady && *state != agonesv1.GameServerStateAllocated {
		errs = append(errs, field.Invalid(path.Child("gameServerState"), *state, "GameServerState must be either Allocated or Ready"))
	}
	return slices.Concat(errs,
		validateEach(s.Counters, CounterSelector.validate, rules, path.Child("counters")),
		validateEach(s.Lists, ListSelector.validate, rules, path.Child("lists")),
	)
}

func validateLabelSelector(s *metav1.LabelSelector, path *field.Path) field.ErrorList {
	errs := slices.Concat(
		atMost(len(s.MatchLabels), maxEntries, path.Child("matchLabels")),
		atMost(len(s.MatchExpressions), maxEntries, path.Child("matchExpressions")),
	)
	if len(errs) > 0 {
		return errs
	}
	for i, e := range s.MatchExpressions {
		errs = append(errs, atMost(len(e.Values), maxValues, path.Child("matchExpressions").Index(i).Child("values"))...)
	}
	if len(errs) > 0 {
		return errs
	}
	if _, err := metav1.LabelSelectorAsSelector(s); err != nil {
		return field.ErrorList{field.Invalid(path, field.OmitValueType{}, "Error converting label selector: "+err.Error())}
	}
	return nil
}

func (s CounterSelector) validate(path *field.Path) field.ErrorList {
	return slices.Concat(
		validateBounds(s.MinCount, s.MaxCount, "Count", path),
		validateBounds(s.MinAvailable, s.MaxAvailable, "Available", path),
	)
}

func (s ListSelector) validate(path *field.Path) field.ErrorList {
	return validateBounds(s.MinAvailable, s.MaxAvailable, "Available", path)
}

func validateBounds(low, high int64, of string, path *field.Path) field.ErrorList {
	errs := slices.Concat(nonNegative(&low, path.Child("min"+of)), nonNegative(&high, path.Child("max"+of)))
	if high > 0 && high < low {
		errs = append(errs, field.Invalid(path, high, fmt.Sprintf("max%s must zero or greater than min%s %d", of, of, low)))
	}
	return errs
}

func validatePriorities(priorities []agonesv1.Priority, rules agonesv1.Rules, path *field.Path) field.ErrorList {
	errs := gatedEntries(len(priorities), rules, path)
	if len(errs) > 0 {
		return errs
	}
	for i, p := range priorities {
		if p.Type != agonesv1.GameServerPriorityCounter && p.Type != agonesv1.GameServerPriorityList {
			errs = append(errs, field.Invalid(path.Index(i), p.Type, `type must be "Counter" or "List"`))
		}
		if p.Key == "" {
			errs = append(errs, field.Invalid(path.Index(i), p.Key, "key must not be nil"))
		}
		if p.Order != "" && p.Order != agonesv1.GameServerPriorityAscending && p.Order != agonesv1.GameServerPriorityDescending {
			errs = append(errs, field.Invalid(path.Index(i), p.Order, `order must be "Ascending" or "Descending"`))
		}
	}
	return errs
}

func (a CounterAction) validate(path *field.Path) field.ErrorList {
	errs := slices.Concat(nonNegative(a.Amount, path.Child("amount")), nonNegative(a.Capacity, path.Child("capacity")))
	if a.Action != nil && *a.Action != CounterIncrement && *a.Action != CounterDecrement {
		errs = append(errs, field.NotSupported(path.Child("action"), *a.Action, []string{CounterIncrement, CounterDecrement}))
	}
	switch {
	case a.Action == nil && a.Amount != nil:
		errs = append(errs, field.Invalid(path, field.OmitValueType{}, `action must be "Increment" or "Decrement" if the amount is not nil`))
	case a.Action != nil && a.Amount == nil:
		errs = append(errs, field.Invalid(path, field.OmitValueType{}, "amount must not be nil if action is not nil"))
	}
	return errs
}

func (a ListAction) validate(path *field.Path) field.ErrorList {
	errs := nonNegative(a.Capacity, path.Child("capacity"))
	if a.Capacity != nil && *a.Capacity > maxValues {
		errs = append(errs, field.Invalid(path.Child("capacity"), *a.Capacity, fmt.Sprintf("must be at most %d", maxValues)))
	}
	return slices.Concat(errs,
		atMost(len(a.AddValues), maxValues, path.Child("addValues")),
		atMost(len(a.DeleteValues), maxValues, path.Child("deleteValues")),
	)
}

func (m MetaPatch) validate(path *field.Path) field.ErrorList {
	errs := slices.Concat(
		metavalidation.ValidateLabels(m.Labels, path.Child("labels")),
		apivalidation.ValidateAnnotations(m.Annotations, path.Child("annotations")),
	)
	for _, key := range []string{agonesv1.FleetNameLabel, agonesv1.GameServerSetGameServerLabel} {
		if _, ok := m.Labels[key]; ok {
			errs = append(errs, field.Forbidden(path.Child("labels").Key(key), "this label ties a server to its owner"))
		}
	}
	if _, ok := m.Annotations[agonesv1.DevAddressAnnotation]; ok {
		errs = append(errs, field.Forbidden(path.Child("annotations").Key(agonesv1.DevAddressAnnotation), "this annotation parts a server from its Pod"))
	}
	return errs
}

// validateEach checks the counters or lists of a selector or of a request.
func validateEach[T any](entries map[string]T, validate func(T, *field.Path) field.ErrorList, rules agonesv1.Rules, path *field.Path) field.ErrorList {
	errs := gatedEntries(len(entries), rules, path)
	if len(errs) > 0 {
		return errs
	}
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		errs = append(errs, validate(entries[name], path.Key(name))...)
	}
	return errs
}

func gatedEntries(count int, rules agonesv1.Rules, path *field.Path) field.ErrorList {
	if count > 0 && !rules.CountsAndLists {
		return field.ErrorList{field.Forbidden(path, needsCountsAndLists)}
	}
	return atMost(count, maxEntries, path)
}

func atMost(count, limit int, path *field.Path) field.ErrorList {
	if count > limit {
		return field.ErrorList{field.TooMany(path, count, limit)}
	}
	return nil
}

func nonNegative(n *int64, path *field.Path) field.ErrorList {
	if n == nil {
		return nil
	}
	return apivalidation.ValidateNonnegativeField(*n, path)
}
