// Command matchmaker seats parties of players in matches, through the allocator's gRPC API.
//
//	curl localhost:8000/join -d '{"ticket": "t-1", "players": ["ann", "bob"]}'
package main

import (
	"crypto/tls"
	"crypto/x509"
	"flag"
	"fmt"
	"log"
	"net/http"
	"os"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/regatta-gs/regatta/pkg/allocation/allocationpb"
)

func main() {
	var m matchmaker
	listen := flag.String("listen", "localhost:8000", "address that players call")
	allocator := flag.String("allocator", "", "host:port of the allocator's gRPC API")
	ca := flag.String("ca", "", "file with the certificate that the allocator's must chain to")
	cert := flag.String("cert", "", "file with a client certificate that the allocator trusts")
	key := flag.String("key", "", "file with that certificate's key")
	flag.StringVar(&m.namespace, "namespace", "default", "namespace of the Fleet")
	flag.StringVar(&m.fleet, "fleet", "arena", `Fleet whose servers have a list "players"`)
	flag.DurationVar(&m.wait, "wait", 10*time.Second, "how long a party waits for seats")
	flag.Parse()
	if *allocator == "" || *ca == "" || *cert == "" || *key == "" {
		log.Fatal("-allocator, -ca, -cert and -key are required")
	}

	conn, err := connect(*allocator, *ca, *cert, *key)
	if err != nil {
		log.Fatal(err)
	}
	m.allocator = allocationpb.NewAllocationServiceClient(conn)
	mux := http.NewServeMux()
	mux.Handle("POST /join", &m)
	log.Printf("players may POST to http://%s/join", *listen)
	log.Fatal((&http.Server{Addr: *listen, Handler: mux, ReadTimeout: 10 * time.Second}).ListenAndServe())
}

// retryPolicy lets gRPC repeat a call by itself. That is safe only because every call has a request ID.
const retryPolicy = `{"methodConfig": [{
	"name": [{"service": "allocation.AllocationService"}],
	"retryPolicy": {
		"maxAttempts": 5, "initialBackoff": "0.2s", "maxBackoff": "2s", "backoffMultiplier": 2,
		"retryableStatusCodes": ["UNAVAILABLE", "DEADLINE_EXCEEDED", "ABORTED"]
	}
}]}`

// connect returns one connection, which all calls share.
func connect(address, caFile, certFile, keyFile string) (*grpc.ClientConn, error) {
	pair, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err != nil {
		return nil, fmt.Errorf("-cert and -key: %w", err)
	}
	ca, err := os.ReadFile(caFile)
	if err != nil {
		return nil, fmt.Errorf("-ca: %w", err)
	}
	config := &tls.Config{Certificates: []tls.Certificate{pair}, RootCAs: x509.NewCertPool()}
	if !config.RootCAs.AppendCertsFromPEM(ca) {
		return nil, fmt.Errorf("-ca: %s holds no PEM certificate", caFile)
	}
	return grpc.NewClient(address, grpc.WithTransportCredentials(credentials.NewTLS(config)), grpc.WithDefaultServiceConfig(retryPolicy))
}
