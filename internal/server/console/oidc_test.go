package console_test

import (
	"fmt"
	"testing"

	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/identity/identitytest"
)

// The refusals of this flow are tested in package identity, without a browser.
func TestABrowserSignsInWithAnIssuer(t *testing.T) {
	w, issuer := newWorld(t), identitytest.NewIssuer(t)
	issuer.SignsIn("", func() identitytest.Claims { return identitytest.Claims{} })
	w.WriteConfig(fmt.Sprintf(`oidc: {sso: {issuer: %q, audience: zanjir, console: {client_id: console}, principals: [{match: {sub: "*"}, name: "user:{sub}", allow: web.read}]}}`, issuer.URL))
	must.Get(0, w.Node.Reload())
	own := w.open(w.Owner.As(issuer.JWT()), "Read the docs", "web.read")

	b := w.chromium()
	b.click("[aria-label='Sign out']", "")
	b.sees("h1", "Sign in")
	b.visit("/tasks/" + own.TaskID)
	b.click("a", "Sign in with sso")
	b.sees("h1", "Read the docs")
	b.sees(".facts", "by subject-1 of "+issuer.URL)
}
