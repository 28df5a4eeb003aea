package v1

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestGameServerValidation(t *testing.T) {
	const (
		oneContainer  = `template: {spec: {containers: [{name: game}]}}`
		twoContainers = `template: {spec: {containers: [{name: game}, {name: helper}]}}`
	)
	usual := Rules{CountsAndLists: true, PortRanges: []string{"voice"}}
	for name, tc := range map[string]struct {
		rules      *Rules
		meta, spec string
		// Each is the start of an error's text.
		want []string
	}{
		"every policy used well": {spec: oneContainer + `, ports: [
			{containerPort: 1, range: voice}, {portPolicy: Passthrough, protocol: TCPUDP},
			{portPolicy: Static, containerPort: 1, hostPort: 2}, {portPolicy: Static, containerPort: 1, hostPort: 2, protocol: TCP},
			{portPolicy: None, containerPort: 1, protocol: TCPUDP}, {portPolicy: None, range: unused}]`},
		"a long name": {meta: "name: " + strings.Repeat("n", 64), spec: oneContainer, want: []string{"metadata.name: Too long"}},
		"gates that are off": {
			rules: &Rules{}, spec: oneContainer + `, players: {}, counters: {}, lists: {}`,
			want: []string{"spec.players: Forbidden", "spec.counters: Forbidden", "spec.lists: Forbidden"},
		},
		"several containers and none named": {spec: twoContainers + `, ports: [{containerPort: 1}]`, want: []string{
			"spec.container: Required value: Container is required when using multiple containers in the pod template",
			`spec.container: Invalid value: "": Could not find a container named `,
		}},
		"an unknown container": {spec: twoContainers + `, container: nope, ports: [{containerPort: 1}]`, want: []string{
			`spec.container: Invalid value: "nope": Could not find a container named nope`,
			`spec.ports[0].container: Invalid value: "nope": Container must be empty or the name of a container in the pod template`,
		}},
		"a port on an init container needs a native sidecar": {
			spec: `ports: [{containerPort: 1, container: voice}, {containerPort: 2, container: fetch}],
				template: {spec: {containers: [{name: game}], initContainers: [{name: fetch}, {name: voice, restartPolicy: Always}]}}`,
			want: []string{"spec.ports[1].container: Invalid"},
		},
		"numbers that do not fit their policy": {
			spec: oneContainer + `, ports: [{hostPort: 1}, {portPolicy: Passthrough, containerPort: 1, hostPort: 1}, {portPolicy: Static}]`,
			want: []string{
				"spec.ports[0].containerPort: Required",
				"spec.ports[0].hostPort: Forbidden: HostPort cannot be specified with a Dynamic or Passthrough PortPolicy",
				"spec.ports[1].containerPort: Forbidden", "spec.ports[1].hostPort: Forbidden",
				"spec.ports[2].containerPort: Required", "spec.ports[2].hostPort: Required",
			},
		},
		"unknown ranges": {
			spec: oneContainer + `, ports: [{containerPort: 1, range: nope}, {portPolicy: Passthrough, range: nope}]`,
			want: []string{`spec.ports[0].range: Invalid value: "nope": must be one of the configured port ranges ["default" "voice"]`, "spec.ports[1].range: Invalid"},
		},
		"one Static port twice": {
			spec: oneContainer + `, ports: [{portPolicy: Static, containerPort: 1, hostPort: 9}, {portPolicy: Static, containerPort: 2, hostPort: 9, protocol: TCPUDP}]`,
			want: []string{"spec.ports[1].hostPort: Duplicate"},
		},
		"more than the capacity": {
			spec: oneContainer + `, counters: {full: {count: 1, capacity: 1}, over: {count: 2, capacity: 1}},
				lists: {full: {values: [a], capacity: 1}, over: {values: [a, b], capacity: 1}}`,
			want: []string{"spec.counters[over].count: Invalid", "spec.lists[over].values: Invalid"},
		},
		"resources": {
			spec: `template: {spec: {initContainers: [{name: fetch, resources: {limits: {cpu: -1}}}],
				containers: [{name: game, resources: {requests: {cpu: -50m, memory: 128Mi}, limits: {cpu: 30m, memory: 64Mi}}}]}}`,
			want: []string{
				`spec.template.spec.initContainers[0].resources.limits[cpu]: Invalid value: "-1": must be greater than or equal to 0`,
				`spec.template.spec.containers[0].resources.requests[cpu]: Invalid value: "-50m": must be greater than or equal to 0`,
				`spec.template.spec.containers[0].resources.requests: Invalid value: "128Mi": must be less than or equal to memory limit of 64Mi`,
			},
		},
		"clashes with the sidecar": {
			spec: `sdkServer: {httpPort: 9357}, template: {spec: {containers: [{name: agones-gameserver-sidecar}]}}`,
			want: []string{"spec.sdkServer.httpPort: Invalid", "spec.template.spec.containers[0].name: Invalid"},
		},
		"Pod metadata": {
			spec: `template: {metadata: {labels: {a: "not ok"}, annotations: {"not ok": a}}, spec: {containers: [{name: game}]}}`,
			want: []string{"spec.template.metadata.labels: Invalid", "spec.template.metadata.annotations: Invalid"},
		},
		"Autopilot": {
			rules: &Rules{Autopilot: true},
			spec: oneContainer + `, scheduling: Distributed, eviction: {safe: OnUpgrade},
				ports: [{portPolicy: Static, containerPort: 1, hostPort: 1}, {containerPort: 1, range: voice}, {portPolicy: None, range: voice}]`,
			want: []string{"spec.scheduling: Invalid", "spec.ports[0].portPolicy: Invalid", "spec.ports[1].range: Invalid", "spec.eviction.safe: Invalid"},
		},
		"a development server needs no usable Pod": {
			meta: `annotations: {agones.dev/dev-address: "2001:db8::1"}`, spec: twoContainers + `, ports: [{portPolicy: Static, hostPort: 1}]`,
		},
		"a development server needs an address and Static ports": {
			meta: `annotations: {agones.dev/dev-address: ""}`, spec: oneContainer + `, ports: [{}]`,
			want: []string{"metadata.annotations.agones.dev/dev-address: Invalid", "spec.ports[0].hostPort: Required", "spec.ports[0].portPolicy: Required"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			rules := usual
			if tc.rules != nil {
				rules = *tc.rules
			}
			gs := gameServerFromYAML(t, "{metadata: {"+tc.meta+"}, spec: {"+tc.spec+"}}")
			gs.ApplyDefaults(rules)
			var got []string
			for i, err := range gs.Validate(rules) {
				text := err.Error()
				if i < len(tc.want) && strings.HasPrefix(text, tc.want[i]) {
					text = tc.want[i]
				}
				got = append(got, text)
			}
			if diff := cmp.Diff(tc.want, got); diff != "" {
				t.Errorf("errors (-want +got):\n%s", diff)
			}
		})
	}
}

func FuzzGameServerAdmission(f *testing.F) {
	f.Add(`{"spec":{"ports":[{"containerPort":1}],"template":{"spec":{"containers":[{"name":"game"}]}}}}`, false)
	f.Add(`{"metadata":{"annotations":{"agones.dev/dev-address":"x"}},"spec":{"ports":[{"container":""}],"lists":{"a":{}}}}`, true)
	f.Fuzz(func(t *testing.T, text string, autopilot bool) {
		gs := &GameServer{}
		if json.Unmarshal([]byte(text), gs) != nil {
			return
		}
		rules := Rules{Autopilot: autopilot, CountsAndLists: true, PlayerTracking: true}
		gs.ApplyDefaults(rules)
		once := gs.DeepCopy()
		gs.ApplyDefaults(rules)
		for _, err := range gs.Validate(rules) {
			if !strings.HasPrefix(err.Field, "spec.") && !strings.HasPrefix(err.Field, "metadata.") {
				t.Errorf("an error names no field: %v", err)
			}
		}
		if diff := cmp.Diff(once, gs); diff != "" {
			t.Errorf("a second admission changed the server:\n%s", diff)
		}
	})
}
