// Command recheck judges saved histories again. It fails if any breaks a guarantee.
package main

import (
	"fmt"
	"os"

	"github.com/regatta-gs/regatta/test/faults/checker"
	"github.com/regatta-gs/regatta/test/faults/history"
)

func main() {
	if len(os.Args) < 2 {
		fmt.Fprintln(os.Stderr, "usage: recheck HISTORY...")
		os.Exit(2)
	}
	code := 0
	for _, path := range os.Args[1:] {
		events, err := history.Load(path)
		if err != nil {
			fmt.Fprintln(os.Stderr, "recheck:", err)
			os.Exit(2)
		}
		report := checker.Check(events)
		fmt.Printf("%s\n%s\n", path, report)
		if len(report.Violations) > 0 {
			code = 1
		}
	}
	os.Exit(code)
}
