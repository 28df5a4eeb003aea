package node

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"

	"github.com/regatta-gs/regatta/dev/internal/pki"
	"github.com/regatta-gs/regatta/dev/internal/ports"
)

const followInterval = 100 * time.Millisecond

// serveLogs answers the API server on the kubelet's port until ctx ends.
func (n *Node) serveLogs(ctx context.Context) error {
	pair, err := tls.LoadX509KeyPair(n.Dir.Cert(pki.Kubelet), n.Dir.Key(pki.Kubelet))
	if err != nil {
		return err
	}
	clients, err := cert.NewPool(n.Dir.Cert(pki.CA))
	if err != nil {
		return err
	}
	listener, err := tls.Listen("tcp", ports.Address(n.Ports.Kubelet()), &tls.Config{
		Certificates: []tls.Certificate{pair}, ClientCAs: clients, ClientAuth: tls.RequireAndVerifyClientCert, MinVersion: tls.VersionTLS13,
	})
	if err != nil {
		return fmt.Errorf("serve Pod logs: %w", err)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /containerLogs/{namespace}/{pod}/{container}", func(w http.ResponseWriter, r *http.Request) {
		if err := n.writeLog(w, r); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
		}
	})
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "regatta-dev's node serves only logs: its containers are ordinary processes on this machine", http.StatusBadRequest)
	})
	server := &http.Server{Handler: mux, ReadHeaderTimeout: time.Minute, ErrorLog: slog.NewLogLogger(n.Log.Handler(), slog.LevelInfo)}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	go func() { _ = server.Serve(listener) }()
	return nil
}

type logOptions struct {
	follow, previous      bool
	tailLines, limitBytes int64
}

func parseLogOptions(query url.Values) (logOptions, error) {
	if query.Get("timestamps") == "true" || query.Has("sinceSeconds") || query.Has("sinceTime") {
		return logOptions{}, errors.New("regatta-dev keeps no times with log lines, so --timestamps, --since and --since-time do not work")
	}
	options := logOptions{
		follow: query.Get("follow") == "true", previous: query.Get("previous") == "true",
		tailLines: math.MaxInt64, limitBytes: math.MaxInt64,
	}
	for name, target := range map[string]*int64{"tailLines": &options.tailLines, "limitBytes": &options.limitBytes} {
		if query.Has(name) {
			value, err := strconv.ParseInt(query.Get(name), 10, 64)
			if err != nil || value < 0 {
				return logOptions{}, fmt.Errorf("%s must be a whole number, not %q", name, query.Get(name))
			}
			*target = value
		}
	}
	return options, nil
}

// writeLog returns an error only if it has written nothing.
func (n *Node) writeLog(w http.ResponseWriter, r *http.Request) error {
	options, err := parseLogOptions(r.URL.Query())
	if err != nil {
		return err
	}
	pod, status, err := n.containerStatus(r)
	if err != nil {
		return err
	}
	attempt := status.RestartCount
	// While a container waits to restart, its latest process is also the previous one.
	if options.previous && status.State.Waiting == nil {
		attempt--
	}
	file, err := os.Open(logFile(n.Dir, pod, status.Name, attempt))
	switch {
	case err != nil && options.previous:
		return fmt.Errorf("previous terminated container %q in pod %q not found", status.Name, pod.Name)
	case err != nil && status.State.Waiting != nil:
		return fmt.Errorf("container %q in pod %q is waiting to start: %s %s", status.Name, pod.Name, status.State.Waiting.Reason, status.State.Waiting.Message)
	case err != nil:
		return err
	}
	defer file.Close()
	if err := seekToTail(file, options.tailLines); err != nil {
		return err
	}

	w.Header().Set("Content-Type", "text/plain")
	rest := &io.LimitedReader{R: file, N: options.limitBytes}
	for {
		// Asked before the copy, so that the last words of a process are not missed.
		_, now, err := n.containerStatus(r)
		more := options.follow && err == nil && now.State.Running != nil && now.RestartCount == attempt
		if _, err := io.Copy(w, rest); err != nil || !more || rest.N == 0 {
			return nil // the reader has left
		}
		_ = http.NewResponseController(w).Flush()
		select {
		case <-r.Context().Done():
			return nil
		case <-time.After(followInterval):
		}
	}
}

func (n *Node) containerStatus(r *http.Request) (*corev1.Pod, corev1.ContainerStatus, error) {
	pod, err := n.pods.Pods(r.PathValue("namespace")).Get(r.PathValue("pod"))
	if err != nil {
		return nil, corev1.ContainerStatus{}, err
	}
	n.mu.Lock()
	worker := n.workers[pod.UID]
	n.mu.Unlock()
	if worker == nil {
		return nil, corev1.ContainerStatus{}, fmt.Errorf("pod %q runs no process, so it has no logs", pod.Name)
	}
	current, _ := worker.status.snapshot()
	for _, status := range slices.Concat(current.InitContainerStatuses, current.ContainerStatuses) {
		if status.Name == r.PathValue("container") {
			return pod, status, nil
		}
	}
	return nil, corev1.ContainerStatus{}, fmt.Errorf("pod %q has no container %q", pod.Name, r.PathValue("container"))
}

// seekToTail moves to the start of the last lines of a file.
func seekToTail(file io.ReadSeeker, lines int64) error {
	if lines == math.MaxInt64 {
		return nil
	}
	starts := []int64{0} // the last entry is the end of what was read
	for reader, offset := bufio.NewReader(file), int64(0); ; {
		line, err := reader.ReadBytes('\n')
		if offset += int64(len(line)); len(line) > 0 {
			starts = append(starts, offset)
			starts = starts[max(0, int64(len(starts))-1-lines):]
		}
		if errors.Is(err, io.EOF) {
			_, err := file.Seek(starts[0], io.SeekStart)
			return err
		}
		if err != nil {
			return err
		}
	}
}
