package allocate

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/regatta-gs/regatta/internal/allocation"
	"github.com/regatta-gs/regatta/internal/allocation/wire"
	"github.com/regatta-gs/regatta/pkg/allocation/allocationpb"
)

// callTimeout is added to a request's own waiting time.
const callTimeout = time.Minute

// Endpoint is the allocator's gRPC service, as a matchmaker reaches it.
type Endpoint struct {
	Address                               string
	certFile, keyFile, caFile, serverName string
	plaintext                             bool
}

// FlagSet declares the flags.
func (e *Endpoint) FlagSet() *pflag.FlagSet {
	flags := pflag.NewFlagSet("endpoint", pflag.ContinueOnError)
	flags.SortFlags = false
	flags.StringVar(&e.Address, "endpoint", "", "call the allocator at this `host:port` instead of Kubernetes")
	flags.StringVar(&e.certFile, "cert", "", "`file` with the client certificate for --endpoint")
	flags.StringVar(&e.keyFile, "key", "", "`file` with that certificate's key")
	flags.StringVar(&e.caFile, "cacert", "", "`file` with the allocator's CA; the default is the system's")
	flags.StringVar(&e.serverName, "server-name", "", "`name` to expect in the allocator's certificate, if not its host")
	flags.BoolVar(&e.plaintext, "plaintext", false, "use no TLS, for an allocator installed with disableTLS")
	return flags
}

// Credentials reads the files that the flags name.
func (e *Endpoint) Credentials() (credentials.TransportCredentials, error) {
	if strings.Contains(e.Address, "/") || e.Address == "" {
		return nil, fmt.Errorf("--endpoint must be host:port, not %q", e.Address)
	}
	if e.plaintext {
		return insecure.NewCredentials(), nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12, ServerName: e.serverName}
	if e.certFile != "" {
		pair, err := tls.LoadX509KeyPair(e.certFile, e.keyFile)
		if err != nil {
			return nil, fmt.Errorf("--cert and --key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	if e.caFile != "" {
		text, err := os.ReadFile(e.caFile)
		if err != nil {
			return nil, fmt.Errorf("--cacert: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(text) {
			return nil, fmt.Errorf("--cacert: %s holds no PEM certificate", e.caFile)
		}
	}
	return credentials.NewTLS(config), nil
}

// Allocate sends request, and gives the answer in the form that Kubernetes would.
func (e *Endpoint) Allocate(ctx context.Context, transport credentials.TransportCredentials, request allocation.Request) (allocation.Status, error) {
	message := wire.FromRequest(request)
	if setting := request.Spec.MultiClusterSetting; setting.Enabled {
		if len(setting.PolicySelector.MatchExpressions) > 0 {
			return allocation.Status{}, apierrors.NewBadRequest("the allocator's endpoint takes only matchLabels in policySelector")
		}
		message.MultiClusterSetting = &allocationpb.MultiClusterSetting{
			Enabled: true, PolicySelector: &allocationpb.LabelSelector{MatchLabels: setting.PolicySelector.MatchLabels},
		}
	}
	connection, err := grpc.NewClient("dns:///"+e.Address, grpc.WithTransportCredentials(transport), grpc.WithDisableServiceConfig())
	if err != nil {
		return allocation.Status{}, fmt.Errorf("--endpoint: %w", err)
	}
	defer connection.Close()
	ctx, cancel := context.WithTimeout(ctx, request.Wait+callTimeout)
	defer cancel()
	if request.ID != "" {
		ctx = metadata.AppendToOutgoingContext(ctx, allocation.IDHeader, request.ID)
	}

	reply, err := allocationpb.NewAllocationServiceClient(connection).Allocate(ctx, message)
	switch refusal := status.Convert(err); {
	// An installation chooses the code for "no server", and may choose OK.
	case refusal.Message() == wire.UnAllocatedMessage, err == nil && reply.GetGameServerName() == "":
		return allocation.UnAllocated(), nil
	case err == nil:
		return wire.ToStatus(reply), nil
	case refusal.Code() == codes.InvalidArgument:
		return allocation.Status{}, apierrors.NewBadRequest(refusal.Message())
	case refusal.Code() == codes.Unavailable && e.certFile == "" && !e.plaintext:
		return allocation.Status{}, fmt.Errorf("the allocator at %s: %s; it may need --cert and --key", e.Address, refusal.Message())
	default:
		return allocation.Status{}, fmt.Errorf("the allocator at %s: %s", e.Address, refusal.Message())
	}
}
