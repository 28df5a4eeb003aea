package main

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
)

func writeFlags(p *page) error {
	p.linef("# Flag reference\n\nThe `--help` of each program. The chart sets the components' flags from its [values](values.md).")
	for _, program := range []string{"regatta", "regatta-dev", "controller", "extensions", "allocator", "sdk-server", "ping"} {
		if err := writeHelp(p, program); err != nil {
			return err
		}
	}
	return nil
}

// writeHelp prints a command's help, and then that of each subcommand that the help lists.
func writeHelp(p *page, command ...string) error {
	cmd := exec.Command(filepath.Join("bin", command[0]), append(command[1:], "--help")...)
	cmd.Env = []string{} // Nothing of this machine may show up as a default.
	output, err := cmd.Output()
	if err != nil {
		return fmt.Errorf("%s: %w", cmd, err)
	}
	help, _, _ := strings.Cut(string(output), "\nGlobal Flags:")
	p.linef("\n%s %s\n\n```text\n%s\n```", strings.Repeat("#", min(len(command), 2)+1), strings.Join(command, " "), strings.TrimSpace(help))

	_, listing, _ := strings.Cut(help, "Available Commands:\n")
	listing, _, _ = strings.Cut(listing, "\n\n")
	for line := range strings.Lines(listing) {
		if name := strings.Fields(line)[0]; name != "help" && name != "completion" {
			if err := writeHelp(p, append(command[:len(command):len(command)], name)...); err != nil {
				return err
			}
		}
	}
	return nil
}
