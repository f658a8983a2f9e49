package console

import (
	"cmp"
	"regexp"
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
	cutID   = regexp.MustCompile(`^(tsk|grt|stp|act|apr)_[^.]*$`)
)

// idIn returns the most particular id in a text, such as a header or a line of a
// log. An agent chooses its own URLs and headers, and can put any id in them. So
// none is taken from a lone address, and the ids of several tasks are refused.
func idIn(text string) (string, error) {
	if _, err := query.Host(text); err == nil && strings.ContainsAny(text, "./") && !strings.ContainsAny(text, ` "`) {
		return "", nil
	}
	var best string
	var of task.ID
	for _, prefix := range linked {
		for _, word := range idShape.FindAllString(text, -1) {
			if id, _, ok := task.Parse(prefix, word); ok {
				best = cmp.Or(best, word)
				of = cmp.Or(of, id)
				if id != of {
					return "", refusal.New(refusal.InvalidRequest, "that text holds the ids of several tasks: paste one id, or only the Zanjir-Attribution header")
				}
			}
		}
	}
	return best, nil
}

func (c *Console) search(v *visit) error {
	text := strings.Trim(v.Param("q"), "\ufeff\u200b\"'`<> ")
	if token.In(text) {
		return refusal.New(refusal.InvalidRequest, "that holds a key or a token, which is now in this browser's history: search by an id, and revoke what it proves")
	}
	v.Search = text
	switch id, err := idIn(text); {
	case err != nil:
		return err
	case text == "":
		return v.redirect("/")
	case id != "":
		return v.redirect(pageOf(id))
	case cutID.MatchString(text):
		return refusal.New(refusal.NotFound, "%.60q is not a whole id: copy all of it", text)
	}
	principal, noPrincipal := c.Query.PrincipalNamed(v.r.Context(), v.Caller, text)
	if noPrincipal == nil {
		return v.redirect(pageOf(principal.Name))
	}
	host, err := query.Host(text)
	switch {
	case err == nil:
		return c.visits(v, text, host)
	case strings.Contains(text, ":") && !strings.ContainsAny(text, "/ "):
		return noPrincipal
	default:
		return refusal.New(refusal.InvalidRequest, "%.100q is not a host, a URL, an id, a principal or a whole Zanjir-Attribution header", text)
	}
}

// visits shows who reached a host or a URL.
func (c *Console) visits(v *visit, target, host string) (err error) {
	v.Title = target
	p := struct {
		*visit
		Target, Host, Next string
		Visits             []query.Visit
		Began              time.Time
		Near               []query.Sighting
		// HasPath says that only a part of the host was searched, and Word that the text may not be meant as a host.
		HasPath, Word bool
	}{visit: v, Target: target, Host: host, Began: c.began, HasPath: query.HasPath(target), Word: !strings.ContainsAny(target, ".:/")}
	if p.Visits, p.Next, err = c.Query.Visits(v.r.Context(), v.Caller, target, v.Param("cursor")); err != nil {
		return err
	}
	v.Live = len(p.Visits) > 0
	if !v.Live {
		// A missing port or subdomain must not pass for an all-clear.
		recent, err := c.Query.Activity(v.r.Context(), v.Caller, spans[len(spans)-1].length)
		if err != nil {
			return err
		}
		name, _, _ := strings.Cut(strings.TrimPrefix(host, "www."), ":")
		for _, s := range recent.Seen {
			if strings.Contains(s.Target, name) && len(p.Near) < listed {
				p.Near = append(p.Near, s)
			}
		}
	}
	return v.show("visits", p)
}

func (c *Console) action(v *visit) (err error) {
	p := struct {
		*visit
		Action *zanjir.Action
		Chain  *zanjir.Chain
	}{visit: v}
	if p.Action, p.Chain, err = c.Query.Record(v.r.Context(), v.Caller, v.r.PathValue("id")); err != nil {
		return err
	}
	v.Title = p.Action.Method + " " + p.Action.Target
	v.Section = "tasks"
	return v.show("action", p)
}
