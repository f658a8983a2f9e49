package gateway

import (
	"context"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/zanjir/zanjir/internal/refusal"
)

// A guard keeps web.* from private addresses and from the gateway itself.
//
// control is the guard proper: it sees the address that is dialled, whatever a
// name resolved to before. inspect looks ahead, so that the record says denied.
type guard struct {
	allowed []netip.Prefix
	own     []net.Addr

	mu     sync.RWMutex
	passed map[string]time.Time
}

// reserved are the ranges, beyond those that netip knows, that are not the public internet.
var reserved = prefixes("0.0.0.0/8", "100.64.0.0/10", "192.0.0.0/24", "198.18.0.0/15", "240.0.0.0/4",
	"::/96", "64:ff9b:1::/48", "100::/64", "2001::/32", "fec0::/10")

var nat64, sixToFour = netip.MustParsePrefix("64:ff9b::/96"), netip.MustParsePrefix("2002::/16")

func prefixes(texts ...string) (all []netip.Prefix) {
	for _, text := range texts {
		all = append(all, netip.MustParsePrefix(text))
	}
	return all
}

func within(ranges []netip.Prefix, ip netip.Addr) bool {
	return slices.ContainsFunc(ranges, func(p netip.Prefix) bool { return p.Contains(ip) })
}

func private(ip netip.Addr) bool {
	// These two carry an IPv4 address, which is where the packets end up.
	b := ip.As16()
	if nat64.Contains(ip) {
		ip = netip.AddrFrom4([4]byte(b[12:]))
	} else if sixToFour.Contains(ip) {
		ip = netip.AddrFrom4([4]byte(b[2:]))
	}
	return !ip.IsGlobalUnicast() || ip.IsPrivate() || within(reserved, ip)
}

func (g *guard) judge(address netip.AddrPort) *refusal.Error {
	ip := address.Addr().Unmap().WithZone("")
	if g.isOwn(ip, address.Port()) {
		return refusal.New(refusal.PrivateAddress, "%s is the gateway itself: call it directly, not through its own proxy", address)
	}
	if private(ip) && !within(g.allowed, ip) {
		return refusal.New(refusal.PrivateAddress, "this leads to %s, a private address, which web.* does not reach: configure it as a service, or list it in network.allow_private", ip)
	}
	return nil
}

func (g *guard) isOwn(ip netip.Addr, port uint16) bool {
	return slices.ContainsFunc(g.own, func(a net.Addr) bool {
		listener := a.(*net.TCPAddr).AddrPort()
		if listener.Port() != port {
			return false
		} else if !listener.Addr().Unmap().IsUnspecified() {
			return ip == listener.Addr().Unmap() || ip.IsUnspecified()
		}
		local, err := net.InterfaceAddrs()
		return err != nil || ip.IsLoopback() || ip.IsUnspecified() || slices.ContainsFunc(local, func(a net.Addr) bool {
			n, ok := a.(*net.IPNet)
			return ok && n.IP.Equal(ip.AsSlice())
		})
	})
}

func (g *guard) control(_, address string, _ syscall.RawConn) error {
	parsed, err := netip.ParseAddrPort(address)
	if err != nil {
		return err
	}
	if why := g.judge(parsed); why != nil {
		return why
	}
	return nil
}

// cleared reports whether inspect has lately passed a host.
func (g *guard) cleared(u *url.URL) bool {
	g.mu.RLock()
	defer g.mu.RUnlock()
	return time.Since(g.passed[hostPort(u)]) < time.Minute
}

// inspect refuses a host of which no address could be dialled. One that does not
// resolve passes, to fail as an upstream or to be resolved by an onward proxy.
func (g *guard) inspect(ctx context.Context, u *url.URL) *refusal.Error {
	_, portText, _ := net.SplitHostPort(hostPort(u))
	port, _ := strconv.ParseUint(portText, 10, 16)
	ips, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", u.Hostname())
	var why *refusal.Error
	for _, ip := range ips {
		why = g.judge(netip.AddrPortFrom(ip, uint16(port)))
		if why == nil {
			break
		}
	}
	if why == nil && len(ips) > 0 {
		g.mu.Lock()
		defer g.mu.Unlock()
		if len(g.passed) >= 4096 || g.passed == nil {
			g.passed = map[string]time.Time{}
		}
		g.passed[hostPort(u)] = time.Now()
	}
	return why
}
