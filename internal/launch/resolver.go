package launch

import (
	"net"
	"net/netip"
	"regexp"
	"strings"
	"sync"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/zanjir/zanjir/internal/launch/confine"
)

// A resolver gives every name an address that it makes up, and asks nobody. So no
// query leaves the cell, and the gateway learns the name when a client connects.
type resolver struct {
	mu        sync.Mutex
	last      netip.Addr
	addresses map[string]netip.Addr
	names     map[netip.Addr]string
}

func newResolver() *resolver {
	return &resolver{last: confine.CaptureAddress.Addr(), addresses: map[string]netip.Addr{}, names: map[netip.Addr]string{}}
}

func isLocalhost(name string) bool {
	return name == "localhost" || strings.HasSuffix(name, ".localhost")
}

// addressOf gives the oldest address to a new name once all are taken.
func (r *resolver) addressOf(name string) netip.Addr {
	if isLocalhost(name) {
		return netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if address, known := r.addresses[name]; known {
		return address
	}
	r.last = r.last.Next()
	if !confine.MadeUp.Contains(r.last) {
		r.last = confine.CaptureAddress.Addr().Next()
	}
	delete(r.addresses, r.names[r.last])
	r.addresses[name] = r.last
	r.names[r.last] = name
	return r.last
}

// nameOf returns "" for an address that was not made up here.
func (r *resolver) nameOf(address netip.Addr) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.names[address]
}

func (r *resolver) serve(conn net.PacketConn) {
	query := make([]byte, 1500)
	for {
		n, client, err := conn.ReadFrom(query)
		if err != nil {
			return
		}
		if answer, err := r.answer(query[:n]); err == nil {
			_, _ = conn.WriteTo(answer, client)
		}
	}
}

var hostName = regexp.MustCompile(`^[a-z0-9_.-]+$`)

// answer has a record only for a question of type A.
func (r *resolver) answer(query []byte) ([]byte, error) {
	var parser dnsmessage.Parser
	asked, err := parser.Start(query)
	if err != nil {
		return nil, err
	}
	question, err := parser.Question()
	if err != nil {
		return nil, err
	}
	answer := dnsmessage.Message{Questions: []dnsmessage.Question{question}, Header: dnsmessage.Header{
		ID: asked.ID, Response: true, RecursionDesired: asked.RecursionDesired, RecursionAvailable: true,
	}}
	name := strings.ToLower(strings.TrimSuffix(question.Name.String(), "."))
	if !hostName.MatchString(name) {
		answer.RCode = dnsmessage.RCodeNameError
	} else if question.Type == dnsmessage.TypeA {
		answer.Answers = []dnsmessage.Resource{{
			Header: dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET, TTL: 60},
			Body:   &dnsmessage.AResource{A: r.addressOf(name).As4()},
		}}
	}
	return answer.Pack()
}
