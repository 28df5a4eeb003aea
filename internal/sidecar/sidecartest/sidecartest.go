// Package sidecartest runs an SDK server without a cluster inside a test's process.
package sidecartest

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/regatta-gs/regatta/internal/sidecar"
)

// Server is a running SDK server.
type Server struct {
	// GRPC and HTTP are its addresses, as host:port.
	GRPC, HTTP string
	// Stop ends it as a signal would, and returns its verdict.
	Stop func() error

	mu        sync.Mutex
	log       strings.Builder
	listening chan struct{}
}

// Start runs an SDK server on free ports, unless args name others, until the test ends.
func Start(t testing.TB, args ...string) *Server {
	t.Helper()
	config, err := sidecar.ParseConfig(append([]string{"--grpc-port=0", "--http-port=0"}, args...))
	if err != nil {
		t.Fatal(err)
	}
	s := &Server{listening: make(chan struct{})}
	stop, ended := make(chan struct{}), make(chan error, 1)
	go func() { ended <- sidecar.Run(context.Background(), stop, config, s) }()
	select {
	case err := <-ended:
		t.Fatalf("the SDK server did not start: %v", err)
	case <-s.listening:
	}
	s.Stop = sync.OnceValue(func() error {
		close(stop)
		return <-ended
	})
	t.Cleanup(func() { _ = s.Stop() })
	return s
}

// Write takes one line of the server's log, which is how its ports become known.
func (s *Server) Write(line []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var addresses struct{ GRPC, HTTP string }
	if json.Unmarshal(line, &addresses) == nil && addresses.GRPC != "" {
		s.GRPC, s.HTTP = addresses.GRPC, addresses.HTTP
		close(s.listening)
	}
	return s.log.Write(line)
}

// Log returns what the server has logged so far.
func (s *Server) Log() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.log.String()
}

// REST makes a request such as "PUT /metadata/label", typed as `curl -d` would
// type it, and returns the reply's status and body. Headers are pairs of name and value.
func (s *Server) REST(t testing.TB, route, body string, headers ...string) (int, string) {
	t.Helper()
	method, path, _ := strings.Cut(route, " ")
	request, err := http.NewRequestWithContext(t.Context(), method, "http://"+s.HTTP+path, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	request.Close = true
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	if kind := response.Header.Get("Content-Type"); kind != "application/json" {
		t.Errorf("%s: the reply is typed %q", route, kind)
	}
	return response.StatusCode, string(reply)
}
