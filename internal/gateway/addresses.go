package gateway

import (
	"net"
	"net/http"
	"net/http/httptrace"
	"os"

	"github.com/zanjir/zanjir/internal/task"
)

// NodeName is what the record and the other nodes call the one that listens at an address.
func NodeName(listener net.Addr) string {
	host, _ := os.Hostname()
	_, port, _ := net.SplitHostPort(listener.String())
	return net.JoinHostPort(host, port)
}

// noteAddresses records the two ends of the connection upstream, by which its other party can ask about it.
func noteAddresses(o *task.Outcome, upstream net.Conn) {
	o.Local = upstream.LocalAddr().String()
	o.Remote = upstream.RemoteAddr().String()
}

// notingAddresses returns a request that does so for the connection that it is sent on.
func notingAddresses(o *task.Outcome, out *http.Request) *http.Request {
	trace := &httptrace.ClientTrace{GotConn: func(got httptrace.GotConnInfo) { noteAddresses(o, got.Conn) }}
	return out.WithContext(httptrace.WithClientTrace(out.Context(), trace))
}
