package change

import (
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	agonesv1 "github.com/regatta-gs/regatta/pkg/apis/agones/v1"
)

const (
	// MaxKeyLength is what the prefix leaves of the 63 characters of a key's name.
	MaxKeyLength = 63 - len("sdk-")
	// MaxAnnotationBytes bounds all annotations together. Kubernetes allows
	// 256 KiB; the rest is kept for those that allocation and the controller add.
	MaxAnnotationBytes = 208 << 10
)

// Label sets a label. Key lacks the prefix.
type Label struct{ Key, Value string }

// Accept implements Change.
func (c Label) Accept(gs *agonesv1.GameServer) error {
	if err := checkKey("label", c.Key); err != nil {
		return err
	}
	if reasons := validation.IsValidLabelValue(c.Value); len(reasons) > 0 {
		return status.Errorf(codes.InvalidArgument, "invalid label value %.100q for key %q: %s", c.Value, c.Key, strings.Join(reasons, "; "))
	}
	if old, ok := gs.Labels[agonesv1.SDKMetadataPrefix+c.Key]; ok {
		return checkRoom(gs, len(c.Value)-len(old))
	}
	return checkRoom(gs, c.Size()+itemOverhead)
}

// Apply implements Change.
func (c Label) Apply(gs *agonesv1.GameServer) Outcome {
	metav1.SetMetaDataLabel(&gs.ObjectMeta, agonesv1.SDKMetadataPrefix+c.Key, c.Value)
	return Outcome{}
}

// Size implements Change.
func (c Label) Size() int { return len(agonesv1.SDKMetadataPrefix) + len(c.Key) + len(c.Value) }

// Annotation sets an annotation. Key lacks the prefix.
type Annotation struct{ Key, Value string }

// Accept implements Change.
func (c Annotation) Accept(gs *agonesv1.GameServer) error {
	if err := checkKey("annotation", c.Key); err != nil {
		return err
	}
	key := agonesv1.SDKMetadataPrefix + c.Key
	if old, ok := gs.Annotations[key]; ok && len(c.Value) <= len(old) {
		return nil
	}
	total := c.Size()
	for other, value := range gs.Annotations {
		if other != key {
			total += len(other) + len(value)
		}
	}
	if total > MaxAnnotationBytes {
		return status.Errorf(codes.InvalidArgument, "invalid annotation value for key %q: annotations would take %d bytes; the limit is %d", c.Key, total, MaxAnnotationBytes)
	}
	return nil
}

// Apply implements Change.
func (c Annotation) Apply(gs *agonesv1.GameServer) Outcome {
	metav1.SetMetaDataAnnotation(&gs.ObjectMeta, agonesv1.SDKMetadataPrefix+c.Key, c.Value)
	return Outcome{}
}

// Size implements Change.
func (c Annotation) Size() int { return len(agonesv1.SDKMetadataPrefix) + len(c.Key) + len(c.Value) }

// Overwrites reports whether later leaves no trace of earlier.
func Overwrites(later, earlier Change) bool {
	switch later := later.(type) {
	case Label:
		earlier, ok := earlier.(Label)
		return ok && earlier.Key == later.Key
	case Annotation:
		earlier, ok := earlier.(Annotation)
		return ok && earlier.Key == later.Key
	}
	return false
}

// checkKey judges the key as Kubernetes will see it: with its prefix.
func checkKey(kind, key string) error {
	if len(key) > MaxKeyLength {
		return status.Errorf(codes.InvalidArgument, "invalid %s key %.100q: must be no more than %d characters, because it is prefixed with %s",
			kind, key, MaxKeyLength, agonesv1.SDKMetadataPrefix)
	}
	if strings.Contains(key, "/") {
		return status.Errorf(codes.InvalidArgument, "invalid %s key %q: must not contain '/', because it is prefixed with %s", kind, key, agonesv1.SDKMetadataPrefix)
	}
	if reasons := validation.IsQualifiedName(key); len(reasons) > 0 {
		return status.Errorf(codes.InvalidArgument, "invalid %s key %q: %s", kind, key, strings.Join(reasons, "; "))
	}
	return nil
}
