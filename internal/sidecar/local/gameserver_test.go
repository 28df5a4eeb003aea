package local

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	"sigs.k8s.io/yaml"

	agonesv1 "github.com/regatta-gs/regatta/pkg/apis/agones/v1"
)

const spec = `ports:
- {name: game, containerPort: 7654, protocol: TCPUDP}
- {name: query, portPolicy: Static, containerPort: 27015, hostPort: 27016}
- {name: voice, portPolicy: Passthrough, range: voice}
counters:
  rooms: {count: 1}
  closed: {capacity: 0}
lists:
  players: {values: [ann]}
template:
  spec:
    fieldOfANewerKubernetes: true
    containers:
    - {name: game, image: game}
`

func indent(text, by string) string {
	return by + strings.ReplaceAll(strings.TrimSuffix(text, "\n"), "\n", "\n"+by) + "\n"
}

func gameServer() string {
	return "apiVersion: agones.dev/v1\nkind: GameServer\nmetadata: {name: arena}\nspec:\n" + indent(spec, "  ")
}

func fleet() string {
	return "apiVersion: agones.dev/v1\nkind: Fleet\nmetadata: {name: arena}\nspec:\n  replicas: 2\n  template:\n    spec:\n" + indent(spec, "      ")
}

func load(t testing.TB, text string) (*agonesv1.GameServer, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "game.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load(path, time.Unix(1, 0))
}

func TestAClustersManifestYieldsItsPortsCountersAndListsHoweverItWasSaved(t *testing.T) {
	want := agonesv1.GameServerStatus{
		State: "Ready", Address: "127.0.0.1",
		Ports:    []agonesv1.GameServerStatusPort{{Name: "game-tcp", Port: 7654}, {Name: "query", Port: 27016}, {Name: "voice", Port: 7777}, {Name: "game-udp", Port: 7654}},
		Counters: map[string]agonesv1.CounterStatus{"rooms": {Count: 1, Capacity: 1000}, "closed": {}},
		Lists:    map[string]agonesv1.ListStatus{"players": {Capacity: 1000, Values: []string{"ann"}}},
		Players:  &agonesv1.PlayerStatus{}, Eviction: &agonesv1.Eviction{Safe: "Never"},
	}
	for wantName, text := range map[string]string{"arena": gameServer(), "arena-local": fleet()} {
		asJSON, _ := yaml.YAMLToJSON([]byte(text))
		utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
		for variant, text := range map[string]string{
			"plain":             text,
			"CRLF":              strings.ReplaceAll(text, "\n", "\r\n"),
			"byte-order mark":   "\ufeff" + text,
			"UTF-16":            utf16,
			"comments":          "# A game.\n---\n" + strings.ReplaceAll(text, "\n", " # note\n"),
			"several documents": "apiVersion: v1\nkind: Namespace\nmetadata: {name: games}\n---\n" + text + "---\n",
			"JSON":              string(asJSON),
			"JSON with a mark":  "\ufeff" + string(asJSON) + "\r\n",
		} {
			t.Run(wantName+"/"+variant, func(t *testing.T) {
				gs, err := load(t, text)
				if err != nil {
					t.Fatal(err)
				}
				if diff := cmp.Diff(want, gs.Status); diff != "" || gs.Name != wantName || gs.Spec.Health.PeriodSeconds != 5 {
					t.Errorf("got %s with %+v; status (-want +got):\n%s", gs.Name, gs.Spec.Health, diff)
				}
			})
		}
	}
}

func TestAStatusInTheFileWins(t *testing.T) {
	gs, err := load(t, gameServer()+"status: {state: Allocated, address: 192.0.2.1, ports: [{name: p, port: 1}], counters: {rooms: {count: 7, capacity: 8}}}")
	if err != nil {
		t.Fatal(err)
	}
	if s := gs.Status; s.State != "Allocated" || s.Address != "192.0.2.1" || len(s.Ports) != 1 || s.Counters["rooms"].Count != 7 || len(s.Counters) != 2 {
		t.Errorf("got %+v", s)
	}
}

func TestABadManifestGetsItsCause(t *testing.T) {
	edit := func(old, replacement string) string { return strings.Replace(gameServer(), old, replacement, 1) }
	for text, want := range map[string]string{
		gameServer() + "---\n" + fleet():               "holds a GameServer at line 1 and a Fleet at line 20",
		"apiVersion: v1\nkind: Pod\n":                  `found ["v1 Pod"]`,
		strings.Replace(fleet(), "name: arena", "", 1): "metadata.name is missing",
		"": "holds no GameServer or Fleet",
		"apiVersion: agones.dev/v1\nkind: Fleet\n":            "spec.template is missing",
		edit("counters:", "Counters:"):                        `unknown field "spec.Counters"`,
		edit("closed:", "rooms:"):                             `"rooms"`,
		edit("count: 1", "count: 1, capacity: 0"):             "spec.counters",
		edit("count: 1", "count: one"):                        "count",
		edit("values: [ann]", "values: [ann, ann]"):           "values",
		edit("values: [ann]", "capacity: 1001"):               "lists.players.capacity",
		edit(", hostPort: 27016", ""):                         "spec.ports[1].hostPort",
		gameServer() + "status: {lists: {l: {capacity: -1}}}": "lists.l.capacity",
	} {
		if _, err := load(t, text); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "game.yaml") {
			t.Errorf("got %v, want the file's name and %q", err, want)
		}
	}
}

func FuzzLoad(f *testing.F) {
	f.Add(gameServer())
	f.Add(fleet())
	f.Add("{\"apiVersion\":\"agones.dev/v1\",\"kind\":\"Fleet\",\"spec\":{\"template\":null}}")
	f.Fuzz(func(t *testing.T, text string) {
		if gs, err := load(t, text); err == nil && (gs.Name == "" || gs.Status.State == "" || checkBounds(&gs.Status) != nil) {
			t.Errorf("loaded %+v", gs)
		}
	})
}
