package main

import (
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"sigs.k8s.io/yaml"
)

func TestTheAlertsAreShippedUnchanged(t *testing.T) {
	// Naming gameservers keeps the chart's files in the render.
	documents, _, err := renderValues(t, "{gameservers: {}, agones: {crds: {install: false}}, regatta: {monitoring: {alerts: {enabled: true}}}}")
	check(t, err)
	text, err := os.ReadFile(filepath.Join(checkout, "install/helm/regatta/monitoring/alerts.yaml"))
	check(t, err)
	var want any
	check(t, yaml.Unmarshal(text, &want))
	rule, _ := byName(t, documents)["PrometheusRule/regatta"].(map[string]any)
	if !reflect.DeepEqual(rule["spec"], want) {
		t.Errorf("the PrometheusRule is %v", rule)
	}
}
