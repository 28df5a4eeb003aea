package main

import (
	"strings"
	"testing"
)

func TestABadSettingIsNamed(t *testing.T) {
	for _, arg := range []string{"--udp-rate-limit=-1", "--http-rate-limit=NaN", "--port=70000"} {
		flag, _, _ := strings.Cut(arg, "=")
		if err := run([]string{"--bind-address=127.0.0.1", arg}); err == nil || !strings.Contains(err.Error(), flag) {
			t.Errorf("%s: got %v", arg, err)
		}
	}
}
