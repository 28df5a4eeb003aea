//go:build prometheus

// Package monitoring tests the chart's dashboard and alerts with a real Prometheus and promtool, from PATH.
package monitoring

import (
	"os"
	"os/exec"
	"testing"

	"sigs.k8s.io/yaml"
)

const (
	alertsFile     = "../../install/helm/regatta/monitoring/alerts.yaml"
	alertTestsFile = "testdata/alerts_test.yaml"
)

type alert struct{ Alert, Expr string }

func readYAML[T any](t *testing.T, path string) (value T) {
	t.Helper()
	text, err := os.ReadFile(path)
	if err == nil {
		err = yaml.Unmarshal(text, &value)
	}
	if err != nil {
		t.Fatal(err)
	}
	return value
}

func alerts(t *testing.T) (all []alert) {
	for _, group := range readYAML[struct{ Groups []struct{ Rules []alert } }](t, alertsFile).Groups {
		all = append(all, group.Rules...)
	}
	if len(all) == 0 {
		t.Fatal("there are no alerts")
	}
	return all
}

func TestAlertsFireWhenTheyShould(t *testing.T) {
	if output, err := exec.CommandContext(t.Context(), "promtool", "test", "rules", alertTestsFile).CombinedOutput(); err != nil {
		t.Fatalf("promtool: %v\n%s", err, output)
	}
}

func TestEveryAlertHasACaseInWhichItFires(t *testing.T) {
	type file struct {
		Tests []struct {
			Cases []struct {
				Alertname string
				Alerts    []struct{} `json:"exp_alerts"`
			} `json:"alert_rule_test"`
		}
	}
	fires := map[string]bool{}
	for _, test := range readYAML[file](t, alertTestsFile).Tests {
		for _, c := range test.Cases {
			fires[c.Alertname] = fires[c.Alertname] || len(c.Alerts) > 0
		}
	}
	for _, rule := range alerts(t) {
		if !fires[rule.Alert] {
			t.Errorf("%s has no such case in %s", rule.Alert, alertTestsFile)
		}
	}
}
