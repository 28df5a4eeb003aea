package v1

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"
)

func gameServerFromYAML(t testing.TB, text string) *GameServer {
	t.Helper()
	gs := &GameServer{}
	if err := yaml.UnmarshalStrict([]byte(text), gs); err != nil {
		t.Fatal(err)
	}
	return gs
}

func TestGameServerDefaults(t *testing.T) {
	for name, tc := range map[string]struct {
		rules       Rules
		given, want string
	}{
		"the least that a manifest can say": {
			rules: Rules{Version: "1.2.3"},
			given: `
spec:
  container: replaced
  ports: [{containerPort: 7654}]
  template: {spec: {containers: [{name: game}]}}`,
			want: `
metadata:
  annotations: {agones.dev/sdk-version: 1.2.3}
  finalizers: [agones.dev/controller]
spec:
  container: game
  ports: [{containerPort: 7654, container: game, portPolicy: Dynamic, protocol: UDP, range: default}]
  health: {initialDelaySeconds: 5, periodSeconds: 5, failureThreshold: 3}
  scheduling: Packed
  sdkServer: {logLevel: Info, grpcPort: 9357, httpPort: 9358}
  eviction: {safe: Never}
  template: {spec: {containers: [{name: game}]}}
status: {state: PortAllocation, eviction: {safe: Never}}`,
		},
		"given values stay, and the status starts from the spec": {
			rules: Rules{Version: "1.2.3", PlayerTracking: true, CountsAndLists: true},
			given: `
metadata:
  annotations: {agones.dev/sdk-version: old}
  finalizers: [agones.dev/controller, example.com/other]
spec: &spec
  container: game
  ports: [{containerPort: 1, hostPort: 2, container: helper, portPolicy: Static, protocol: TCP, range: voice}]
  health: {disabled: true}
  scheduling: Distributed
  sdkServer: {logLevel: Debug, grpcPort: 1000, httpPort: 1001}
  eviction: {safe: OnUpgrade}
  players: {initialCapacity: 10}
  counters: {rooms: {count: 1, capacity: 4}}
  lists: {players: {capacity: 2}}
  template:
    metadata: {annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: "true"}}
    spec: {containers: [{name: helper}, {name: game}]}`,
			want: `
metadata:
  annotations: {agones.dev/sdk-version: 1.2.3}
  finalizers: [agones.dev/controller, example.com/other]
status:
  state: Creating
  eviction: {safe: Always}
  players: {capacity: 10}
  counters: {rooms: {count: 1, capacity: 4}}
  lists: {players: {capacity: 2, values: []}}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			gs, want := gameServerFromYAML(t, tc.given), gameServerFromYAML(t, tc.want)
			if want.Spec.Container == "" {
				want.Spec = *gs.Spec.DeepCopy()
			}
			for pass := range 2 {
				gs.ApplyDefaults(tc.rules)
				if diff := cmp.Diff(want, gs); diff != "" {
					t.Errorf("pass %d (-want +got):\n%s", pass+1, diff)
				}
			}
		})
	}
}

func TestGameServerKeepsAGivenState(t *testing.T) {
	gs := gameServerFromYAML(t, `{spec: {ports: [{}]}, status: {state: Reserved}}`)
	if gs.ApplyDefaults(Rules{}); gs.Status.State != GameServerStateReserved {
		t.Errorf("state is %s", gs.Status.State)
	}
}
