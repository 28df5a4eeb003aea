package uninstall

import (
	"context"
	"fmt"
	"log/slog"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/regatta-gs/regatta/internal/release"
)

// keepPolicy is read by Helm from the live object, just before it would delete it.
const keepPolicy = "helm.sh/resource-policy"

// KeepSecrets stops Helm from deleting those of the Secrets, given as
// namespace/name, that exist and did not come from Regatta.
func KeepSecrets(ctx context.Context, client kubernetes.Interface, log *slog.Logger, secrets []string) error {
	for _, text := range secrets {
		name, err := cache.ParseObjectName(text)
		if err != nil || name.Namespace == "" {
			return fmt.Errorf("%q is not of the form namespace/name", text)
		}
		if err := keep(ctx, client, log, name); err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("keep the Secret %s: %w", name, err)
		}
	}
	return nil
}

func keep(ctx context.Context, client kubernetes.Interface, log *slog.Logger, name cache.ObjectName) error {
	secrets := client.CoreV1().Secrets(name.Namespace)
	secret, err := secrets.Get(ctx, name.Name, metav1.GetOptions{})
	if err != nil || secret.Labels[release.PartOfLabel] == release.PartOf || secret.Annotations[keepPolicy] == "keep" {
		return err
	}
	log.InfoContext(ctx, "keeping a Secret that the previous chart may have owned", "secret", name.String())
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:"keep"}}}`, keepPolicy)
	_, err = secrets.Patch(ctx, name.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: release.FieldManager})
	return err
}
