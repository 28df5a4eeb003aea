package v1

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/yaml"
)

// fleetWith returns a defaulted, valid Fleet with YAML merged over it.
func fleetWith(t *testing.T, changes string) *Fleet {
	t.Helper()
	var fleet Fleet
	merge := func(text string) {
		if err := yaml.UnmarshalStrict([]byte(text), &fleet); err != nil {
			t.Fatal(err)
		}
	}
	merge("spec: {template: {spec: {template: {spec: {containers: [{name: game, image: game}]}}}}}")
	fleet.ApplyDefaults(Rules{Version: "1.2.3"})
	merge(changes)
	return &fleet
}

func fleetFaults(errs field.ErrorList) string {
	var all []string
	for _, err := range errs {
		all = append(all, strings.TrimPrefix(string(err.Type), "FieldValue")+" "+err.Field)
	}
	return strings.Join(all, ", ")
}

func TestFleetDefaultsLeaveTheTemplateAlone(t *testing.T) {
	fleet := fleetWith(t, "{}")
	if limits := fleet.Spec.Strategy.RollingUpdate; fleet.Spec.Scheduling != Packed || fleet.Annotations[VersionAnnotation] != "1.2.3" ||
		limits.MaxSurge.StrVal != "25%" || limits.MaxUnavailable.StrVal != "25%" || fleet.Spec.Template.Spec.Container != "" {
		t.Errorf("Fleet: %+v", fleet)
	}
}

func TestFleetValidate(t *testing.T) {
	const limits = "spec.strategy.rollingUpdate."
	for changes, want := range map[string]string{
		"metadata: {name: " + strings.Repeat("f", 63) + "}":                       "",
		"metadata: {name: " + strings.Repeat("f", 64) + "}":                       "TooLong metadata.name",
		"metadata: {annotations: {regatta.dev/progress-deadline: soon}}":          "Invalid metadata.annotations[regatta.dev/progress-deadline]",
		"spec: {strategy: {type: ''}}":                                            "NotSupported spec.strategy.type",
		"spec: {strategy: {rollingUpdate: null}}":                                 "",
		"spec: {strategy: {rollingUpdate: {maxSurge: '30', maxUnavailable: 1}}}":  "",
		"spec: {strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 100%}}}":  "Invalid " + limits + "maxUnavailable, Invalid " + limits + "maxSurge",
		"spec: {template: {spec: {ports: [{containerPort: 1, hostPort: 7000}]}}}": "Forbidden spec.template.spec.ports[0].hostPort",
		"spec: {template: {metadata: {labels: {a: 'b c'}, annotations: {'': x}}}}": "Invalid spec.template.metadata.labels, " +
			"Invalid spec.template.metadata.annotations, Invalid spec.template.metadata.annotations",
		"spec: {allocationOverflow: {labels: {a: 'b c'}}, priorities: [{key: a}]}": "Invalid spec.allocationOverflow.labels, Forbidden spec.priorities",
		"spec: {scheduling: Distributed}":                                          "Invalid spec.scheduling",
	} {
		if got := fleetFaults(fleetWith(t, changes).Validate(Rules{Autopilot: true})); got != want {
			t.Errorf("%s:\n got %s\nwant %s", changes, got, want)
		}
	}
}

func TestFleetAndSetUpdatesAreJudgedOnWhatChanged(t *testing.T) {
	old := fleetWith(t, "spec: {template: {spec: {ports: [{containerPort: 1, portPolicy: Static}]}}}")
	if len(old.Validate(Rules{})) == 0 {
		t.Fatal("the old Fleet has no fault to excuse")
	}
	fleet := old.DeepCopy()
	fleet.Spec.Replicas, fleet.Spec.Strategy.Type = 5, ""
	if got := fleetFaults(fleet.ValidateUpdate(old, Rules{})); got != "NotSupported spec.strategy.type" {
		t.Errorf("Fleet: %s", got)
	}

	oldSet := &GameServerSet{Spec: GameServerSetSpec{Template: old.Spec.Template}}
	set := oldSet.DeepCopy()
	set.Spec.Replicas, set.Spec.Template.Labels = 5, map[string]string{}
	if got := fleetFaults(set.ValidateUpdate(oldSet, Rules{})); got != "" {
		t.Errorf("resizing a set: %s", got)
	}
	set.Spec.Template.Labels["build"] = "v2"
	if got := fleetFaults(set.ValidateUpdate(oldSet, Rules{})); got != "Invalid spec.template" {
		t.Errorf("changing a set's template: %s", got)
	}
}
