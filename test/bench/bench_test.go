package main

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	agonesv1 "github.com/regatta-gs/regatta/pkg/apis/agones/v1"
)

func TestPacedLoadKeepsItsScheduleAndCountsOnlySuccesses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		seen := paced(t.Context(), 101, 20, func(_ context.Context, i int) error {
			if i == 0 {
				return errors.New("refused")
			}
			time.Sleep(time.Duration(i) * time.Second / 100)
			return nil
		})
		if seen.elapsed != 6*time.Second || len(seen.failures) != 1 || seen.millis(0.5) != 500 || seen.millis(0.99) != 990 {
			t.Errorf("elapsed %s, %d failures, p50 %v, p99 %v", seen.elapsed, len(seen.failures), seen.millis(0.5), seen.millis(0.99))
		}
	})
}

func TestStoredMustEqualAcknowledged(t *testing.T) {
	stored := []agonesv1.GameServer{{ObjectMeta: metav1.ObjectMeta{Name: "a"}}}
	for want, granted := range map[string]map[string]int64{
		"":                               {"a": 1},
		"but 2 were acknowledged":        {"a": 2},
		"but 0 were acknowledged":        {},
		"b was granted but is not Alloc": {"a": 1, "b": 1},
	} {
		err := (&matchmaker{granted: granted}).checkStored(stored, func(*agonesv1.GameServer) int64 { return 1 })
		if (err == nil) != (want == "") || (err != nil && !strings.Contains(err.Error(), want)) {
			t.Errorf("granted %v: error = %v, want %q", granted, err, want)
		}
	}
}
