package catalog

import (
	"cmp"
	"strings"
	"time"

	"github.com/zanjir/zanjir/internal/task/permission"
)

const defaultHopTTL = time.Minute

// A Hop describes the grant that a tool proxy gets for each call.
type Hop struct {
	Actor string
	// Scopes may end in "*".
	Scopes []string
	TTL    time.Duration
}

// hops comes after all the services are read, since a hop names the scopes of others.
func (d *decoder) hops(c *Catalog, services *node) {
	for _, s := range c.services {
		n := services.get(s.Name).get("hop")
		if n == nil {
			continue
		}
		d.keys(n, "actor", "allow", "ttl")
		s.Hop = &Hop{Actor: cmp.Or(d.text(n.get("actor")), s.Name), TTL: d.span(n.get("ttl"), defaultHopTTL)}
		for _, item := range d.list(d.need(n, "allow")) {
			scope := d.text(item)
			if strings.Contains(scope, ":") {
				d.fail(item, "a hop's allow names scopes alone, such as calendar.read: the limits on their fields are the caller's own")
			}
			_, err := permission.Expand([]string{scope}, c)
			d.check(item, err)
			s.Hop.Scopes = append(s.Hop.Scopes, scope)
		}
	}
}
