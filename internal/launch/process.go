package launch

import (
	"fmt"
	"os"
	"os/exec"

	"github.com/zanjir/zanjir/internal/launch/confine"
)

// A Process is a command, in a cell or not.
type Process interface {
	Start(path string, args, env []string) error
	// Pid is the started command's process id, as this process sees it.
	Pid() int
	Signal(os.Signal) error
	Wait() (*os.ProcessState, error)
}

// A direct process is in no cell of its own.
type direct struct{ cmd *exec.Cmd }

func (d *direct) Start(path string, args, env []string) error {
	confine.MarkDescendants()
	d.cmd.Path = path
	d.cmd.Args = args
	d.cmd.Env = env
	return d.cmd.Start()
}

func (d *direct) Pid() int { return d.cmd.Process.Pid }

func (d *direct) Signal(s os.Signal) error { return d.cmd.Process.Signal(s) }

func (d *direct) Wait() (*os.ProcessState, error) {
	err := d.cmd.Wait()
	return d.cmd.ProcessState, err
}

func wait(p Process, signals <-chan os.Signal) (int, error) {
	var state *os.ProcessState
	done := make(chan error, 1)
	go func() {
		var err error
		state, err = p.Wait()
		done <- err
	}()
	for {
		select {
		case s := <-signals:
			if !fromKeyboard(s) {
				_ = p.Signal(s) // It may have just exited.
			}
		case err := <-done:
			if state == nil {
				return 0, fmt.Errorf("waiting for the command: %w", err)
			}
			return exitStatus(state), nil
		}
	}
}
