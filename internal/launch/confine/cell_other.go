//go:build !linux

package confine

import (
	"errors"
	"net"
	"os"
)

// A Cell exists only on Linux.
type Cell struct {
	Gateway     net.Listener
	UnixSockets bool
}

var errNotLinux = errors.New("that needs Linux: use a Linux virtual machine, or a gateway on another host and a firewall that leaves no other way out")

// Main does nothing here.
func Main() {}

// Around returns 0.
func Around() (port int) { return 0 }

// New refuses.
func New(Options) (*Cell, error) { return nil, errNotLinux }

// Start refuses.
func (*Cell) Start(string, []string, []string) error { return errNotLinux }

// Signal refuses.
func (*Cell) Signal(os.Signal) error { return errNotLinux }

// Wait refuses.
func (*Cell) Wait() (*os.ProcessState, error) { return nil, errNotLinux }

// Close does nothing.
func (*Cell) Close() {}
