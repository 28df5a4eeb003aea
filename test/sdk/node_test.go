//go:build nodesdk

package sdk

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"testing"

	agonesv1 "github.com/regatta-gs/regatta/pkg/apis/agones/v1"
)

func TestTheOfficialNodeSDKAndAWebsocketClient(t *testing.T) {
	g := start(t, idleSpec())
	next := g.history()
	_, grpcPort, _ := net.SplitHostPort(g.grpc)
	_, httpPort, _ := net.SplitHostPort(g.rest)
	node := exec.CommandContext(g.ctx, "node", "node/conformance.js")
	node.Env = append(os.Environ(), "AGONES_SDK_GRPC_PORT="+grpcPort, "AGONES_SDK_HTTP_PORT="+httpPort)
	if out, err := node.CombinedOutput(); err != nil {
		t.Fatalf("%v (`make test-sdk` installs its packages):\n%s", err, out)
	}

	gs := next()
	for gs.Status.State != agonesv1.GameServerStateShutdown {
		gs = next()
	}
	got := fmt.Sprintln(gs.Labels, gs.Annotations["agones.dev/sdk-note"], gs.Status.Counters, gs.Status.Lists, *gs.Status.Players)
	if want := "map[agones.dev/sdk-map:dust] héllo map[rooms:{4 9}] map[guests:{3 [bob]}] {1 2 [bob]}\n"; got != want {
		t.Errorf("stored %swant   %s", got, want)
	}
}
