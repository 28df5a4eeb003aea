package cli

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/regatta-gs/regatta/internal/cli/validate"
)

func TestValidateAgreesWithTheCluster(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	object := func(kind, spec string) string {
		return "apiVersion: agones.dev/v1\nkind: " + kind + "\nmetadata: {name: arena}\nspec: " + spec
	}
	server := func(fields string) string {
		return "{template: {spec: {containers: [{name: game, image: game}]}}, " + fields + "}"
	}
	fleet := func(fields, serverFields string) string {
		return object("Fleet", "{template: {spec: "+server(serverFields)+"}, "+fields+"}")
	}
	for name, tc := range map[string]struct{ manifest, field string }{
		"a Fleet":                {manifest: fleet("replicas: 2", "ports: [{containerPort: 1}], lists: {players: {}}")},
		"a server":               {manifest: object("GameServer", server("ports: [{containerPort: 1}], health: null"))},
		"a set":                  {manifest: object("GameServerSet", "{replicas: 1, template: {spec: "+server("")+"}}")},
		"an autoscaler":          {manifest: autoscaler("{type: Buffer, buffer: {bufferSize: 10%, minReplicas: 1, maxReplicas: 5}}")},
		"a misspelt field":       {fleet("replica: 2", ""), "spec.replica"},
		"a number in quotes":     {fleet(`replicas: "2"`, ""), "spec.replicas"},
		"a number out of range":  {fleet("replicas: -1", ""), "spec.replicas"},
		"a bad choice":           {fleet("", "ports: [{containerPort: 1, protocol: udp}]"), "ports[0].protocol"},
		"Static without a port":  {fleet("", "ports: [{containerPort: 1, portPolicy: Static}]"), "ports[0].hostPort"},
		"an unknown range":       {fleet("", "ports: [{containerPort: 1, range: voice}]"), "ports[0].range"},
		"a count past capacity":  {fleet("", "counters: {rooms: {count: 2, capacity: 1}}"), "count"},
		"a value twice":          {fleet("", "lists: {players: {values: [a, a]}}"), "values"},
		"a feature that is off":  {fleet("", "players: {initialCapacity: 1}"), "players"},
		"a bad name":             {strings.Replace(fleet("", ""), "name: arena", "name: Arena", 1), "metadata.name"},
		"limits the wrong way":   {autoscaler("{type: Buffer, buffer: {bufferSize: 1, minReplicas: 9, maxReplicas: 5}}"), "minReplicas"},
		"a bad allocation state": {request("{selectors: [{gameServerState: Reserved}]}"), "gameServerState"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// For an allocation kubectl would check fields itself, after a long download; the cluster's verdict is the one wanted.
			strict := strconv.FormatBool(!strings.Contains(tc.manifest, validate.AllocationKind))
			stored, err := cluster.Kubectl(t, tc.manifest, "create", "-n", s.namespace, "--dry-run=server", "--validate="+strict, "-o", "json", "-f", "-")
			result := site{t, s.namespace}.pipe(tc.manifest, "validate", "-f", "-", "-o", "json")
			if tc.field != "" {
				if result.expect(t, 1, tc.field); err == nil || !strings.Contains(err.Error(), tc.field) {
					t.Errorf("the cluster's error is %v, but %s", err, result)
				}
				return
			}
			must(t, err)
			var theirs, ours struct{ Spec map[string]any }
			must(t, json.Unmarshal([]byte(stored), &theirs))
			must(t, json.Unmarshal(decode[[]validate.Result](t, result.expect(t, 0))[0].Object, &ours))
			if diff := cmp.Diff(theirs, ours); diff != "" {
				t.Errorf("defaults (-cluster +validate):\n%s", diff)
			}
		})
	}
}
