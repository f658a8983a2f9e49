package confine

import (
	"fmt"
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

// filter refuses this thread the system calls that lead past the namespaces.
func (p plan) filter() error {
	native, ok := architectures[runtime.GOARCH]
	if !ok {
		return fmt.Errorf("that needs amd64, arm64 or riscv64, and this is %s", runtime.GOARCH)
	}
	allow := program{{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW}}
	// Other families, such as vsock, are not all held by a network namespace.
	families := []uint32{unix.AF_INET, unix.AF_INET6, unix.AF_NETLINK}
	// Of a pair, only a datagram socket can be turned to another address.
	pairs := slices.Concat(load(secondArg), mask(0xf), when(allow, unix.SOCK_STREAM, unix.SOCK_SEQPACKET), fail(unix.EACCES))
	if p.Landlock {
		families = append(families, unix.AF_UNIX)
		pairs = allow
	}
	const x32, unshareEmptyMounts = 1 << 30, 0x100000
	calls := slices.Concat(
		load(callNumber), mask(x32), when(fail(unix.ENOSYS), x32),
		load(callNumber),
		when(slices.Concat(load(firstArg), when(allow, families...), fail(unix.EACCES)), unix.SYS_SOCKET),
		when(slices.Concat(load(firstArg), when(pairs, unix.AF_UNIX), fail(unix.EACCES)), unix.SYS_SOCKETPAIR),
		// These type into the terminal, for the user's shell to read later.
		when(slices.Concat(load(secondArg), when(fail(unix.EPERM), unix.TIOCSTI, unix.TIOCLINUX), allow), unix.SYS_IOCTL),
		// io_uring makes sockets unseen. Keyrings hold the user's secrets, and can have the kernel look up a name.
		when(fail(unix.ENOSYS), unix.SYS_IO_URING_SETUP, unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY),
		// These could put the command in a mount namespace that lacks the pins. Callers of clone3 fall back to clone.
		when(fail(unix.ENOSYS), unix.SYS_UMOUNT2, unix.SYS_PIVOT_ROOT, unix.SYS_SETNS, unix.SYS_CLONE3),
		when(slices.Concat(load(firstArg), mask(unshareEmptyMounts), when(allow, 0), fail(unix.ENOSYS)), unix.SYS_UNSHARE),
		allow,
	)
	whole := slices.Concat(load(architecture), when(calls, native), program{{Code: unix.BPF_RET, K: unix.SECCOMP_RET_KILL_PROCESS}})
	header := unix.SockFprog{Len: uint16(len(whole)), Filter: &whole[0]}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&header))); errno != 0 {
		return fmt.Errorf("applying a seccomp filter: %w", errno)
	}
	return nil
}

type program []unix.SockFilter

func load(offset uint32) program {
	return program{{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}}
}

func mask(bits uint32) program { return program{{Code: unix.BPF_ALU | unix.BPF_AND, K: bits}} }

func fail(errno unix.Errno) program {
	return program{{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(errno)}}
}

// when runs then, which must return, if what was loaded is one of the values.
func when(then program, values ...uint32) (p program) {
	for i, value := range values {
		p = append(p, unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ, K: value, Jt: uint8(len(values) - 1 - i)})
	}
	p[len(p)-1].Jf = uint8(len(then))
	return append(p, then...)
}
