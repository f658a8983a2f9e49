package confine

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// maxAddress is the size of struct sockaddr_storage.
const maxAddress = 128

// connect connects the caller's socket. That stays in the network that it was made in.
func (c *call) connect() error {
	size := int32(c.args[2])
	if size < 2 || size > maxAddress {
		return unix.EINVAL
	}
	address := make([]byte, size)
	if err := c.transfer(unix.ProcessVMReadv, address, c.args[1]); err != nil {
		return err
	}
	socket, err := c.borrow()
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	if path := unixPath(address); path != "" {
		return c.connectToPath(socket, path)
	}
	protocol, _ := unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_PROTOCOL)
	if to, ok := outside(address); ok && (protocol == unix.IPPROTO_TCP || protocol == unix.IPPROTO_MPTCP) {
		return capture(socket, to)
	}
	_, err = uninterrupted(func() (uintptr, uintptr, syscall.Errno) {
		return unix.Syscall(unix.SYS_CONNECT, uintptr(socket), uintptr(unsafe.Pointer(&address[0])), uintptr(size))
	})
	return err
}

// unixPath returns the path in an address, or "" if it has none. An abstract name belongs to the cell's network.
func unixPath(address []byte) string {
	if binary.NativeEndian.Uint16(address) != unix.AF_UNIX {
		return ""
	}
	path, _, _ := bytes.Cut(address[2:], []byte{0})
	return string(path)
}

// outside returns an IP address and port, if they are not the cell's own.
func outside(address []byte) (netip.AddrPort, bool) {
	var ip netip.Addr
	switch family := binary.NativeEndian.Uint16(address); {
	case family == unix.AF_INET && len(address) >= 8:
		ip = netip.AddrFrom4([4]byte(address[4:]))
	case family == unix.AF_INET6 && len(address) >= 24:
		ip = netip.AddrFrom16([16]byte(address[8:])).Unmap()
	default:
		return netip.AddrPort{}, false
	}
	own := ip.IsLoopback() || ip.IsUnspecified() || ip == CaptureAddress.Addr()
	return netip.AddrPortFrom(ip, binary.BigEndian.Uint16(address[2:])), !own
}

// capture connects a socket to the capture address, and sends first where it was meant to go.
func capture(socket int, to netip.AddrPort) error {
	port := int(CaptureAddress.Port())
	var address unix.Sockaddr = &unix.SockaddrInet4{Addr: CaptureAddress.Addr().As4(), Port: port}
	if family, _ := unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_DOMAIN); family == unix.AF_INET6 {
		address = &unix.SockaddrInet6{Addr: CaptureAddress.Addr().As16(), Port: port}
		_ = unix.SetsockoptInt(socket, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY, 0) // If it is bound, connecting fails.
	}
	err := unix.Connect(socket, address)
	if errors.Is(err, unix.EINPROGRESS) || errors.Is(err, unix.EINTR) {
		// On a loopback this takes no time. Connecting again gives the result.
		for err = unix.EINTR; errors.Is(err, unix.EINTR); {
			_, err = unix.Poll([]unix.PollFd{{Fd: int32(socket), Events: unix.POLLOUT}}, -1)
		}
		err = unix.Connect(socket, address)
	}
	if err != nil {
		return err
	}
	return unix.Sendto(socket, preamble(to), unix.MSG_NOSIGNAL, nil)
}

// connectToPath connects to the file that the caller would find, if it may.
func (c *call) connectToPath(socket int, path string) error {
	file, err := c.find(path)
	if err != nil {
		return err
	}
	defer unix.Close(file)
	tag, err := tagOf(int(c.thread))
	if err != nil {
		return err
	}
	if !c.sockets.mayReach(file, path, tag) {
		return unix.ECONNREFUSED // As for a socket that nobody listens on, which it may be.
	}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Connect(socket, &unix.SockaddrUnix{Name: descriptorPath(file)})
	}
	return err
}

func descriptorPath(fd int) string { return fmt.Sprint("/proc/self/fd/", fd) }

// find opens a path as the caller sees it. The file that is found is judged, so
// nothing rests on how it was found.
func (c *call) find(path string) (int, error) {
	proc := fmt.Sprint("/proc/", c.thread)
	if rest, ok := strings.CutPrefix(path, "/proc/self/fd/"); ok {
		return unix.Open(proc+"/fd/"+rest, unix.O_PATH|unix.O_CLOEXEC, 0)
	}
	if path[0] != '/' {
		folder := make([]byte, unix.PathMax)
		n, err := unix.Readlink(proc+"/cwd", folder)
		if err != nil {
			return 0, err
		}
		path = string(folder[:n]) + "/" + path
	}
	root, err := unix.Open(proc+"/root", unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	defer unix.Close(root)
	return unix.Openat2(root, path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT})
}

// noteListener records the file of a Unix socket that is about to listen as the caller's own.
func (c *call) noteListener() {
	socket, err := c.borrow()
	if err != nil {
		return
	}
	defer unix.Close(socket)
	tag, err := tagOf(int(c.thread))
	if family, _ := unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_DOMAIN); err != nil || family != unix.AF_UNIX {
		return
	}
	const openBoundFile = unix.SIOCPROTOPRIVATE // SIOCUNIXFILE
	if file, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(socket), openBoundFile, 0); errno == 0 {
		c.sockets.add(int(file), tag)
	}
}
