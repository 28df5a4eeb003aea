// Package allocate builds an allocation request from flags, and sends one to the allocator's endpoint.
package allocate

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	agonesv1 "github.com/regatta-gs/regatta/pkg/apis/agones/v1"
	allocationv1 "github.com/regatta-gs/regatta/pkg/apis/allocation/v1"
)

// Flags gathers the spec of a request. Each value is checked as its flag is parsed.
type Flags struct {
	spec     allocationv1.GameServerAllocationSpec
	selector allocationv1.GameServerSelector
	states   []string
	fleet    string
}

// FlagSet declares the flags.
func (f *Flags) FlagSet() *pflag.FlagSet {
	flags := pflag.NewFlagSet("request", pflag.ContinueOnError)
	flags.SortFlags = false
	flags.Func("fleet", "take a server of the Fleet with this `name`", f.setFleet)
	flags.FuncP("selector", "l", "take a server with these `labels`, such as mode=duel,map!=docks", f.addSelector)
	flags.StringSliceVar(&f.states, "state", []string{string(agonesv1.GameServerStateReady)}, "`states` to try in order; Allocated,Ready fills running matches first")
	flags.Func("counter-available", "need this much room in a counter, as `NAME=N`", amount(func(name string, n int64) error {
		return putOnce(&f.selector.Counters, name, allocationv1.CounterSelector{MinAvailable: n})
	}))
	flags.Func("list-available", "need this much room in a list, as `NAME=N`", amount(func(name string, n int64) error {
		return putOnce(&f.selector.Lists, name, allocationv1.ListSelector{MinAvailable: n})
	}))
	flags.StringVar((*string)(&f.spec.Scheduling), "scheduling", string(agonesv1.Packed), "Packed or Distributed")

	flags.Func("label", "set a label on the server, as `KEY=VALUE`", pair(func(key, value string) error {
		return putOnce(&f.spec.MetaPatch.Labels, key, value)
	}))
	flags.Func("annotation", "set an annotation on the server, as `KEY=VALUE`", pair(func(key, value string) error {
		return putOnce(&f.spec.MetaPatch.Annotations, key, value)
	}))
	flags.Func("increment", "add to a counter, as `NAME=N`", f.counterAction(allocationv1.CounterIncrement))
	flags.Func("decrement", "subtract from a counter, as `NAME=N`", f.counterAction(allocationv1.CounterDecrement))
	flags.Func("add", "add a value to a list, as `NAME=VALUE`", f.listAction(func(a *allocationv1.ListAction) *[]string { return &a.AddValues }))
	flags.Func("remove", "remove a value from a list, as `NAME=VALUE`", f.listAction(func(a *allocationv1.ListAction) *[]string { return &a.DeleteValues }))
	return flags
}

// Fleet is the value of --fleet.
func (f *Flags) Fleet() string { return f.fleet }

// Spec returns the request that the flags describe, with one selector for each state.
func (f *Flags) Spec() (allocationv1.GameServerAllocationSpec, error) {
	spec := *f.spec.DeepCopy()
	for _, name := range f.states {
		state := agonesv1.GameServerState(name)
		if state != agonesv1.GameServerStateReady && state != agonesv1.GameServerStateAllocated {
			return spec, fmt.Errorf("--state must be Ready or Allocated, not %q", name)
		}
		selector := f.selector.DeepCopy()
		selector.GameServerState = &state
		spec.Selectors = append(spec.Selectors, *selector)
	}
	if len(spec.Selectors) == 0 { // No selector at all would match every server.
		return spec, errors.New("--state must not be empty")
	}
	return spec, nil
}

func (f *Flags) setFleet(name string) error {
	if name == "" {
		return errors.New("must not be empty")
	}
	f.fleet = name
	return putOnce(&f.selector.MatchLabels, agonesv1.FleetNameLabel, name)
}

func (f *Flags) addSelector(text string) error {
	requirements, err := labels.ParseToRequirements(text)
	if err != nil {
		return err
	}
	if len(requirements) == 0 {
		return errors.New("must not be empty")
	}
	for _, requirement := range requirements {
		expression := metav1.LabelSelectorRequirement{Key: requirement.Key(), Values: requirement.ValuesUnsorted()}
		switch requirement.Operator() {
		case selection.Equals, selection.DoubleEquals:
			if err := putOnce(&f.selector.MatchLabels, expression.Key, expression.Values[0]); err != nil {
				return err
			}
			continue
		case selection.In:
			expression.Operator = metav1.LabelSelectorOpIn
		case selection.NotIn, selection.NotEquals:
			expression.Operator = metav1.LabelSelectorOpNotIn
		case selection.Exists:
			expression.Operator = metav1.LabelSelectorOpExists
		case selection.DoesNotExist:
			expression.Operator = metav1.LabelSelectorOpDoesNotExist
		default:
			return errors.New("an allocation cannot compare labels with < or >")
		}
		f.selector.MatchExpressions = append(f.selector.MatchExpressions, expression)
	}
	return nil
}

func (f *Flags) counterAction(action string) func(string) error {
	return amount(func(name string, n int64) error {
		return putOnce(&f.spec.Counters, name, allocationv1.CounterAction{Action: &action, Amount: &n})
	})
}

func (f *Flags) listAction(part func(*allocationv1.ListAction) *[]string) func(string) error {
	return pair(func(name, value string) error {
		action := f.spec.Lists[name]
		*part(&action) = append(*part(&action), value)
		delete(f.spec.Lists, name)
		return putOnce(&f.spec.Lists, name, action)
	})
}

func pair(set func(key, value string) error) func(string) error {
	return func(text string) error {
		key, value, found := strings.Cut(text, "=")
		if !found || key == "" {
			return errors.New("must have the form NAME=VALUE")
		}
		return set(key, value)
	}
}

func amount(set func(name string, n int64) error) func(string) error {
	return pair(func(name, value string) error {
		n, err := strconv.ParseInt(value, 10, 64)
		if err != nil || n < 0 {
			return fmt.Errorf("%s is not a whole number from 0 up", cmp.Or(value, "nothing"))
		}
		return set(name, n)
	})
}

func putOnce[V any](entries *map[string]V, key string, value V) error {
	if _, taken := (*entries)[key]; taken {
		return fmt.Errorf("%s is given twice", key)
	}
	if *entries == nil {
		*entries = map[string]V{}
	}
	(*entries)[key] = value
	return nil
}
