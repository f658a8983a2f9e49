package confine

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// architectures are little-endian, and have no socketcall, whose arguments a filter cannot read.
var architectures = map[string]uint32{
	"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64, "riscv64": unix.AUDIT_ARCH_RISCV64,
}

// Offsets in struct seccomp_data. Those of arguments are of their low halves.
const (
	callNumber   = 0
	architecture = 4
	firstArg     = 16
	secondArg    = 24
)

// applyFilter refuses this thread the system calls that lead past the namespaces,
// and returns the descriptor on which a supervisor is asked about the others.
func applyFilter() (*os.File, error) {
	native, ok := architectures[runtime.GOARCH]
	if !ok {
		return nil, fmt.Errorf("that needs amd64, arm64 or riscv64, and this is %s", runtime.GOARCH)
	}
	allow := end(unix.SECCOMP_RET_ALLOW)
	ask := end(unix.SECCOMP_RET_USER_NOTIF)
	// A datagram socket can send to any path without connecting.
	connected := slices.Concat(load(secondArg), mask(typeBits), when(allow, unix.SOCK_STREAM, unix.SOCK_SEQPACKET))
	pairs := slices.Concat(load(firstArg), when(slices.Concat(connected, ask), unix.AF_UNIX), fail(unix.EACCES))
	// Other families, such as vsock, are not all held by a network namespace.
	sockets := slices.Concat(
		load(firstArg), when(slices.Concat(connected, fail(unix.EACCES)), unix.AF_UNIX),
		when(allow, unix.AF_INET, unix.AF_INET6, unix.AF_NETLINK), fail(unix.EACCES),
	)
	// These type into the terminal, for the user's shell to read later.
	ioctls := slices.Concat(load(secondArg), when(fail(unix.EPERM), unix.TIOCSTI, unix.TIOCLINUX), allow)
	const x32 = 1 << 30
	calls := slices.Concat(
		load(callNumber), mask(x32), when(fail(unix.ENOSYS), x32),
		load(callNumber),
		when(sockets, unix.SYS_SOCKET),
		when(pairs, unix.SYS_SOCKETPAIR),
		when(ask, unix.SYS_CONNECT, unix.SYS_LISTEN),
		when(ioctls, unix.SYS_IOCTL),
		// io_uring connects unseen. Keyrings hold the user's secrets, and can have the kernel look up a name.
		when(fail(unix.ENOSYS), unix.SYS_IO_URING_SETUP, unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY),
		allow,
	)
	whole := slices.Concat(load(architecture), when(calls, native), end(unix.SECCOMP_RET_KILL_PROCESS))
	header := unix.SockFprog{Len: uint16(len(whole)), Filter: &whole[0]}
	// Without the second flag, a signal would restart a call that the supervisor has already made.
	const flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&header)))
	switch errno {
	case 0:
		return os.NewFile(fd, "system calls"), nil
	case unix.EBUSY:
		return nil, errors.New("another sandbox already supervises this process's system calls")
	default:
		return nil, fmt.Errorf("applying a seccomp filter, which needs Linux 5.19: %w", errno)
	}
}

// typeBits are those of a socket's type that are not flags.
const typeBits = 0xf

type program []unix.SockFilter

func load(offset uint32) program {
	return program{{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}}
}

func mask(bits uint32) program { return program{{Code: unix.BPF_ALU | unix.BPF_AND, K: bits}} }

func end(verdict uint32) program { return program{{Code: unix.BPF_RET, K: verdict}} }

func fail(errno unix.Errno) program { return end(unix.SECCOMP_RET_ERRNO | uint32(errno)) }

// when runs then, which must return, if what was loaded is one of the values.
func when(then program, values ...uint32) (p program) {
	for i, value := range values {
		p = append(p, unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ, K: value, Jt: uint8(len(values) - 1 - i)})
	}
	p[len(p)-1].Jf = uint8(len(then))
	return append(p, then...)
}
