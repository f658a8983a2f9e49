package authority_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
)

func TestCeilings(t *testing.T) {
	w := newWorld(t)
	w.want("not_subset", errOf(w.open(w.principal("svc:new", ""), allow("repo.read"))), "ceiling")

	agent := w.principal("svc:agent", "", "repo.*:repo=a*", "mail.send")
	w.want("not_subset", errOf(w.open(agent, allow("repo.read"))))
	w.want("not_subset", errOf(w.open(agent, zanjir.Terms{Ask: []string{"mail.stream"}})))
	within, above := must.Get(w.open(agent, allow("repo.read:repo=api"))), must.Get(w.open(agent, allow("repo.*:repo=api")))
	asking := must.Get(w.open(agent, zanjir.Terms{Ask: []string{"mail.send"}}))

	lowered := must.Get(w.Owner.SetPrincipal(t.Context(), "svc:agent", zanjir.PrincipalChange{Allow: &[]string{"repo.read"}}))
	equal(t, "revoked", fmt.Sprint(lowered.Revoked), fmt.Sprint([]string{asking.TaskID, above.TaskID}))
	w.want("revoked", w.send(above.Token, "GET /repo/api"), "ceiling")
	w.want("", w.send(within.Token, "GET /repo/api"))

	w.want("invalid_request", errOf(w.Owner.SetPrincipal(t.Context(), "svc:agent", zanjir.PrincipalChange{Role: "admin", Allow: &[]string{"nope"}})))
	equal(t, "the role after a bad change", must.Get(agent.Self(t.Context())).Role, "member")
}

func TestPrincipalNames(t *testing.T) {
	w := newWorld(t)
	for _, name := range []string{"", "ana", "user:", "user:a b", `user:a"b`, "user:é", "anon:abc", "user:a\nb", "user:" + w.Owner.Credential} {
		w.want("invalid_request", errOf(w.Owner.AddPrincipal(t.Context(), zanjir.PrincipalRequest{Name: name})))
	}
	w.principal("ci:acme/api@main", "")
	w.want("conflict", errOf(w.Owner.AddPrincipal(t.Context(), zanjir.PrincipalRequest{Name: "ci:acme/api@main"})))
	equal(t, "tasks of a name with a slash", len(w.trace("ci:acme/api@main").Tasks), 0)
}

func TestKeyRotation(t *testing.T) {
	w := newWorld(t)
	rotate := func(name, overlap string) *zanjir.Client {
		return w.Owner.As(must.Get(w.Owner.RotateKey(t.Context(), name, zanjir.KeyRotation{Overlap: overlap})).Key)
	}
	first := w.principal("svc:agent", "")
	second := rotate("svc:agent", "1h")
	third := rotate("svc:agent", "1d")
	must.Get(first.Self(t.Context()))
	w.Advance(2 * time.Hour)
	w.want("unauthenticated", errOf(first.Self(t.Context())))
	must.Get(second.Self(t.Context()))
	rotate("svc:agent", "")
	w.want("unauthenticated", errOf(second.Self(t.Context())))
	w.want("unauthenticated", errOf(third.Self(t.Context())))

	owner := rotate(must.Get(w.Owner.Self(t.Context())).Principal, "")
	equal(t, "owner.key", strings.TrimSpace(string(must.Get(os.ReadFile(w.Home.OwnerKey())))), owner.Credential)
}

func TestThereIsAlwaysAnAdmin(t *testing.T) {
	w := newWorld(t)
	owner := must.Get(w.Owner.Self(t.Context())).Principal
	w.want("conflict", errOf(w.Owner.SetPrincipal(t.Context(), owner, zanjir.PrincipalChange{Role: "member"})))

	stolen := w.principal("user:stolen", "admin")
	must.Get(w.revoke(w.Owner, "user:stolen"))
	leaked := w.Owner
	must.Get(w.revoke(leaked, owner))
	w.want("unauthenticated", errOf(leaked.EnablePrincipal(t.Context(), owner)))
	w.want("revoked", errOf(stolen.EnablePrincipal(t.Context(), "user:stolen")))

	w.want("revoked", errOf(w.open(w.ownerByFile(), allow())))
	enabled := must.Get(w.ownerByFile().EnablePrincipal(t.Context(), owner))
	equal(t, "owner.key", w.ownerByFile().Credential, enabled.Key)
	must.Get(w.open(w.ownerByFile(), allow()))
	w.want("unauthenticated", errOf(leaked.Self(t.Context())))
}

func (w *world) ownerByFile() *zanjir.Client {
	return w.Owner.As(strings.TrimSpace(string(must.Get(os.ReadFile(w.Home.OwnerKey())))))
}

func TestRevokingTheLastAdminFallsBackOnTheOwner(t *testing.T) {
	w := newWorld(t)
	owner := must.Get(w.Owner.Self(t.Context())).Principal
	last := w.principal("user:last", "admin")
	must.Get(last.SetPrincipal(t.Context(), owner, zanjir.PrincipalChange{Role: "member"}))
	must.Get(w.revoke(last, "user:last"))
	w.want("revoked", errOf(last.EnablePrincipal(t.Context(), "user:last")))
	w.want("unauthenticated", errOf(w.Owner.EnablePrincipal(t.Context(), "user:last")))
	last = last.As(must.Get(w.ownerByFile().EnablePrincipal(t.Context(), "user:last")).Key)
	equal(t, "the owner's role afterwards", must.Get(w.ownerByFile().Self(t.Context())).Role, "member")

	must.Get(w.revoke(last, owner))
	equal(t, "the owner's key, as another admin gets it", must.Get(last.EnablePrincipal(t.Context(), owner)).Key, "")
}
