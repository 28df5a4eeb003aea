// Package proc starts local processes and sees to it that none outlives regatta-dev.
//
// Each process leads a process group, which is killed when the leader exits, as
// a container ends with its first process. A janitor process is told of every
// group, and kills those that are left if regatta-dev itself is killed.
package proc

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
)

// Spec says what to run.
type Spec struct {
	Argv []string
	Env  []string
	// Log is the file that both output streams are appended to.
	Log string
}

// Runner starts processes under a janitor's watch.
type Runner struct {
	janitor *exec.Cmd
	groups  io.WriteCloser
}

// NewRunner starts the janitor, a command that calls Janitor on its standard
// input. The janitor keeps lock open, so that it is held until the last process is gone.
func NewRunner(janitor []string, lock *os.File) (*Runner, error) {
	cmd := exec.Command(janitor[0], janitor[1:]...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // out of the reach of Ctrl-C and hang-ups
	cmd.ExtraFiles = []*os.File{lock}
	groups, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("start the janitor: %w", err)
	}
	return &Runner{janitor: cmd, groups: groups}, nil
}

// Close kills whatever still runs, and waits for the janitor.
func (r *Runner) Close() error {
	_ = r.groups.Close()
	return r.janitor.Wait()
}

// Process is a started program.
type Process struct {
	PID      int
	process  *os.Process
	done     chan struct{}
	exitCode int
}

// Start runs a program in the current directory.
func (r *Runner) Start(spec Spec) (*Process, error) {
	if err := os.MkdirAll(filepath.Dir(spec.Log), 0o700); err != nil {
		return nil, err
	}
	log, err := os.OpenFile(spec.Log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()

	cmd := exec.Command(spec.Argv[0], spec.Argv[1:]...)
	cmd.Env = append(inheritedEnv(), spec.Env...)
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = groupLeader()
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &Process{PID: cmd.Process.Pid, process: cmd.Process, done: make(chan struct{})}
	r.tellJanitor(p.PID)
	go func() {
		defer close(p.done)
		_ = cmd.Wait() // the exit code says it all
		p.exitCode = exitCode(cmd.ProcessState)
		killGroup(p.PID)
		r.tellJanitor(-p.PID)
	}()
	return p, nil
}

// tellJanitor needs no lock, as short writes to a pipe are atomic. If the
// janitor is gone, an orderly stop still ends every process.
func (r *Runner) tellJanitor(group int) { _, _ = fmt.Fprintln(r.groups, group) }

// Done is closed once the process has exited.
func (p *Process) Done() <-chan struct{} { return p.done }

// Wait returns the exit code; as in a container, death by signal n gives 128+n.
func (p *Process) Wait() int {
	<-p.done
	return p.exitCode
}

// Terminate asks the process to exit.
func (p *Process) Terminate() { _ = p.process.Signal(syscall.SIGTERM) }

// Kill ends the process and waits for it.
func (p *Process) Kill() {
	_ = p.process.Kill()
	<-p.done
}

func exitCode(state *os.ProcessState) int {
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal())
	}
	return state.ExitCode()
}

func killGroup(group int) { _ = syscall.Kill(-group, syscall.SIGKILL) }

// inheritedEnv is what programs need in order to run on this machine. The rest
// is withheld: a stray PORT or KUBECONFIG would reconfigure a game or its sidecar.
func inheritedEnv() []string {
	var env []string
	for _, name := range []string{
		"PATH", "HOME", "USER", "TMPDIR", "LANG", "TZ", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "GORACE", "GOCOVERDIR",
	} {
		if value, ok := os.LookupEnv(name); ok {
			env = append(env, name+"="+value)
		}
	}
	return env
}
