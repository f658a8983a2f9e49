// Package config turns the files in a home into settings and a catalog.
//
// It reads all of them or none: an error names the file, line and column of its
// cause, and never quotes a value, which may be a secret in the wrong place.
// A Config never changes once it is loaded. The server holds the one pointer to
// the Config in force, and every other part asks it for that.
package config

import (
	"crypto/x509"
	"net/netip"
	"net/url"
	"time"

	"github.com/zanjir/zanjir/internal/catalog"
	"github.com/zanjir/zanjir/internal/identity/oidc"
	"github.com/zanjir/zanjir/internal/task"
)

// A Config is one version of the configuration. Callers must not change it.
type Config struct {
	*catalog.Catalog
	// Version is a hash of what the files mean, whatever their layout.
	Version string
	// Stamp is that of the files that it was read from, and Revision is that of its Stored part.
	Stamp        string
	Revision     uint64
	Network      Network
	ApprovalWait time.Duration
	Alerts       []*Alert
	// Webhook is nil if there is none.
	Webhook   *Webhook
	Witnesses []Witness
	Limits    task.Limits
	// Connections and Memory are the most that one task may hold of a node: requests and tunnels, and bytes of bodies.
	Connections, Memory int64
	OIDC                oidc.Providers
	// Elsewhere lists the links in the configuration, and its jwks files. They may
	// lie outside the home, and whoever can write one can give itself authority.
	Elsewhere []string

	profiles map[string]Profile
	// builtInCoding says that the coding profile is zanjir's own, whose parameters are optional.
	builtInCoding bool
}

// Network says how the gateway reaches upstreams.
type Network struct {
	AllowPrivate []netip.Prefix
	// Roots is the PEM text of ca_file. RootCAs adds it to the system's, and is nil without it.
	Roots   []byte
	RootCAs *x509.CertPool
	Proxy   *url.URL
}
