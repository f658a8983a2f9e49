// Package confine runs a command that can reach nothing but what its launcher hands it.
//
// A [Cell] is a set of Linux namespaces whose first process, the keeper, is this
// same program. It needs no privilege, and promises:
//
//   - The network is a loopback of the cell's own. A TCP connection to any other
//     address arrives at [CaptureAddress], where the launcher may listen.
//   - No Unix socket outside the cell can be reached, unless it is named.
//   - The working folder is real, except for what is run or obeyed later. Writes to
//     the home's dot-folders and to temporary folders go to a private layer. All
//     else is read-only.
//   - Secrets and well-known credentials cannot be read.
//   - No process outside can be seen, and nothing outlives the command.
//
// A cell is whole or is refused: no promise is dropped to suit a kernel.
//
// The launcher plans the files as a list of rules (view_linux.go), which the keeper
// mounts (mount_linux.go). The launcher also makes each connection on the command's
// behalf (supervisor_linux.go). Landlock could close the host's sockets too, but it
// forbids mounts, and an agent's own sandbox needs them.
//
// A cell within a cell starts from its parent's files, and so shares the layers. Linux
// allows a process one supervisor, so the outermost launcher serves all of them.
package confine

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"strconv"
)

// AsRoot is what a cell cannot promise to root.
const AsRoot = "as root, a command that sets out to escape can mount a /proc of its own and change the " +
	"kernel's settings: run it as an ordinary user"

// ErrNoNamespaces is the kernel's refusal to make or to use a user namespace.
var ErrNoNamespaces = errors.New("this system does not allow user namespaces")

// Options describe a cell. Every path is absolute.
type Options struct {
	// Port is where the gateway appears on the cell's loopback. It is told to launchers inside.
	Port int
	// Folder is the working folder.
	Folder string
	// Env is the environment before anything is dropped. It says where the home and the caches are.
	Env []string
	// Layers is a folder in which the private layers are kept.
	Layers string
	// Seed is another such folder. What a run with it kept is copied to this cell's layers.
	Seed string
	// Hide lists more paths to treat as credentials.
	Hide []string
	// Folders are added to Write, but for those that cannot be.
	Folders []string
	// Detached gives the cell a session of its own, with no terminal.
	Detached bool
	// Secrets are hidden, whatever else is named. They need not exist.
	Secrets []string
	// Write lists real, writable paths, Read those to uncover, and Sockets those of the host to reach.
	Write, Read, Sockets []string
	// Replace maps a path in the cell to the file, or the writable folder, that takes its place.
	Replace map[string]string
	// StandIns maps login files to what the command finds in their place. The real ones stay as they are.
	StandIns map[string][]byte
	// Streams are the command's standard input, output and error.
	Streams [3]*os.File
}

// A Report says what the command ran into. It is complete once the cell is closed.
type Report struct {
	// Hidden lists the credentials that exist and were hidden.
	Hidden []string
	// Sockets lists the host's sockets that the command tried to reach.
	Sockets []string
	// Notes tell of writes that did not end up where the command put them.
	Notes []string
}

// A PathError is a path that an option names, and that cannot be opened.
type PathError struct {
	// Option is write, read or socket.
	Option, Path string
	Err          error
}

func (e *PathError) Error() string { return "--" + e.Option + " " + e.Path + ": " + e.Err.Error() }
func (e *PathError) Unwrap() error { return e.Err }

var (
	// MadeUp holds the addresses that names resolve to in a cell. RFC 2544 keeps them off the internet.
	MadeUp = netip.MustParsePrefix("198.18.0.0/15")
	// CaptureAddress is where a connection to an address outside arrives. It begins
	// with the address that was asked for, which [Destination] reads.
	CaptureAddress = netip.MustParseAddrPort("198.18.0.1:4")
)

// ResolverAddress is where a cell's programs send DNS queries. With no resolv.conf they do so too.
const ResolverAddress = "127.0.0.1:53"

// GatewayAddress is where a command in a cell finds the gateway.
func GatewayAddress(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }

// ProxyAddress is the proxy for a command in a cell.
func ProxyAddress(port int) string { return net.JoinHostPort("127.0.0.2", strconv.Itoa(port)) }

// preamble is an IPv6 address and a port.
func preamble(to netip.AddrPort) []byte {
	data, _ := netip.AddrPortFrom(netip.AddrFrom16(to.Addr().As16()), to.Port()).MarshalBinary()
	return data
}

// Destination reads, from a connection that arrived at [CaptureAddress], where it was meant to go.
func Destination(conn io.Reader) (netip.AddrPort, error) {
	data := make([]byte, net.IPv6len+2)
	if _, err := io.ReadFull(conn, data); err != nil {
		return netip.AddrPort{}, err
	}
	var to netip.AddrPort
	err := to.UnmarshalBinary(data)
	return netip.AddrPortFrom(to.Addr().Unmap(), to.Port()), err
}
