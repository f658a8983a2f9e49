package lineage

import (
	"encoding/binary"
	"errors"
	"net"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// OpenSockets returns a handle by which the sockets of this thread's network namespace can be looked up.
func OpenSockets() (*os.File, error) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return nil, os.NewSyscallError("socket", err)
	}
	return os.NewFile(uintptr(fd), "sock_diag"), nil
}

// sockets asks the kernel about one socket at a time. Reading /proc/net/tcp instead
// walks the whole machine's table, which takes milliseconds. See sock_diag(7).
type sockets struct {
	mu   sync.Mutex
	file *os.File
}

// request is a struct nlmsghdr and a struct inet_diag_req_v2.
type request struct {
	unix.NlMsghdr
	Family, Protocol, Extensions, _ uint8
	States                          uint32
	SourcePort, DestinationPort     [2]byte
	Source, Destination             [16]byte
	Interface                       uint32
	Cookie                          [2]uint32
}

// inodeOffset is where a struct inet_diag_msg, behind its header, has the socket's inode.
const inodeOffset = unix.SizeofNlMsghdr + 68

var errNoSocket = errors.New("there is no such socket")

// peerInode returns the inode of the socket at the other end of a connection that was accepted here.
func (s *sockets) peerInode(conn net.Conn) (uint32, error) {
	from, isTCP := conn.RemoteAddr().(*net.TCPAddr)
	to, _ := conn.LocalAddr().(*net.TCPAddr)
	if !isTCP {
		return 0, errNoSocket
	}
	const all = ^uint32(0)
	r := request{Family: unix.AF_INET6, Protocol: unix.IPPROTO_TCP, States: all, Cookie: [2]uint32{all, all}}
	r.NlMsghdr = unix.NlMsghdr{Len: uint32(binary.Size(r)), Type: unix.SOCK_DIAG_BY_FAMILY, Flags: unix.NLM_F_REQUEST}
	if from.IP.To4() != nil {
		r.Family = unix.AF_INET
	}
	binary.BigEndian.PutUint16(r.SourcePort[:], uint16(from.Port))
	binary.BigEndian.PutUint16(r.DestinationPort[:], uint16(to.Port))
	copy(r.Source[:], from.AddrPort().Addr().Unmap().AsSlice())
	copy(r.Destination[:], to.AddrPort().Addr().Unmap().AsSlice())

	s.mu.Lock()
	defer s.mu.Unlock()
	if err := binary.Write(s.file, binary.NativeEndian, r); err != nil {
		return 0, err
	}
	answer := make([]byte, 1024)
	n, err := s.file.Read(answer)
	if err != nil {
		return 0, err
	}
	if n < inodeOffset+4 || binary.NativeEndian.Uint16(answer[4:]) != unix.SOCK_DIAG_BY_FAMILY {
		return 0, errNoSocket
	}
	// A socket that its process has closed has no inode.
	if inode := binary.NativeEndian.Uint32(answer[inodeOffset:]); inode != 0 {
		return inode, nil
	}
	return 0, errNoSocket
}
