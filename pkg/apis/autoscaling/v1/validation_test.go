package v1

import (
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/yaml"

	agonesv1 "github.com/regatta-gs/regatta/pkg/apis/agones/v1"
)

var (
	allGates = agonesv1.Rules{CountsAndLists: true, ScheduledAutoscaler: true, WasmAutoscaler: true}
	noon     = time.Date(2030, 6, 7, 12, 0, 0, 0, time.UTC) // a Friday
)

const (
	goodBuffer = "type: Buffer, buffer: {bufferSize: 2, maxReplicas: 9}"
	inner      = "policy: {" + goodBuffer + "}"
	ended      = `{type: Schedule, schedule: {between: {end: "2020-01-01T00:00:00Z"}, ` + inner + "}}"
)

// verdicts maps a policy to its faults, with paths below spec.policy.
var verdicts = map[string]string{
	"{" + goodBuffer + "}":                     "",
	"{type: Buffer}":                           "Required buffer",
	"{type: Other}":                            "NotSupported type",
	"{type: Buffer, buffer: {maxReplicas: 9}}": "Invalid buffer.bufferSize",
	"{type: Buffer, buffer: {bufferSize: 5, minReplicas: 4, maxReplicas: 3}}":         "Invalid buffer.minReplicas, Invalid buffer.maxReplicas, Invalid buffer.minReplicas",
	`{type: Buffer, buffer: {bufferSize: "30", maxReplicas: 9}}`:                      "Invalid buffer.bufferSize, Invalid buffer.minReplicas",
	"{type: Buffer, buffer: {bufferSize: 100%, minReplicas: 1, maxReplicas: 9}}":      "Invalid buffer.bufferSize",
	"{type: Counter, counter: {bufferSize: 25, minCapacity: 10, maxCapacity: 99}}":    "Invalid counter.minCapacity, Required counter.key",
	"{type: List, list: {key: a, bufferSize: 50%, minCapacity: 1, maxCapacity: 9}}":   "",
	"{type: Webhook, webhook: {}}":                                                    "Required webhook",
	"{type: Webhook, webhook: {url: /scale, service: {name: a}, caBundle: bm9wZQ==}}": "Duplicate webhook.url, Invalid webhook.caBundle, Invalid webhook.url",
	"{type: Webhook, webhook: {service: {port: 0}}}":                                  "Required webhook.service.name, Invalid webhook.service.port",
	"{type: Wasm, wasm: {}}":                "Required wasm.from",
	"{type: Wasm, wasm: {from: {url: {}}}}": "Required wasm.from.url",
	"{type: Schedule, schedule: {activePeriod: {startCron: '@daily'}, " + inner + "}}": "",
	"{type: Schedule, schedule: {policy: {type: Chain}}}":                              "NotSupported schedule.policy.type",
	"{type: Schedule, schedule: {activePeriod: {timezone: Mars, startCron: TZ=UTC, duration: 1d}, policy: {type: List}}}": "Invalid schedule.activePeriod.timezone, " +
		"Invalid schedule.activePeriod.startCron, Invalid schedule.activePeriod.duration, Required schedule.policy.list",
	`{type: Schedule, schedule: {between: {start: "2041-01-01T00:00:00Z", end: "2040-01-01T00:00:00Z"}, ` + inner + "}}": "Invalid schedule.between",
	"{type: Schedule, schedule: {policy: {type: Buffer, buffer: {bufferSize: 4, minReplicas: 3, maxReplicas: 7}}}}":      "",
	"{type: Schedule, schedule: {policy: {type: Buffer, buffer: {bufferSize: 0, maxReplicas: 7}}}}":                      "",
	"{type: Schedule, schedule: {policy: {type: Counter, counter: {key: a, bufferSize: 10%, maxCapacity: 7}}}}":          "",
	"{type: Schedule, schedule: {policy: {type: Buffer, buffer: {bufferSize: 100%, maxReplicas: 7}}}}":                   "Invalid schedule.policy.buffer.bufferSize",
	"{type: Schedule, schedule: {policy: {type: Buffer, buffer: {bufferSize: -1, maxReplicas: 7}}}}":                     "Invalid schedule.policy.buffer.bufferSize",
	ended:                      "Invalid schedule.between.end",
	"{type: Chain, chain: []}": "Required chain",
	"{type: Chain, chain: [{" + goodBuffer + "}, {" + goodBuffer + "}]}":    "",
	"{type: Chain, chain: [{id: a}, {id: a, type: Buffer}, {type: Chain}]}": "Required chain[0], Invalid chain, Required chain[1].buffer, NotSupported chain[2].type",
}

func admitted(t *testing.T, policy string) *FleetAutoscaler {
	t.Helper()
	var autoscaler FleetAutoscaler
	if err := yaml.UnmarshalStrict([]byte(policy), &autoscaler.Spec.Policy); err != nil {
		t.Fatal(err)
	}
	autoscaler.ApplyDefaults()
	return &autoscaler
}

func faults(errs field.ErrorList) string {
	var all []string
	for _, err := range errs {
		all = append(all, strings.TrimPrefix(string(err.Type), "FieldValue")+" "+strings.TrimPrefix(err.Field, "spec.policy."))
	}
	return strings.Join(all, ", ")
}

func TestValidate(t *testing.T) {
	for policy, want := range verdicts {
		if got := faults(admitted(t, policy).Validate(allGates, noon)); got != want {
			t.Errorf("%s:\n got %s\nwant %s", policy, got, want)
		}
	}
	for _, kind := range []string{"Counter", "List", "Wasm", "Schedule", "Chain"} {
		if got := faults(admitted(t, "type: "+kind).Validate(agonesv1.Rules{}, noon)); got != "Forbidden "+strings.ToLower(kind) {
			t.Errorf("%s with its gate off: %s", kind, got)
		}
	}
}

func TestAnEndedScheduleDoesNotBlockOtherEdits(t *testing.T) {
	old := admitted(t, "{type: Chain, chain: ["+ended+"]}")
	for chain, want := range map[string]string{
		"{" + goodBuffer + "}, " + ended:          "",
		ended + ", " + ended:                      "Invalid chain[1].schedule.between.end",
		strings.Replace(ended, "2020", "2021", 1): "Invalid chain[0].schedule.between.end",
	} {
		if got := faults(admitted(t, "{type: Chain, chain: ["+chain+"]}").ValidateUpdate(old, allGates, noon)); got != want {
			t.Errorf("%s: got %q, want %q", chain, got, want)
		}
	}
}

func TestDefaults(t *testing.T) {
	spec := admitted(t, "{type: Chain, chain: [{id: first}, {schedule: {policy: {wasm: {}}}}]}").Spec
	if chain := spec.Policy.Chain; *spec.Sync != (FleetAutoscalerSync{FixedIntervalSyncType, FixedIntervalSync{30}}) ||
		chain[0].ID != "first" || chain[1].ID != "1" || chain[1].Schedule.Policy.Wasm.Function != "scale" {
		t.Errorf("sync %+v, chain %+v", spec.Sync, chain)
	}
}

func TestScheduleIsActive(t *testing.T) {
	const daily = `activePeriod: {startCron: "0 14 * * *", duration: 1h`
	for _, tc := range []struct {
		schedule string
		after    string // noon
		want     bool
	}{
		{daily + "}", "1h58m30s", false},
		{daily + "}", "1h58m31s", true},
		{daily + "}", "2h59m59s", true},
		{daily + "}", "3h", false},
		{daily + ", timezone: America/New_York}", "2h30m", false},
		{daily + ", timezone: America/New_York}", "6h30m", true},
		{`activePeriod: {startCron: "0 14 * * *"}`, "0s", true},
		{`activePeriod: {startCron: "0 0 1 * FRI", duration: 24h}`, "0s", true},
		{`activePeriod: {startCron: "0 0 30 2 *", duration: 24h}`, "0s", false},
		{`activePeriod: {startCron: "@hourly", duration: 200000h}`, "0s", true},
		{`between: {start: "2030-06-07T12:00:00Z"}`, "-1s", false},
		{`between: {start: "2030-06-07T12:00:00Z", end: "2030-06-07T12:00:00Z"}`, "0s", true},
		{`between: {end: "2030-06-07T12:00:00Z"}`, "1s", false},
	} {
		after, _ := time.ParseDuration(tc.after)
		if got, err := admitted(t, "schedule: {"+tc.schedule+"}").Spec.Policy.Schedule.IsActive(noon.Add(after)); got != tc.want || err != nil {
			t.Errorf("%+v: got %t, %v", tc, got, err)
		}
	}
}

func FuzzValidate(f *testing.F) {
	for policy := range verdicts {
		f.Add([]byte(policy))
	}
	f.Fuzz(func(t *testing.T, policy []byte) {
		var autoscaler FleetAutoscaler
		if yaml.Unmarshal(policy, &autoscaler.Spec.Policy) != nil {
			return
		}
		autoscaler.ApplyDefaults()
		if errs := autoscaler.ValidateUpdate(&autoscaler, allGates, noon); len(errs) > 0 {
			t.Errorf("an update that changes nothing is refused: %v", errs)
		}
		if p := autoscaler.Spec.Policy; p.Type == SchedulePolicyType && len(autoscaler.Validate(allGates, noon)) == 0 {
			if _, err := p.Schedule.IsActive(noon); err != nil {
				t.Errorf("an admitted schedule fails: %v", err)
			}
		}
	})
}
