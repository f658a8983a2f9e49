package authority

import (
	"cmp"
	"context"
	"maps"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/catalog"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/permission"
	"github.com/zanjir/zanjir/internal/text/refang"
	"github.com/zanjir/zanjir/internal/token"
)

// readBlockSubject gives a block its subject, in the one form that requests are matched by.
// A block that could never match would pass for protection, so what is unknown is refused.
func (a *Authority) readBlockSubject(ctx context.Context, c identity.Caller, r zanjir.BlockRequest,
	b *task.Blocked) (err error) {
	subject := strings.TrimSpace(r.Subject)
	credential := strings.TrimPrefix(strings.TrimSpace(r.Credential), "secret:")
	if (subject == "") == (credential == "") || token.In(subject+" "+credential) {
		return refusal.New(refusal.InvalidRequest,
			"give either a subject (HOST, *.HOST, a task's or a grant's id, a principal, or *) or the name of a credential")
	}
	if _, id, ref, ok := task.ParseAny(subject, task.TaskPrefix, task.GrantPrefix); ok {
		b.Subject = subject
		b.Principal, err = a.controller(ctx, c, id, ref)
		return err
	}
	if err := c.Require(identity.Responder); err != nil {
		return err
	}
	var principal *task.Principal
	var principals, secrets []string
	if err := a.ledger.ReadCurrent(ctx, task.SystemID, func(s *task.State) {
		if subject != "" {
			principal = s.System.Named(subject)
		}
		principals = slices.Sorted(maps.Keys(s.System.Principals))
		secrets = slices.Sorted(maps.Keys(s.System.Secrets))
	}); err != nil {
		return err
	}
	_, port := task.SplitTarget(subject)
	switch {
	case credential != "":
		b.Credential = credential
		return knownCredential(credential, slices.Concat(a.config().CredentialNames(), secrets, []string{"own"}))
	case principal != nil:
		b.Subject = principal.Name
		b.Principal = principal.Name
	case subject == "*" || a.isServiceTarget(subject) && port == "":
		b.Subject = subject
	case task.CheckName(subject) == nil && strings.Trim(port, ":0123456789") != "" && !strings.Contains(subject, "::"):
		return refusal.New(refusal.NotFound, "there is no principal %.100q: the nearest is %s",
			subject, permission.Nearest(subject, principals))
	default:
		b.Subject, err = a.blockedHosts(subject)
	}
	return err
}

// controller returns the principal of a task in which the caller may end a grant.
func (a *Authority) controller(ctx context.Context, c identity.Caller, id task.ID,
	ref task.Ref) (principal string, _ error) {
	refused := ledger.NoTask(id)
	err := a.ledger.ReadCurrent(ctx, id, func(s *task.State) {
		if s.Task != nil {
			principal = s.Task.Principal
			_, refused = controlled(s, c, ref)
		}
	})
	return principal, cmp.Or(c.ExplainPruned(err), refused)
}

func knownCredential(name string, known []string) error {
	if slices.Contains(known, name) {
		return nil
	}
	return refusal.New(refusal.NotFound, "there is no credential %.60q: the nearest is %s", name,
		permission.Nearest(name, known))
}

func (a *Authority) isServiceTarget(text string) bool {
	return slices.ContainsFunc(a.config().Services(), func(s *catalog.Service) bool { return s.Target == text })
}

// blockedHosts reads HOST, HOST:PORT or *.HOST.
func (a *Authority) blockedHosts(text string) (string, error) {
	refuse := func(why, form string) (string, error) {
		return "", refusal.New(refusal.InvalidRequest, "%.100q %s: write %s", text, why, form)
	}
	if address, err := netip.ParseAddr(text); err == nil && address.Is6() {
		text = "[" + text + "]"
	}
	if _, err := netip.ParsePrefix(text); err == nil {
		return refuse("is a range, and a block covers what requests name", "each host that `zanjir hosts` lists")
	}
	text = refang.Address(text)
	name, wild := strings.CutPrefix(text, "*.")
	if strings.Contains(name, "/") {
		if u, err := url.Parse("//" + name[strings.Index(name, "://")+1:]); err == nil {
			name = cmp.Or(u.Host, strings.Split(strings.Trim(u.Path, "/"), "/")[0])
		}
		return refuse("has a scheme or a path, and a block covers a whole host", name)
	}
	if strings.Contains(name, "*") {
		return refuse("has a * that is not a whole first label", "it like *."+strings.Trim(strings.ReplaceAll(name, "*", ""), "."))
	}
	host, port := task.SplitTarget(name)
	canonical, err := catalog.Target("https", name)
	if err != nil {
		return refuse("is not a host, a task, a grant or a principal",
			"a host like example.com, example.com:8443 or *.example.com")
	}
	if !wild && port == "" && !strings.ContainsAny(host, ".[") && host != "localhost" {
		if service, ok := a.config().Service(host); ok {
			return refuse("is a service", "its host, "+service.Target)
		}
		return refuse("is not a whole id or a full name",
			"the id of a task or a grant, or "+host+". with a final dot if it is a host")
	}
	if _, kept := task.SplitTarget(canonical); port != "" && port != ":" && kept == "" {
		canonical += ":443" // It was given, so the block is not for every port.
	}
	if wild {
		return "*." + canonical, nil
	}
	return canonical, nil
}
