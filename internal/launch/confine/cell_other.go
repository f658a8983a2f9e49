//go:build !linux

package confine

import (
	"errors"
	"net"
	"os"
)

// A Cell exists only on Linux.
type Cell struct{ Report Report }

var errNotLinux = errors.New("that needs Linux")

// Around returns 0.
func Around() (port int) { return 0 }

// MarkDescendants does nothing here.
func MarkDescendants() {}

// Marked returns false.
func Marked() bool { return false }

// New refuses.
func New(Options) (*Cell, error) { return nil, errNotLinux }

// Listen refuses.
func (*Cell) Listen(string) (net.Listener, error) { return nil, errNotLinux }

// ListenPacket refuses.
func (*Cell) ListenPacket(string) (net.PacketConn, error) { return nil, errNotLinux }

// Dial refuses.
func (*Cell) Dial(string) (net.Conn, error) { return nil, errNotLinux }

// Sockets refuses.
func (*Cell) Sockets() (*os.File, error) { return nil, errNotLinux }

// OpenInLayer refuses.
func (*Cell) OpenInLayer(string, int) (*os.File, error) { return nil, errNotLinux }

// Start refuses.
func (*Cell) Start(string, []string, []string) error { return errNotLinux }

// Pid returns 0.
func (*Cell) Pid() int { return 0 }

// Signal refuses.
func (*Cell) Signal(os.Signal) error { return errNotLinux }

// Wait refuses.
func (*Cell) Wait() (*os.ProcessState, error) { return nil, errNotLinux }

// Close does nothing.
func (*Cell) Close() {}
