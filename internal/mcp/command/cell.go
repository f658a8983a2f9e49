package command

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/home"
	"github.com/zanjir/zanjir/internal/launch"
)

// A Cell says how a process is confined.
type Cell struct {
	launch.Confinement
	// Grant holds the token under which the process makes its own requests, at Step.
	Grant *zanjir.Client
	Step  string
	// Home is the server's. A command's own files may lie in it.
	Home home.Dir
}

// A child is a started process, with all that it starts.
type child interface {
	pid() int
	// wait returns how the first process ended.
	wait() *os.ProcessState
	terminate()
	kill()
	reap()
}

type unconfined struct {
	family
	cmd *exec.Cmd
}

func startUnconfined(spec Spec, streams [3]*os.File) (child, error) {
	cmd := exec.Command(spec.Command[0], spec.Command[1:]...)
	cmd.Env = spec.Environ
	cmd.Dir = spec.Dir
	cmd.Stdin = streams[0]
	cmd.Stdout = streams[1]
	cmd.Stderr = streams[2]
	family, err := startFamily(cmd)
	return unconfined{family, cmd}, err
}

func (u unconfined) pid() int { return u.cmd.Process.Pid }

func (u unconfined) wait() *os.ProcessState {
	_ = u.cmd.Wait() // The state tells.
	return u.cmd.ProcessState
}

type confined struct {
	command *launch.Command
	process launch.Process
}

func startConfined(spec Spec, streams [3]*os.File) (child, error) {
	command, err := launch.Find(spec.Command)
	if err != nil {
		return nil, err
	}
	command.Dir = spec.Dir
	command.Env = spec.Environ
	command.Streams = streams
	how := spec.Cell.Confinement
	how.Detached = true
	// It has no variable but those that its service gives it.
	for _, entry := range spec.Environ {
		name, _, _ := strings.Cut(entry, "=")
		how.Env = append(slices.Clip(how.Env), name)
	}
	openArguments(&how, spec)
	err = command.Confine(how)
	if _, impossible := errors.AsType[*launch.CannotConfineError](err); impossible {
		return nil, fmt.Errorf("%w; to run it with all of the server's access, "+
			"set mcp.confine to false, or import it with --confine=false", err)
	} else if err != nil {
		return nil, err
	}
	process, err := command.Start(spec.Life, spec.Cell.Grant, spec.Cell.Step)
	if err != nil {
		command.Close()
		return nil, err
	}
	return confined{command, process}, nil
}

// openArguments makes the folders among a command's arguments writable, and
// shows it those of its own files that lie in the server's home.
func openArguments(how *launch.Confinement, spec Spec) {
	dir := spec.Cell.Home
	for i, word := range append(slices.Clone(spec.Command), spec.Dir) {
		if _, value, ok := strings.Cut(word, "="); ok && strings.HasPrefix(word, "-") {
			word = value
		}
		path := filepath.Clean(word)
		// With no folder of its own, a word such as "run" or "home" names nothing.
		if !filepath.IsAbs(word) && (word == "" || filepath.Dir(spec.Dir) == spec.Dir) {
			continue
		} else if !filepath.IsAbs(word) {
			path = filepath.Join(spec.Dir, word)
		}
		info, err := os.Stat(path)
		if err != nil || filepath.Dir(path) == path || dir.Owns(path) {
			continue
		}
		if inside, err := filepath.Rel(string(dir), path); err == nil && filepath.IsLocal(inside) {
			top, _, _ := strings.Cut(inside, string(filepath.Separator))
			how.Read = append(slices.Clip(how.Read), filepath.Join(string(dir), top))
			how.Shared = dir
		}
		if info.IsDir() && i < len(spec.Command) {
			how.Folders = append(how.Folders, path)
		}
	}
}

func (c confined) pid() int { return c.process.Pid() }

func (c confined) wait() *os.ProcessState {
	state, _ := c.process.Wait() // The state tells.
	return state
}

func (c confined) terminate() { _ = c.process.Signal(syscall.SIGTERM) } // It may have ended.
func (c confined) kill()      { c.command.Close() }
func (c confined) reap()      {}
