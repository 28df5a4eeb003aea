package pki

import (
	"context"
	"fmt"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// Token asks for a ServiceAccount's token that lasts long enough never to need
// renewal. With bound set, it is void once that object is gone.
func Token(ctx context.Context, client kubernetes.Interface, namespace, account string, bound *authenticationv1.BoundObjectReference) (string, error) {
	const year = 365 * 24 * time.Hour
	granted, err := client.CoreV1().ServiceAccounts(namespace).CreateToken(ctx, account, &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(year.Seconds())), BoundObjectRef: bound},
	}, metav1.CreateOptions{})
	if err != nil {
		return "", fmt.Errorf("get a token for ServiceAccount %s/%s: %w", namespace, account, err)
	}
	return granted.Status.Token, nil
}
