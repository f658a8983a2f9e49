package gateway

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"net"
	"time"
)

// longAgo, as a deadline, ends a read or a write that is under way.
var longAgo = time.Unix(1, 0)

// A bufferedConn keeps what was read ahead before a hijack.
type bufferedConn struct {
	net.Conn
	reader *bufio.Reader
}

func (c *bufferedConn) Read(p []byte) (int, error) {
	if c.reader.Buffered() > 0 {
		return c.reader.Read(p)
	}
	return c.Conn.Read(p)
}

// copyPatiently is io.Copy for a connection that is mostly idle. It waits with a small
// buffer, and holds a large one only while its reads would fill that.
func copyPatiently(to io.Writer, from io.Reader) (total int64, err error) {
	small := make([]byte, 2<<10)
	for buffer := small; err == nil; {
		var n int
		n, err = from.Read(buffer)
		if n > 0 {
			written, failed := to.Write(buffer[:n])
			total = total + int64(written)
			err = cmp.Or(failed, err)
		}
		if busy := n >= len(small) && err == nil; busy && len(buffer) == len(small) {
			buffer = buffers.Get()
		} else if !busy && len(buffer) > len(small) {
			buffers.Put(buffer)
			buffer = small
		}
	}
	if err == io.EOF {
		return total, nil
	}
	return total, err
}

// closeWrite ends one direction of a connection.
func closeWrite(conn net.Conn) error {
	switch c := conn.(type) {
	case *bufferedConn:
		return closeWrite(c.Conn)
	case interface{ CloseWrite() error }:
		return c.CloseWrite()
	}
	return errors.ErrUnsupported
}
