package doctor

import (
	"context"
	"crypto/x509"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/client-go/util/cert"
)

const (
	longestNotice = 30 * 24 * time.Hour
	webhookKey    = "server.crt"
)

func (e *examination) checkCertificates(ctx context.Context) Checks {
	const name = "Certificates"
	secrets, err := e.Kube.CoreV1().Secrets(e.release).List(ctx, metav1.ListOptions{FieldSelector: "type!=helm.sh/release.v1"})
	if err != nil {
		return Checks{failed(name, err)}
	}
	// The default client's certificate is optional, and so is the right to read it.
	if client, err := e.Kube.CoreV1().Secrets(e.Namespace).Get(ctx, "allocator-client.default", metav1.GetOptions{}); err == nil {
		secrets.Items = append(secrets.Items, *client)
	}
	var checks Checks
	for i := range secrets.Items {
		if keys := certificateKeys(&secrets.Items[i]); len(keys) > 0 {
			checks = append(checks, checkSecret(&secrets.Items[i], keys, time.Now()))
		}
	}
	if len(checks) == 0 {
		return Checks{Fail.of(name, "namespace %s has none of Regatta's Secrets", e.release).advise("See %s, or pass --release-namespace.", e.logsOf(extensions))}
	}
	return checks
}

// certificateKeys names the entries of a Secret that hold certificates of Regatta's.
func certificateKeys(secret *corev1.Secret) []string {
	switch name := secret.Name; {
	case name == "allocator-tls", name == "allocator-client.default", strings.HasSuffix(name, "-cert") && secret.Data[corev1.TLSCertKey] != nil:
		return []string{corev1.TLSCertKey}
	case strings.HasSuffix(name, "-cert") && secret.Data[webhookKey] != nil:
		return []string{webhookKey}
	case strings.HasPrefix(name, "regatta-") && strings.HasSuffix(name, "-ca"):
		return slices.DeleteFunc(slices.Sorted(maps.Keys(secret.Data)), func(key string) bool { return !strings.HasSuffix(key, ".crt") })
	default:
		return nil
	}
}

// checkSecret judges by the certificate that lasts longest, since a CA keeps its old root while it rotates.
func checkSecret(secret *corev1.Secret, keys []string, now time.Time) Check {
	name := "Certificate " + secret.Name
	const advice = "Regatta renews the certificates that it issued, while its Pods run. Replace one that you supplied, or delete its Secret."
	var latest *x509.Certificate
	for _, key := range keys {
		chain, err := cert.ParseCertsPEM(secret.Data[key])
		if err != nil {
			return Fail.of(name, "%s: %v", key, err).advise(advice)
		}
		if latest == nil || chain[0].NotAfter.After(latest.NotAfter) {
			latest = chain[0]
		}
	}
	left, day := latest.NotAfter.Sub(now), latest.NotAfter.Format(time.DateOnly)
	switch {
	case left <= 0:
		return Fail.of(name, "expired on %s", day).advise(advice)
	// Renewal is due with a third of the lifetime left, so less than a quarter means that it is late.
	case left < min(longestNotice, latest.NotAfter.Sub(latest.NotBefore)/4):
		return Warn.of(name, "expires in %s, on %s", duration.HumanDuration(left), day).advise(advice)
	default:
		return OK.of(name, "valid until %s", day)
	}
}
