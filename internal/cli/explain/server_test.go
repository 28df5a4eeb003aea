package explain

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	agonesv1 "github.com/regatta-gs/regatta/pkg/apis/agones/v1"
)

func TestAPodThatNoSchedulerTakesIsNotBlamedOnTheController(t *testing.T) {
	now := time.Now()
	old := metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(now.Add(-time.Minute))}
	gs := &agonesv1.GameServer{ObjectMeta: old, Status: agonesv1.GameServerStatus{State: agonesv1.GameServerStateCreating}}
	for want, pod := range map[Cause]*corev1.Pod{Stuck: {ObjectMeta: old}, ControllerBehind: nil} {
		if finding, _ := diagnose(gs, pod, now); finding.Cause != want {
			t.Errorf("got %+v, want %s", finding, want)
		}
	}
}
