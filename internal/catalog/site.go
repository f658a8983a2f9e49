package catalog

import (
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/publicsuffix"

	"github.com/zanjir/zanjir/internal/refusal"
)

// A site is one place where a service answers: its url, or another host that its routes name.
type site struct {
	service *Service
	origin  origin
	// subdomain, if set, says that the site is every host below origin's. It names the field for their labels.
	subdomain string
	// base and looseBase are the segments of its URL's path.
	base, looseBase []string
	routes          router
	// shared leaves the requests that no route takes to the built-in scopes.
	shared bool
}

var subdomainHost = regexp.MustCompile(`^\{([A-Za-z][\w.-]*)\}\.(.+)$`)

// parseSite reads the SCHEME://HOST with which a route may begin.
func parseSite(scheme, host string) (*site, error) {
	s := &site{shared: true}
	if match := subdomainHost.FindStringSubmatch(host); match != nil {
		s.subdomain = match[1]
		host = match[2]
	}
	o, refused := parseOrigin(scheme, host)
	if refused != nil {
		return nil, errors.New("write a route's host like https://uploads.example.com or https://{tenant}.example.com")
	}
	if suffix, icann := publicsuffix.PublicSuffix(o.host); s.subdomain != "" && icann && suffix == o.host {
		return nil, errors.New("anyone can own a host below this domain, and would get the credential: name your own")
	}
	s.origin = o
	return s, nil
}

// at returns the site's origin for a request to o: its own, or with the request's subdomain.
func (s *site) at(o origin) origin {
	own := s.origin
	if s.subdomain != "" && strings.HasSuffix(o.host, "."+own.host) {
		own.host = o.host
	} else if s.subdomain != "" {
		own.host = ""
	}
	return own
}

// sitesAt lists the sites that may take a request to a host, the most specific first.
func (c *Catalog) sitesAt(host string) []*site {
	sites := c.hosts[host]
	for domain := host; len(c.domains) > 0 && domain != ""; {
		_, domain, _ = strings.Cut(domain, ".")
		sites = append(slices.Clip(sites), c.domains[domain]...)
	}
	return sites
}

// findSite returns the site with the longest base path that the request is
// under. If it is under one only as some servers read it, it is refused.
func findSite(sites []*site, method string, o origin, p reading) (*site, *refusal.Error) {
	var resembled *site
	for _, s := range sites {
		switch own := s.at(o); {
		case !own.near(o) || s.shared && !s.mayRoute(method, p):
		case own == o && hasPrefix(p.exact, s.base):
			if resembled == nil || len(resembled.base) == len(s.base) {
				return s, nil
			}
		case resembled == nil && (hasPrefix(p.loose, s.looseBase) || hasPrefix(p.flat, s.looseBase)):
			resembled = s
		}
	}
	if resembled == nil {
		return nil, nil
	}
	own := resembled.at(o)
	address := &url.URL{Scheme: own.scheme, Host: own.target()}
	if resembled == &resembled.service.site {
		address = resembled.service.URL
	}
	return resembled, ambiguous("this URL may reach the service %s by another spelling: begin it with exactly %s",
		resembled.service.Name, address)
}

// mayRoute reports whether any server could take a whole path for one of the site's routes.
func (s *site) mayRoute(method string, p reading) bool {
	v := s.routes.verb(strings.ToUpper(method))
	finds := func(t *tree, segments, base []string) bool {
		return segments != nil && hasPrefix(segments, base) && t.find(v, segments[len(base):]) != nil
	}
	return finds(&s.routes.exact, p.exact, s.base) ||
		finds(&s.routes.loose, p.loose, s.looseBase) || finds(&s.routes.loose, p.flat, s.looseBase)
}
