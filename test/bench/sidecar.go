package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	agonesv1 "github.com/regatta-gs/regatta/pkg/apis/agones/v1"
)

// sidecar runs the real program for one server, and times Ready() until Ready is stored.
func (b *bench) sidecar(ctx context.Context) error {
	program, err := os.Stat(b.sidecarProgram)
	if err != nil {
		return fmt.Errorf("--sidecar: %w", err)
	}
	b.report.add("Sidecar size", "MB", float64(program.Size())/megabyte)

	const fleet = "sidecar"
	template := developmentTemplate()
	template.Spec.Health.Disabled = true
	if err := b.fill(ctx, fleet, template, 1); err != nil {
		return err
	}
	servers, err := b.servers(ctx, fleet, agonesv1.GameServerStateReady)
	if err != nil {
		return err
	}
	if err := b.repeat("sidecar", func() error { return b.timeReady(ctx, servers[0].Name) }); err != nil {
		return err
	}
	return b.remove(ctx, fleet)
}

func (b *bench) timeReady(ctx context.Context, name string) error {
	const calls = 10
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	dir, err := os.MkdirTemp("", "bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	sidecar, url, err := b.startSidecar(ctx, name, dir)
	if err != nil {
		return err
	}
	defer func() { cancel(); _ = sidecar.Wait() }() // It is killed, so it always fails.

	changes, err := b.agones.GameServers(b.namespace).Watch(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + name})
	if err != nil {
		return err
	}
	defer changes.Stop()
	err = wait.PollUntilContextCancel(ctx, 50*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		return post(ctx, url+"/health") == nil, nil
	})
	if err != nil {
		return fmt.Errorf("the sidecar did not answer: %w", err)
	}
	var seen tally
	for range calls {
		if err := errors.Join(post(ctx, url+"/allocate"), awaitState(changes, agonesv1.GameServerStateAllocated), sleep(ctx, 200*time.Millisecond)); err != nil {
			return err
		}
		called := time.Now()
		if err := errors.Join(post(ctx, url+"/ready"), awaitState(changes, agonesv1.GameServerStateReady)); err != nil {
			return err
		}
		seen.add(called, nil)
	}
	b.report.add("SDK Ready until stored, p50", "ms", seen.millis(0.5))
	size, err := privateMegabytes(sidecar.Process.Pid)
	b.report.add("Sidecar memory", "MB", size)
	return err
}

// startSidecar runs the sidecar under the SDK's account, as if its token were bound to the server's Pod.
func (b *bench) startSidecar(ctx context.Context, name, dir string) (sidecar *exec.Cmd, url string, err error) {
	kubeconfig := filepath.Join(dir, "kubeconfig")
	config, err := clientcmd.LoadFromFile(b.kubeconfig)
	if err != nil {
		return nil, "", err
	}
	if err := errors.Join(clientcmd.ResolveLocalPaths(config), clientcmdapi.MinifyConfig(config)); err != nil {
		return nil, "", err
	}
	for _, user := range config.AuthInfos {
		user.Impersonate = "system:serviceaccount:" + b.namespace + ":" + sdkAccount
		user.ImpersonateUserExtra = map[string][]string{"authentication.kubernetes.io/pod-name": {name}}
	}
	if err := clientcmd.WriteToFile(*config, kubeconfig); err != nil {
		return nil, "", err
	}
	httpPort, httpErr := freePort(ctx)
	grpcPort, grpcErr := freePort(ctx)
	if err := errors.Join(httpErr, grpcErr); err != nil {
		return nil, "", err
	}
	sidecar = exec.CommandContext(ctx, b.sidecarProgram, "--address=127.0.0.1", "--health-port=0", "--grpc-port="+grpcPort, "--http-port="+httpPort)
	sidecar.Env = []string{"KUBECONFIG=" + kubeconfig, "GAMESERVER_NAME=" + name, "POD_NAMESPACE=" + b.namespace, "DIRECT_READY=true", "POD_IPS=127.0.0.1"}
	return sidecar, "http://127.0.0.1:" + httpPort, sidecar.Start()
}

func freePort(ctx context.Context) (string, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	defer listener.Close()
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port), nil
}

func post(ctx context.Context, url string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader("{}"))
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("POST %s: %s", url, response.Status)
	}
	return nil
}

func awaitState(changes watch.Interface, state agonesv1.GameServerState) error {
	for change := range changes.ResultChan() {
		if gs, ok := change.Object.(*agonesv1.GameServer); ok && gs.Status.State == state {
			return nil
		}
	}
	return fmt.Errorf("the server did not become %s", state)
}
