package console

import (
	"cmp"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/query"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/token"
)

var (
	idShape = regexp.MustCompile(`[a-z]{3}_[a-z0-9]+`)
	cutID   = regexp.MustCompile(`^(tsk|grt|stp|act|apr)_[^.]*\.?$`)
)

// idIn returns the most particular id in a text, such as a header or a line of a
// log. An agent chooses its own URLs and headers, and can put any id in them. So
// none is taken from a lone address, and the ids of several tasks are refused.
func idIn(text string) (string, error) {
	bare := strings.TrimRight(text, ".")
	if _, err := query.Host(text); err == nil && strings.ContainsAny(bare, "./") && !strings.Contains(text, `"`) {
		return "", nil
	}
	var best string
	var of task.ID
	for _, prefix := range linked {
		for _, word := range idShape.FindAllString(text, -1) {
			id, _, ok := task.Parse(prefix, word)
			if !ok {
				continue
			}
			best = cmp.Or(best, word)
			of = cmp.Or(of, id)
			if id != of {
				return "", refusal.New(refusal.InvalidRequest,
					"that text holds the ids of several tasks: paste one id, or only the Zanjir-Attribution header")
			}
		}
	}
	return best, nil
}

// ownPage returns the page that a link to this console leads to, or "" for any other text.
func (c *Console) ownPage(v *visit, text string) string {
	u, err := url.Parse(strings.TrimRight(text, ".,;)"))
	if err != nil || u.Host == "" || u.Host != v.r.Host && u.Host != c.URL.Host {
		return ""
	}
	page := basePattern.ReplaceAllString(u.RequestURI(), "")
	return "/" + strings.TrimLeft(page, "/")
}

func (c *Console) search(v *visit) error {
	text := strings.Trim(v.Param("q"), "\ufeff\u200b\"'`<> ")
	if token.In(text) {
		return refusal.New(refusal.InvalidRequest,
			"that holds a key or a token, which is now in this browser's history: search by an id, and revoke what it proves")
	}
	v.Search = text
	if page := c.ownPage(v, text); page != "" {
		return v.redirect(page)
	}
	switch id, err := idIn(text); {
	case err != nil:
		return err
	case text == "":
		return v.redirect("/")
	case id != "":
		return v.redirect(pageOf(id))
	case strings.HasPrefix(text, task.BlockPrefix):
		return v.redirect("/blocks#" + url.PathEscape(strings.TrimSuffix(text, ".")))
	case cutID.MatchString(text):
		return refusal.New(refusal.NotFound, "%.60q is not a whole id: copy all of it", text)
	}
	word := strings.TrimSuffix(text, ".")
	principal, noPrincipal := c.Query.PrincipalNamed(v.r.Context(), v.Caller, word)
	if noPrincipal == nil {
		return v.redirect(pageOf(principal.Name))
	}
	if name, marked := strings.CutPrefix(word, "secret:"); marked || c.Query.IsCredential(name) {
		return c.visits(v, zanjir.WhyQuery{Credential: name})
	}
	if _, err := query.Host(text); err == nil {
		return c.visits(v, zanjir.WhyQuery{Target: text})
	}
	named, err := c.Query.Named(v.r.Context(), v.Caller, word)
	switch {
	case err != nil:
		return err
	case len(named) > 0:
		return v.showNamed(word, named)
	case strings.Contains(text, ":") && !strings.ContainsAny(text, "/ "):
		return noPrincipal
	default:
		return refusal.New(refusal.InvalidRequest,
			"%.100q is not a host, a URL, an id, a principal, a recent actor's name or a whole Zanjir-Attribution header", text)
	}
}

// showNamed leads to the one grant or tool call with a name, or lists several.
func (v *visit) showNamed(name string, named []query.Named) error {
	if len(named) == 1 {
		return v.redirect(pageOf(named[0].Step.ID))
	}
	v.Title = name
	return v.show("named", struct {
		*visit
		Named []query.Named
	}{v, named})
}

type visitsPage struct {
	*visit
	*query.Visits
	// Target or Credential is what was searched for, and Host is the target without its path.
	Target, Credential, Host string
	Began                    time.Time
	Near                     []zanjir.Host
	// Blockable are the hosts to offer a block of.
	Blockable []string
	// HasPath says that only a part of the host was searched, and Word that the text may not be meant as a host.
	HasPath, Word bool
}

// Within returns the address of a task's page, with the search as its filter.
func (p *visitsPage) Within(id string, more ...string) string {
	return link(pageOf(id), url.Values{"target": {p.Target}, "credential": {p.Credential}}, more...)
}

// blockable returns the host that was searched for. A block matches targets, so for an address it
// returns those reached.
func (p *visitsPage) blockable() (hosts []string) {
	name, _ := task.SplitTarget(p.Host)
	if _, err := netip.ParseAddr(strings.Trim(name, "[]")); err != nil || len(p.Tasks) == 0 {
		return []string{p.Host}
	}
	for _, t := range p.Tasks {
		for _, path := range t.Paths {
			for _, d := range path.Deeds {
				if host, _ := task.SplitTarget(d.Target.Target); host != "" && !slices.Contains(hosts, host) {
					hosts = append(hosts, host)
				}
			}
		}
	}
	return first(hosts, 3)
}

// visits shows who reached a place, or used a credential.
func (c *Console) visits(v *visit, q zanjir.WhyQuery) (err error) {
	ctx := v.r.Context()
	v.Title = cmp.Or(q.Target, q.Credential)
	p := &visitsPage{
		visit: v, Target: q.Target, Credential: q.Credential, Began: c.began,
		HasPath: query.HasPath(q.Target), Word: q.Target != "" && !strings.ContainsAny(q.Target, ".:/"),
	}
	p.Host, _ = query.Host(q.Target)
	if q.Page, err = v.window(); err == nil {
		p.Visits, err = c.Query.Visits(ctx, v.Caller, q)
	}
	if err := c.inPlace(v, err); err != nil {
		return err
	}
	p.Visits = cmp.Or(p.Visits, &query.Visits{})
	if v.Blocks, err = c.Query.BlocksOn(ctx, v.Caller, q.Target, q.Credential, ""); err != nil {
		return err
	}
	p.Blockable = p.blockable()
	v.Live = len(p.Tasks) > 0
	if v.Live || len(p.Pruned) > 0 || q.Target == "" || v.Mistake != nil {
		return v.show("visits", p)
	}
	name := strings.TrimSuffix(q.Target, ".")
	named, err := c.Query.Named(ctx, v.Caller, name)
	if err != nil {
		return err
	}
	if len(named) > 0 {
		return v.showNamed(name, named)
	}
	// Another port or a subdomain must not pass for an all-clear.
	recent, err := c.Query.Activity(ctx, v.Caller, spans[len(spans)-1].length)
	if err != nil {
		return err
	}
	name, _, _ = strings.Cut(strings.TrimPrefix(strings.TrimPrefix(p.Host, "*."), "www."), ":")
	for _, host := range recent.Seen {
		if strings.Contains(host.Target, name) && len(p.Near) < listed {
			p.Near = append(p.Near, host)
		}
	}
	return v.show("visits", p)
}
