package lineage

import (
	"fmt"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/zanjir/zanjir/internal/agent"
	"github.com/zanjir/zanjir/internal/agent/known"
)

const (
	// maxLineage bounds the processes in a report. A longer lineage keeps its start and its last.
	maxLineage = 48
	// maxTwins bounds the siblings that are reported with one process.
	maxTwins = 8
	// maxID bounds an id in a mark.
	maxID = 200
	// recentClients is how many processes that have connected are looked at first.
	recentClients = 8
	// settled is the age from which a process with no mark is not about to get one.
	settled = time.Second
)

// A Tracer traces the connections of one command. It is safe for concurrent use.
type Tracer struct {
	// keeper is the parent of command.
	command, keeper int
	sockets         sockets

	mu     sync.Mutex
	recent []int
	// counts has the number of descriptors that each process had when it was last looked at.
	counts map[int]int64
	// families has the children of each process whose children were read lately.
	families map[int]map[int]agent.Process
}

// Available reports whether processes can be traced here.
func Available() bool {
	file, err := OpenSockets()
	if err != nil {
		return false
	}
	defer file.Close()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return false
	}
	defer listener.Close()
	probe, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		return false
	}
	defer probe.Close()
	accepted, err := listener.Accept()
	if err != nil {
		return false
	}
	defer accepted.Close()
	inode, err := (&sockets{file: file}).peerInode(accepted)
	return err == nil && holds(os.Getpid(), socketLink(inode))
}

func socketLink(inode uint32) string { return fmt.Sprintf("socket:[%d]", inode) }

// New returns a Tracer for the command with the given pid. handle is what
// OpenSockets has returned in the command's network namespace.
func New(command int, handle *os.File) *Tracer {
	s, _ := stat(command)
	return &Tracer{
		command: command, keeper: s.parent, sockets: sockets{file: handle},
		counts: map[int]int64{}, families: map[int]map[int]agent.Process{},
	}
}

// Trace reports the process that opened a connection which was accepted here.
// The report has no lineage if that process cannot be found.
func (t *Tracer) Trace(conn net.Conn) *agent.Report {
	report := &agent.Report{}
	if inode, err := t.sockets.peerInode(conn); err == nil {
		if pid := t.holder(socketLink(inode)); pid != 0 {
			t.describe(pid, report)
		}
	}
	report.Now = sinceBoot()
	return report
}

// holder returns the process that has a socket, or 0. It looks at the likely ones first.
func (t *Tracer) holder(link string) int {
	t.mu.Lock()
	candidates := slices.Clone(t.recent)
	t.mu.Unlock()
	// The command's parent is no client. In a cell, it has each socket for a moment.
	has := func(pid int) bool { return pid != t.keeper && holds(pid, link) }
	found := slices.IndexFunc(candidates, has)
	if found < 0 {
		candidates = newestFirst()
		found = slices.IndexFunc(candidates, func(pid int) bool { return t.changed(pid) && has(pid) })
	}
	if found < 0 {
		found = slices.IndexFunc(candidates, has)
	}
	if found < 0 {
		return 0
	}
	pid := candidates[found]
	// A child has its parent's sockets until it runs its own program.
	for s, ok := stat(pid); ok && has(s.parent); s, ok = stat(pid) {
		pid = s.parent
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	others := slices.DeleteFunc(t.recent, func(other int) bool { return other == pid })
	t.recent = slices.Insert(others[:min(len(others), recentClients-1)], 0, pid)
	return pid
}

// maxCounts bounds the processes whose counts are kept.
const maxCounts = 1 << 14

// changed reports whether a process may have opened something since it was last looked at.
// To count its descriptors costs far less than to read them.
func (t *Tracer) changed(pid int) bool {
	count := descriptors(pid)
	t.mu.Lock()
	defer t.mu.Unlock()
	before := t.counts[pid]
	if len(t.counts) == maxCounts {
		clear(t.counts)
	}
	t.counts[pid] = count
	return count == 0 || count != before
}

// describe fills in a report for a process.
func (t *Tracer) describe(pid int, report *agent.Report) {
	var lineage []agent.Process
	var child status
	for next := pid; next > 1 && next != t.keeper && !report.Rooted; next = child.parent {
		s, ok := stat(next)
		// A parent that is younger than its child has only been given a dead one's id.
		if !ok || lineage != nil && s.start > child.start {
			break
		}
		if lineage != nil {
			lineage[len(lineage)-1].Attached = child.session == s.session
		}
		lineage = append(lineage, agent.Process{PID: next, Start: s.start})
		report.Rooted = next == t.command
		child = s
	}
	if len(lineage) == 0 {
		return
	}
	slices.Reverse(lineage)
	if len(lineage) > maxLineage {
		lineage = slices.Delete(lineage, maxLineage-1, len(lineage)-1)
	}
	lineage[0].Mark = markOf(lineage[0].PID)
	for i := 1; i < len(lineage); i++ {
		t.mark(&lineage[i], lineage[i-1])
	}
	report.Lineage = lineage
	report.Program = programOf(pid)
	for _, child := range t.family(pid) {
		report.Relays = report.Relays || child.Mark.Relay
	}
}

// mark gives a process its mark and, if that is not simply its parent's, its twins.
func (t *Tracer) mark(p *agent.Process, parent agent.Process) {
	p.Mark = markOf(p.PID)
	if p.Mark == parent.Mark {
		return
	}
	family := t.family(parent.PID)
	// The mark that it was first seen with outlasts any program that it runs in its own place.
	if first := family[p.PID]; first.Start == p.Start && first.Mark != (agent.Mark{}) {
		p.Mark = first.Mark
	}
	for _, sibling := range family {
		if sibling.PID != p.PID && sibling.Mark == p.Mark && p.Mark != (agent.Mark{}) && len(p.Twins) < maxTwins {
			p.Twins = append(p.Twins, sibling.Start)
		}
	}
}

func markOf(pid int) agent.Mark {
	m := known.ProcessMark(words(pid, "cmdline"), words(pid, "environ"))
	if len(m.Thread) > maxID || len(m.Call) > maxID {
		return agent.Mark{}
	}
	return m
}

// maxFamilies bounds the processes whose children are kept.
const maxFamilies = 64

// family returns a process's children with their marks. It reads only those that it has not read before.
func (t *Tracer) family(parent int) map[int]agent.Process {
	t.mu.Lock()
	before := t.families[parent]
	t.mu.Unlock()
	now := sinceBoot()
	family := map[int]agent.Process{}
	keep := map[int]agent.Process{}
	for _, pid := range children(parent) {
		p, seen := before[pid]
		if !seen {
			s, _ := stat(pid)
			p = agent.Process{PID: pid, Start: s.start, Mark: markOf(pid)}
		}
		family[pid] = p
		if p.Mark != (agent.Mark{}) || now-p.Start > settled {
			keep[pid] = p
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.families) >= maxFamilies {
		clear(t.families)
	}
	if len(keep) > 0 {
		t.families[parent] = keep
	}
	return family
}
