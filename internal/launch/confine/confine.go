// Package confine runs a command that can reach the gateway and nothing else.
//
// A [Cell] is a set of Linux namespaces whose first process, the keeper, is this
// same program. It needs no privilege, and promises:
//
//   - The network is a loopback of the cell's own. One port on it leads out,
//     to whoever accepts on [Cell.Gateway].
//   - No Unix socket outside the cell can be reached, by any name.
//   - The hidden paths cannot be read, changed or moved.
//   - No process outside can be seen, and nothing outlives the command.
//
// A cell is whole or is refused: no promise is dropped to suit a kernel.
//
// Sockets with a path are closed by Landlock where it can tell a cell's own from
// the others, and otherwise by a filter that lets the command make none. Landlock
// also forbids mounts, so a cell within such a cell shares its parent's files and
// process ids, and Landlock keeps the two sets of processes apart.
package confine

import (
	"net"
	"strconv"
)

// AsRoot is what a cell cannot promise to root.
const AsRoot = "as root, a confined command can still change the system's files, and get out that way: run it as an ordinary user"

// Options describe a cell.
type Options struct {
	// Port is where the gateway appears on the cell's loopback.
	Port int
	// Hidden lists absolute paths. They need not exist.
	Hidden []string

	// noLandlock makes the cell as an older kernel would.
	noLandlock bool
}

// GatewayAddress is where a command in a cell finds the gateway.
func GatewayAddress(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }

// ProxyAddress is the proxy for a command in a cell. It leads to the cell's own
// loopback servers, and for all else to the gateway.
func ProxyAddress(port int) string { return net.JoinHostPort("127.0.0.2", strconv.Itoa(port)) }
