package confine

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A supervisor makes the system calls that the filter passes to it.
//
// A call that it has judged is never let through to the kernel, since another thread
// could change its arguments meanwhile. The supervisor takes a copy of the caller's
// socket and of the address, and makes the call itself.
type supervisor struct {
	calls   int
	sockets *unixSockets
}

// maxCalls bounds the threads that one cell's blocking calls can hold.
const maxCalls = 128

// The structures of seccomp_unotify(2).
type (
	notification struct {
		id          uint64
		thread, _   uint32
		number, _   uint32
		instruction uint64
		args        [6]uint64
	}
	response struct {
		id    uint64
		value int64
		errno int32
		flags uint32
	}
	addition struct {
		id                              uint64
		flags, source, target, fileFlag uint32
	}
)

// supervise answers calls until the cell has ended. Of the host's Unix sockets, only those named can be reached.
func supervise(calls *os.File, named []string) *supervisor {
	s := &supervisor{calls: int(calls.Fd()), sockets: newUnixSockets(named)}
	go func() {
		defer calls.Close()
		turns := make(chan struct{}, maxCalls)
		for s.await() {
			c := &call{supervisor: s}
			if s.ioctl(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&c.notification)) != nil {
				continue // The caller was interrupted.
			}
			turns <- struct{}{}
			go func() {
				c.serve()
				<-turns
			}()
		}
		for range maxCalls {
			turns <- struct{}{}
		}
	}()
	return s
}

// await returns true when there is a call, and false when no process is left to make one.
func (s *supervisor) await() bool {
	for {
		fds := []unix.PollFd{{Fd: int32(s.calls), Events: unix.POLLIN}}
		if _, err := unix.Poll(fds, -1); !errors.Is(err, unix.EINTR) {
			return fds[0].Revents&(unix.POLLHUP|unix.POLLNVAL) == 0
		}
	}
}

func (s *supervisor) ioctl(request uintptr, argument unsafe.Pointer) error {
	_, err := uninterrupted(func() (uintptr, uintptr, syscall.Errno) {
		return unix.Syscall(unix.SYS_IOCTL, uintptr(s.calls), request, uintptr(argument))
	})
	return err
}

// uninterrupted repeats a system call that one of the Go runtime's signals cut short.
func uninterrupted(call func() (uintptr, uintptr, syscall.Errno)) (int, error) {
	for {
		result, _, errno := call()
		if errno == 0 {
			return int(result), nil
		} else if errno != unix.EINTR {
			return 0, errno
		}
	}
}

// A call is one system call, whose thread waits for the answer.
type call struct {
	*supervisor
	notification
}

func (c *call) serve() {
	r := response{id: c.id}
	var err error
	switch c.number {
	case unix.SYS_CONNECT:
		err = c.connect()
	case unix.SYS_LISTEN:
		// Nothing is judged here: whatever the caller listens on is its own.
		c.noteListener()
		r.flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
	case unix.SYS_SOCKETPAIR:
		err = c.socketpair()
	}
	if err != nil {
		errno, ok := errors.AsType[syscall.Errno](err)
		if !ok {
			errno = unix.EACCES
		}
		r.errno = -int32(errno)
	}
	_ = c.ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&r)) // The caller may have been killed.
}

// stillWaiting fails if the caller has gone, in which case its id may be another process's by now.
func (c *call) stillWaiting() error {
	return c.ioctl(unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&c.id))
}

// borrow returns a copy of the descriptor in the first argument.
func (c *call) borrow() (int, error) {
	pid, err := procNumber(fmt.Sprintf("/proc/%d/status", c.thread), "Tgid")
	if err != nil {
		return 0, err
	}
	process, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return 0, err
	}
	defer unix.Close(process)
	if err := c.stillWaiting(); err != nil {
		return 0, err
	}
	return unix.PidfdGetfd(process, int(int32(c.args[0])), 0)
}

// transfer copies between data and the caller's memory.
func (c *call) transfer(
	move func(int, []unix.Iovec, []unix.RemoteIovec, uint) (int, error), data []byte, address uint64,
) error {
	local := []unix.Iovec{{Base: &data[0]}}
	local[0].SetLen(len(data))
	n, err := move(int(c.thread), local, []unix.RemoteIovec{{Base: uintptr(address), Len: len(data)}}, 0)
	if err == nil && n < len(data) {
		return unix.EFAULT
	}
	return err
}

// lend gives the caller a copy of a descriptor, and returns its number there.
func (c *call) lend(fd int) (int, error) {
	a := addition{id: c.id, source: uint32(fd), fileFlag: uint32(c.args[1]) & unix.SOCK_CLOEXEC}
	return uninterrupted(func() (uintptr, uintptr, syscall.Errno) {
		return unix.Syscall(unix.SYS_IOCTL, uintptr(c.calls), unix.SECCOMP_IOCTL_NOTIF_ADDFD, uintptr(unsafe.Pointer(&a)))
	})
}

// socketpair stands in for a pair of datagram sockets with one that keeps messages
// apart in the same way, and cannot be turned to another address.
func (c *call) socketpair() error {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC|int(c.args[1]&unix.SOCK_NONBLOCK), 0)
	if err != nil {
		return err
	}
	defer unix.Close(pair[0])
	defer unix.Close(pair[1])
	var numbers []byte
	for _, fd := range pair {
		number, err := c.lend(fd)
		if err != nil {
			return err
		}
		numbers = binary.NativeEndian.AppendUint32(numbers, uint32(number))
	}
	return c.transfer(unix.ProcessVMWritev, numbers, c.args[3])
}
