//go:build !linux

package lineage

import (
	"errors"
	"net"
	"os"

	"github.com/zanjir/zanjir/internal/agent"
)

// A Tracer finds nothing on this system.
type Tracer struct{}

// Available reports whether processes can be traced here.
func Available() bool { return false }

// OpenSockets refuses.
func OpenSockets() (*os.File, error) { return nil, errors.ErrUnsupported }

// New returns a Tracer.
func New(int, *os.File) *Tracer { return &Tracer{} }

// Trace returns an empty report.
func (*Tracer) Trace(net.Conn) *agent.Report { return &agent.Report{} }
