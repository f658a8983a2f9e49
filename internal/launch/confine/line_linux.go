package confine

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// The keeper is sent a plan and then orders, and answers each.
type (
	plan struct {
		Folder  string
		Rules   []rule
		Secrets []string
		Logins  []string
		// Mark is left for launchers inside.
		Mark mark
		// Nested is set within another cell, whose supervisor serves this one too.
		Nested bool
	}
	// An order has one of its parts set.
	order struct {
		Listen, ListenPacket, Dial string
		Sockets                    bool
		// Open names a file in a layer, to be opened with Flags.
		Open   string
		Flags  int
		Start  *command
		Signal syscall.Signal
	}
	command struct {
		Path      string
		Args, Env []string
	}
	// An answer comes with a descriptor, where there is one to give.
	answer struct {
		Failure string
		Errno   syscall.Errno
	}
)

func (a *answer) Error() string { return a.Failure }
func (a *answer) Unwrap() error { return a.Errno }

// maxFailure keeps an answer within one read.
const maxFailure = 2000

// A line joins the launcher and the keeper.
type line struct {
	conn *net.UnixConn

	mu     sync.Mutex
	orders *gob.Encoder
}

func newLine(fd int) (*line, error) {
	file := os.NewFile(uintptr(fd), "line")
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	return &line{conn: conn.(*net.UnixConn), orders: gob.NewEncoder(conn)}, nil
}

// ask sends the keeper a plan or an order, and returns the descriptor that it answers with, if any.
func (l *line) ask(request any) (*os.File, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.orders.Encode(request); err != nil {
		return nil, fmt.Errorf("the process that confines has ended: %w", err)
	}
	data := make([]byte, 2*maxFailure)
	control := make([]byte, unix.CmsgSpace(4))
	n, controlled, _, _, err := l.conn.ReadMsgUnix(data, control)
	if err != nil {
		return nil, fmt.Errorf("the process that confines has ended: %w", err)
	}
	var a answer
	if err := gob.NewDecoder(bytes.NewReader(data[:n])).Decode(&a); err != nil {
		return nil, err
	} else if a.Failure != "" {
		return nil, &a
	}
	messages, err := unix.ParseSocketControlMessage(control[:controlled])
	if err != nil || len(messages) == 0 {
		return nil, err
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fds[0]), "from the keeper"), nil
}

// answer hands a file, which may be nil, or a failure to the launcher.
// If the launcher has gone, the next read of the line finds that out.
func (l *line) answer(file *os.File, failure error) {
	var a answer
	var rights []byte
	if failure != nil {
		a.Failure = failure.Error()
		a.Failure = a.Failure[:min(len(a.Failure), maxFailure)]
		a.Errno, _ = errors.AsType[syscall.Errno](failure)
	} else if file != nil {
		defer file.Close()
		// File.Fd would make a socket blocking.
		raw, _ := file.SyscallConn()
		_ = raw.Control(func(fd uintptr) { rights = unix.UnixRights(int(fd)) })
	}
	var data bytes.Buffer
	_ = gob.NewEncoder(&data).Encode(a)
	_, _, _ = l.conn.WriteMsgUnix(data.Bytes(), rights, nil)
}
