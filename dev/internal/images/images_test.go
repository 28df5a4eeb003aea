package images

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	agonesv1 "github.com/regatta-gs/regatta/pkg/apis/agones/v1"
)

func TestLookup(t *testing.T) {
	m, err := Parse([]string{"game=sh any", "game:2=sh two", "host:5000/game=sh 'a b' c=d"}, "/opt")
	if err != nil {
		t.Fatal(err)
	}
	for name, tc := range map[string]struct {
		container corev1.Container
		want      Command
	}{
		"no tag stands for every tag":    {corev1.Container{Image: "game:1"}, Command{"sh", "any"}},
		"a tag wins":                     {corev1.Container{Image: "game:2"}, Command{"sh", "two"}},
		"a digest is passed over":        {corev1.Container{Image: "game:2@sha256:00"}, Command{"sh", "two"}},
		"a registry's port is no tag":    {corev1.Container{Image: "host:5000/game"}, Command{"sh", "a b", "c=d"}},
		"nor does it match another name": {corev1.Container{Image: "game:5000/other"}, nil},
		"a prefix is no match":           {corev1.Container{Image: "game2"}, nil},
		"the example is built in":        {corev1.Container{Image: "registry.regatta.dev/simple-game-server:9"}, Command{"/opt/simple-game-server"}},
		"the sidecar has any image":      {corev1.Container{Name: agonesv1.SidecarContainerName, Image: "mirror/sdk"}, Command{"/opt/sdk-server"}},
	} {
		t.Run(name, func(t *testing.T) {
			if got, ok := m.Lookup(&tc.container); !slices.Equal(got, tc.want) || ok != (tc.want != nil) {
				t.Errorf("got %q, %t; want %q", got, ok, tc.want)
			}
		})
	}
}

func TestParseRefuses(t *testing.T) {
	for want, mappings := range map[string][]string{
		"NAME=COMMAND":  {"game"},
		`"=sh"`:         {"=sh"},
		"closing quote": {"game=sh 'oops"},
		"mapped twice":  {"game=sh", "game=env"},
		"./absent":      {"game=./absent"},
	} {
		if _, err := Parse(mappings, "/opt"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want an error with %s", mappings, err, want)
		}
	}
}

func TestArgv(t *testing.T) {
	mapped := Command{"./game", "--listen=:{port}"}
	for name, tc := range map[string]struct{ command, want []string }{
		"no command runs the mapping":     {nil, []string{"./game", "--listen=:7000"}},
		"an entry point is replaced":      {[]string{"/in/the/image", "-v"}, []string{"./game", "--listen=:7000", "-v"}},
		"a local program runs as written": {[]string{"sh", "-c", "{port}"}, []string{"sh", "-c", "{port}"}},
	} {
		if got := mapped.Argv(tc.command, 7000); !slices.Equal(got, tc.want) {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}

func FuzzAnAcceptedMappingIsFound(f *testing.F) {
	for _, seed := range []string{"game=sh", "a:1/b:2@c=sh -c 'x y'", "=", "a=\\", "a=#", " a =sh"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, mapping string) {
		m, err := Parse([]string{mapping}, "/opt")
		if err != nil {
			return
		}
		name, _, _ := strings.Cut(mapping, "=")
		if command, ok := m.Lookup(&corev1.Container{Image: strings.TrimSpace(name)}); !ok || len(command.Argv(nil, 1)) == 0 {
			t.Errorf("%q was accepted, and gives no command", mapping)
		}
	})
}
