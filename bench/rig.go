package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

// A rig is a scratch folder, and the processes that one suite has started.
type rig struct {
	ctx       context.Context
	dir       string
	processes []*process
}

// A failure unwinds a suite.
type failure struct{ error }

func check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

// withRig runs a suite, and leaves nothing behind.
func withRig(ctx context.Context, suite func(*rig)) (err error) {
	r := &rig{ctx: ctx}
	if r.dir, err = os.MkdirTemp("", "zanjir-bench-"); err != nil {
		return err
	}
	defer func() {
		for _, p := range slices.Backward(r.processes) {
			p.stop()
		}
		_ = os.RemoveAll(r.dir)
		cause := recover()
		if f, ok := cause.(failure); ok {
			err = f
		} else if cause != nil {
			panic(cause)
		}
	}()
	suite(r)
	return nil
}

// write makes a file in the scratch folder, and returns its path.
func (r *rig) write(name, format string, args ...any) string {
	path := filepath.Join(r.dir, name)
	check(os.MkdirAll(filepath.Dir(path), 0o700))
	check(os.WriteFile(path, fmt.Appendf(nil, format, args...), 0o600))
	return path
}

func freeAddress() string {
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	defer l.Close()
	return l.Addr().String()
}

type process struct {
	pid  int
	stop func()
}

func need(program string) {
	if _, err := exec.LookPath(program); err != nil {
		check(fmt.Errorf("%w: docs/performance.md says how to install it", err))
	}
}

// chosen returns the contenders that -only leaves.
func chosen[T any](all []T, name func(T) string) []T {
	all = slices.DeleteFunc(all, func(c T) bool { return !strings.Contains(name(c), *only) })
	if len(all) == 0 {
		check(fmt.Errorf("no contender's name holds %q", *only))
	}
	return all
}

// start returns once the program listens at address.
func (r *rig) start(address string, env []string, program string, args ...string) *process {
	need(program)
	log := must(os.CreateTemp(r.dir, "log-"))
	defer log.Close()
	cmd := exec.Command(program, args...)
	cmd.Dir = r.dir
	cmd.Stdout = log
	cmd.Stderr = log
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + r.dir}, env...)
	check(cmd.Start())
	ended := make(chan struct{}, 1)
	go func() { _ = cmd.Wait(); ended <- struct{}{} }()
	p := &process{pid: cmd.Process.Pid, stop: sync.OnceFunc(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		defer time.AfterFunc(30*time.Second, func() { _ = cmd.Process.Kill() }).Stop()
		<-ended
	})}
	r.processes = append(r.processes, p)
	for began := time.Now(); len(ended) == 0 && time.Since(began) < time.Minute; time.Sleep(2 * time.Millisecond) {
		if conn, err := net.Dial("tcp", address); err == nil {
			check(conn.Close())
			return p
		}
	}
	panic(failure{fmt.Errorf("%s did not start:\n%s", program, must(os.ReadFile(log.Name())))})
}

// cpu returns the processor time that p and its running children have used.
func (p *process) cpu() (total time.Duration) {
	children, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", p.pid))
	for _, pid := range append(strings.Fields(string(children)), strconv.Itoa(p.pid)) {
		stat, err := os.ReadFile("/proc/" + pid + "/stat")
		if err != nil {
			continue
		}
		_, after, _ := strings.Cut(string(stat), ") ")
		for _, ticks := range strings.Fields(after)[11:13] {
			total += time.Duration(must(strconv.Atoi(ticks))) * 10 * time.Millisecond
		}
	}
	return total
}

// peakMemory returns the most that p has had resident, in MB.
func (p *process) peakMemory() float64 {
	kB, _, _ := strings.Cut(valueIn(fmt.Sprintf("/proc/%d/status", p.pid), "VmHWM"), " ")
	return must(strconv.ParseFloat(kB, 64)) * 1024 / 1e6
}

// valueIn reads a "name: value" line of a file in /proc.
func valueIn(path, name string) string {
	text, _ := os.ReadFile(path)
	for line := range strings.Lines(string(text)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value)
		}
	}
	return ""
}
