package demo

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/zanjir/zanjir/internal/launch/confine"
	"github.com/zanjir/zanjir/internal/text/plain"
)

// commandLine writes a call of this program as a user would type it.
func commandLine(args []string) string {
	line := "$ zanjir"
	for _, arg := range args {
		line += " " + plain.Shell(arg)
	}
	return line
}

// underGrant returns the arguments of a run or spawn whose command is one of
// our agents, and the same as they are shown.
func underGrant(self, verb, role string, confined bool, flags []string) (args []string, shown string) {
	if !confined {
		flags = append([]string{"--confine=false"}, flags...)
	}
	args = slices.Concat([]string{verb, "--as", role}, flags, []string{"--"})
	return append(args, self, "demo", "agent", role), commandLine(args) + " " + role
}

// run shows and runs one of the operator's commands.
func (s *stage) run(ctx context.Context, input string, args ...string) error {
	fmt.Fprintf(s.out, "\n%s\n", commandLine(args))
	cmd := exec.CommandContext(ctx, s.self, args...)
	cmd.Env = s.env
	cmd.Stdin = strings.NewReader(input)
	cmd.Stdout = s.out
	cmd.Stderr = s.out
	cmd.Dir = s.dir
	return cmd.Run()
}

// A process is a `zanjir run` that spans acts. Its output waits until an act shows it.
type process struct {
	cmd    *exec.Cmd
	cancel context.CancelFunc
	lines  *bufio.Scanner
	out    io.Writer
}

// startAgent shows and starts a task of the demo's principal.
func (s *stage) startAgent(ctx context.Context, role string, flags ...string) (*process, error) {
	args, shown := underGrant(s.self, "run", role, s.confined, flags)
	fmt.Fprintf(s.out, "\n%s\n", shown)
	ctx, cancel := context.WithCancel(ctx)
	p := &process{cmd: exec.CommandContext(ctx, s.self, args...), cancel: cancel, out: s.out}
	s.started = append(s.started, p)
	p.cmd.Env = append(slices.Clone(s.env), "ZANJIR_KEY="+s.agentKey)
	p.cmd.Dir = s.dir
	p.cmd.Cancel = func() error { return p.cmd.Process.Signal(syscall.SIGTERM) }
	p.cmd.WaitDelay = time.Second
	output, err := p.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	// The agent's own children hold the pipe too, so its end would not end a read.
	context.AfterFunc(ctx, func() { _ = output.Close() })
	p.cmd.Stderr = p.cmd.Stdout
	p.lines = bufio.NewScanner(output)
	return p, p.cmd.Start()
}

// showUntil shows the output through the first line that holds cue.
func (p *process) showUntil(cue string) error {
	for p.lines.Scan() {
		fmt.Fprintln(p.out, p.lines.Text())
		if strings.Contains(p.lines.Text(), cue) {
			return nil
		}
	}
	return fmt.Errorf("the agent ended before it was %s", cue)
}

// showRest shows the output to its end. An agent exits with 0 only if all went as it expected.
func (p *process) showRest() error {
	for p.lines.Scan() {
		fmt.Fprintln(p.out, p.lines.Text())
	}
	return p.cmd.Wait()
}

func (s *stage) endProcesses() {
	for _, p := range s.started {
		p.cancel()
		if p.cmd.ProcessState == nil {
			_ = p.cmd.Wait()
		}
	}
}

// spawn shows and runs a sub-agent, from inside an agent.
func (a *agent) spawn(role string, flags ...string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	args, shown := underGrant(self, "spawn", role, confine.Around() != 0, flags)
	a.say("%s", shown)
	cmd := exec.Command(self, args...)
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	return cmd.Run()
}
