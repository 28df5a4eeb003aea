package proc

import "syscall"

// groupLeader adds a parent-death signal, for when the janitor is killed along with regatta-dev.
func groupLeader() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
