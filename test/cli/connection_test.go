package cli

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestEachCommandSaysInOneLineWhyItCannotAsk(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	closed := httptest.NewServer(http.NotFoundHandler())
	closed.Close()
	for name, tc := range map[string]struct {
		flags []string
		want  string
	}{
		"no kubeconfig":  {[]string{"--kubeconfig", os.DevNull}, "no cluster is configured"},
		"no such file":   {[]string{"--kubeconfig", filepath.Join(t.TempDir(), "absent")}, "absent"},
		"a bad context":  {[]string{"--context", "absent"}, "absent"},
		"nobody listens": {[]string{"--server", closed.URL}, "cannot reach the cluster at " + closed.Listener.Addr().String()},
		"no rights":      {[]string{"--as", "nobody"}, "not allowed"},
	} {
		for _, command := range []string{"status", "status -w", "allocate --fleet a", "rollout status a", "explain fleet/a", "explain gs/a", "doctor"} {
			cmd := s.command(append(strings.Fields(command), tc.flags...)...)
			cmd.Env = append(cmd.Env, "KUBERNETES_SERVICE_HOST=", "KUBERNETES_MASTER=") // CI may itself run in a cluster.
			result := finish(t, cmd)
			if err := result.is(3, tc.want); err != nil || result.stdout != "" || strings.Count(result.stderr, "\n") != 1 {
				t.Errorf("%s: want one line with %q, but %s", name, tc.want, result)
			}
		}
	}
}

func TestPlugInAndCompletion(t *testing.T) {
	t.Parallel()
	s, dir := newSite(t), t.TempDir()
	s.fleet("arena", 0, game())
	for _, name := range []string{"kubectl-regatta", "kubectl_complete-regatta"} {
		must(t, os.Symlink(cluster.Bin("regatta"), filepath.Join(dir, name)))
	}
	kubectl := func(args ...string) outcome {
		cmd := cluster.Command(t, "regatta-dev", append([]string{"kubectl"}, args...)...)
		cmd.Env = append(cmd.Env, "PATH="+dir)
		return finish(t, cmd)
	}
	kubectl("regatta", "status", "-n", s.namespace).expect(t, 0, "arena")
	kubectl("regatta", "status", "--help").expect(t, 0, "kubectl regatta status [FLEET]")

	completer := exec.CommandContext(t.Context(), filepath.Join(dir, "kubectl_complete-regatta"), "--kubeconfig", cluster.Kubeconfig, "-n", s.namespace, "explain", "fleet/a")
	finish(t, completer).expect(t, 0, "fleet/arena\n")
	finish(t, cluster.Command(t, "regatta", "__complete", "-n", s.namespace, "allocate", "--fleet", "")).expect(t, 0, "arena\n")
	s.run("completion", "bash").expect(t, 0, "__start_regatta")
}
