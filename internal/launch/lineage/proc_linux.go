package lineage

import (
	"bytes"
	"cmp"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// This file reads /proc. A process may end at any moment, and then reads as empty.

// tick is the unit of the times in /proc, on every Linux.
const tick = 10 * time.Millisecond

func procPath(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }

// A status is what the kernel says of a process.
type status struct {
	parent, session int
	start           time.Duration
}

func stat(pid int) (s status, ok bool) {
	text, _ := os.ReadFile(procPath(pid, "stat"))
	// The name may hold anything, so the fields are counted from its end. See proc_pid_stat(5).
	fields := strings.Fields(string(text[bytes.LastIndexByte(text, ')')+1:]))
	const parentField, sessionField, startField = 1, 3, 19
	if len(fields) <= startField {
		return s, false
	}
	s.parent, _ = strconv.Atoi(fields[parentField])
	s.session, _ = strconv.Atoi(fields[sessionField])
	ticks, _ := strconv.ParseInt(fields[startField], 10, 64)
	s.start = time.Duration(ticks) * tick
	return s, true
}

// sinceBoot reads the clock on which processes begin.
func sinceBoot() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now)
	return time.Duration(now.Nano())
}

// words reads a process's cmdline or environ.
func words(pid int, name string) []string {
	text, _ := os.ReadFile(procPath(pid, name))
	return strings.Split(strings.TrimRight(string(text), "\x00"), "\x00")
}

// programOf returns the name that a process was started by.
func programOf(pid int) string {
	// Some programs put a whole title there.
	first, _, _ := strings.Cut(words(pid, "cmdline")[0], " ")
	if first == "" {
		return ""
	}
	name := path.Base(first)
	return strings.TrimSuffix(name[:min(len(name), 64)], ".exe")
}

// numbers returns the names in a folder that are numbers.
func numbers(folder string) []int {
	dir, err := os.Open(folder)
	if err != nil {
		return nil
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(0)
	return parseNumbers(names)
}

func parseNumbers(texts []string) (all []int) {
	for _, text := range texts {
		if n, err := strconv.Atoi(text); err == nil {
			all = append(all, n)
		}
	}
	return all
}

// newestFirst lists the processes, as far as their ids tell their ages.
func newestFirst() []int {
	text, _ := os.ReadFile("/proc/loadavg")
	last, _ := strconv.Atoi(string(bytes.TrimSpace(text[bytes.LastIndexByte(text, ' ')+1:])))
	pids := numbers("/proc")
	// Ids wrap round, so one above the last that was given out is old.
	slices.SortFunc(pids, func(a, b int) int { return cmp.Compare(uint32(last-a), uint32(last-b)) })
	return pids
}

// children lists those of all of a process's threads.
func children(pid int) (all []int) {
	for _, thread := range numbers(procPath(pid, "task")) {
		text, _ := os.ReadFile(procPath(pid, "task/"+strconv.Itoa(thread)+"/children"))
		all = append(all, parseNumbers(strings.Fields(string(text)))...)
	}
	return all
}

// descriptors counts those that a process has. Before Linux 6.2 that cannot be told so cheaply, and it returns 0.
func descriptors(pid int) int64 {
	var info unix.Stat_t
	_ = unix.Stat(procPath(pid, "fd"), &info)
	return info.Size
}

// holds reports whether a process has a descriptor whose link reads as given.
func holds(pid int, link string) bool {
	dir, err := unix.Open(procPath(pid, "fd"), unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(dir)
	var entries [4096]byte
	var target [32]byte
	for {
		n, err := unix.Getdents(dir, entries[:])
		if err != nil || n == 0 {
			return false
		}
		_, _, names := unix.ParseDirent(entries[:n], -1, nil)
		for _, name := range slices.Backward(names) {
			if n, err := unix.Readlinkat(dir, name, target[:]); err == nil && string(target[:n]) == link {
				return true
			}
		}
	}
}
