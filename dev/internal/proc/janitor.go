package proc

import (
	"bufio"
	"io"
	"strconv"
)

// Janitor reads process group IDs, one a line, negated when the group has
// ended. When the input ends, however its writer died, it kills the rest.
func Janitor(input io.Reader) {
	live := map[int]bool{}
	for lines := bufio.NewScanner(input); lines.Scan(); {
		// To kill(2), groups 0 and 1 mean "mine" and "everyone".
		if group, _ := strconv.Atoi(lines.Text()); group > 1 {
			live[group] = true
		} else {
			delete(live, -group)
		}
	}
	for group := range live {
		killGroup(group)
	}
}
