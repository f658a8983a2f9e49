package cluster

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/evidence"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/identity/identitytest"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/server"
	"github.com/zanjir/zanjir/internal/server/servertest"
)

// deaf is a store that passes on no notification.
type deaf struct{ ledger.Store }

type deafCluster struct{ ledger.Cluster }

func (d deaf) Cluster() ledger.Cluster           { return deafCluster{d.Store.Cluster()} }
func (deafCluster) Revocations() <-chan struct{} { return nil }

// pair starts two nodes. The second hears no notification, since nothing may depend on one.
func pair(t *testing.T, adjust ...func(*server.Options)) (a, b *servertest.Server, u *upstream) {
	t.Parallel()
	u = newUpstream(t)
	a = servertest.New(t, u.config(), servertest.OnPostgres(t))
	return a, a.Join(append(adjust, func(o *server.Options) { o.WrapStore = func(s ledger.Store) ledger.Store { return deaf{s} } })...), u
}

func TestStreamsAreCutWithoutNotifications(t *testing.T) {
	a, b, _ := pair(t)
	root := a.Open("shop.read", "shop.order")
	child, sibling := a.Spawn(root, "child", "shop.read"), a.Spawn(root, "sibling", "shop.read")
	cut, spared := get(stream(b.URL, child.Token, item()))(t), get(stream(b.URL, sibling.Token, item()))(t)
	get(revoke(t, a.Owner, child.GrantID))(t)
	returned := time.Now()
	within(t, "the cut", (<-cut).Sub(returned), time.Second)
	if *full {
		// Longer than a node trusts one look.
		time.Sleep(1500 * time.Millisecond)
		equal(t, "other streams cut", len(spared), 0)
	}
	get(a.Owner.CloseTask(t.Context(), root.TaskID))(t)
	returned = time.Now()
	within(t, "the cut after a close", (<-spared).Sub(returned), time.Second)
}

func TestNoNodeSendsAnOldSecret(t *testing.T) {
	a, b, u := pair(t)
	root := a.Open("bank.read")
	for i := range 5 {
		value := fmt.Sprint("the-secret-number-", i)
		get(a.Owner.SetSecret(t.Context(), "bank", value))(t)
		equal(t, "the action", act(b.URL, root.Token, "bank/accounts/1"), "ok")
		equal(t, "the credential", u.header("/accounts/1", "Authorization"), "Bearer "+value)
	}
	get(a.Owner.RemoveSecret(t.Context(), "bank"))(t)
	equal(t, "once it is removed", strings.HasSuffix(act(b.URL, root.Token, "bank/accounts/1"), "credential_unavailable"), true)
}

func TestPrincipalsChangeOnAllNodesAtOnce(t *testing.T) {
	a, b, _ := pair(t)
	ctx := t.Context()
	old := get(a.Owner.AddPrincipal(ctx, zanjir.PrincipalRequest{Name: "svc:job", Role: "admin", Allow: []string{"shop.*"}}))(t)
	wide, narrow := open(t, b.Owner.As(old.Key), terms("shop.order")), open(t, b.Owner.As(old.Key), terms("shop.read"))
	equal(t, "at first", act(b.URL, wide.Token, "shop/orders/1"), "ok")

	get(a.Owner.SetPrincipal(ctx, "svc:job", zanjir.PrincipalChange{Role: "member", Allow: &[]string{"shop.read"}}))(t)
	_, err := b.Owner.As(old.Key).Secrets(ctx)
	equal(t, "the old role", result(err), "403 forbidden")
	equal(t, "above the new ceiling", act(b.URL, wide.Token, "shop/orders/1"), revoked)
	equal(t, "within it", act(b.URL, narrow.Token, item()), "ok")

	current := get(a.Owner.RotateKey(ctx, "svc:job", zanjir.KeyRotation{}))(t)
	_, err = b.Owner.As(old.Key).Self(ctx)
	equal(t, "the old key", result(err), "401 unauthenticated")
	get(b.Owner.As(current.Key).Self(ctx))(t)

	get(revoke(t, a.Owner, "svc:job"))(t)
	_, err = b.Owner.As(current.Key).Self(ctx)
	equal(t, "a revoked principal's key", result(err), revoked)
	verdict := get(b.Owner.As(narrow.Token).Check(ctx, zanjir.CheckRequest{Method: "GET", URL: "https://shop.example/items/1"}))(t)
	equal(t, "a check of its token", verdict.Reason, "revoked")
	equal(t, "its token", act(b.URL, narrow.Token, item()), revoked)
}

func TestAnApprovalServesOneRequestAmongAllNodes(t *testing.T) {
	a, b, _ := pair(t)
	root := open(t, a.Owner, zanjir.Terms{Actor: "agent", Ask: []string{"shop.order"}})
	results := make(chan string, 4)
	order := func(node string) { results <- act(node, root.Token, "shop/orders/1") }
	answer := func(approve bool) {
		var pending []zanjir.Approval
		must.Eventually(t, "an approval is pending", func() bool {
			pending = get(a.Owner.Approvals(t.Context(), zanjir.ApprovalQuery{}))(t).Approvals
			return len(pending) > 0
		})
		get(a.Owner.Answer(t.Context(), pending[0].ID, zanjir.ApprovalAnswer{Approve: approve}))(t)
	}
	go order(b.URL)
	answer(true)
	equal(t, "a request that waits on another node", <-results, "ok")

	go order(a.URL)
	go order(b.URL)
	answer(true)
	equal(t, "the first of two", <-results, "ok")
	answer(false)
	equal(t, "the second", <-results, "403 approval_refused")
}

func TestAHopWorksAndEndsOnEveryNode(t *testing.T) {
	a, b, u := pair(t)
	root := a.Open("search.query", "shop.read")
	call := get(send(a.URL+"/s/search/queries/1?stream", root.Token))(t)
	hop := u.header("/queries/1", "Zanjir-Token")
	equal(t, "during the call", act(b.URL, hop, item()), "ok")
	equal(t, "the scope that was called", act(b.URL, hop, "search/queries/2"), "403 scope_not_granted")
	cut := get(stream(b.URL, hop, item()))(t)
	call.Body.Close()
	ended := time.Now()
	within(t, "its stream is cut", (<-cut).Sub(ended), time.Second)
	must.Eventually(t, "it is closed", func() bool { return act(b.URL, hop, item()) == "403 closed" })
}

func TestAProofIsSpentOnceAmongAllNodes(t *testing.T) {
	a, b, _ := pair(t)
	key, bound := identitytest.NewKey(), terms("shop.read")
	bound.DPoPKey = key.KeyID
	root := open(t, a.Owner, bound)
	for range 20 {
		// Both nodes are behind one name, so that one proof fits both.
		path := "/s/" + item()
		proof, results := key.Proof("GET", "http://gateway.example"+path, root.Token), make(chan string, 4)
		for _, node := range []string{a.URL, b.URL, a.URL, b.URL} {
			go func() {
				req, _ := http.NewRequest("GET", node+path, nil)
				req.Host, req.Header = "gateway.example", http.Header{"Authorization": {"DPoP " + root.Token}, "Dpop": {proof}}
				resp, err := client.Do(req)
				if err == nil {
					err = zanjir.ResponseError(resp)
					resp.Body.Close()
				}
				results <- result(err)
			}()
		}
		got := slices.Sorted(slices.Values([]string{<-results, <-results, <-results, <-results}))
		equal(t, "the answers", strings.Join(got, ", "), strings.Repeat("401 invalid_dpop_proof, ", 3)+"ok")
	}
}

func TestAllNodesExtendOneLog(t *testing.T) {
	a, b, _ := pair(t)
	root, ctx := a.Open("shop.read"), t.Context()
	keys := get(evidence.ParseKeys(get(b.Owner.SigningKeys(ctx))(t).Keys[0].Note))(t)
	kept := get(a.Owner.Checkpoint(ctx))(t)
	for i, nodes := range [][2]*servertest.Server{{a, b}, {b, a}, {b, b}, {a, b}} {
		equal(t, "an action", act(nodes[0].URL, root.Token, item()), "ok")
		bundle := get(nodes[1].Owner.Evidence(ctx, zanjir.EvidenceQuery{Task: root.TaskID, Earlier: kept.Size}))(t)
		verdict := get(evidence.Verify(bundle, evidence.Options{Keys: keys, Checkpoint: kept.Note}))(t)
		bundle.Close()
		equal(t, "actions in the bundle", verdict.Allowed, uint64(i+1))
		kept = get(nodes[1].Owner.Checkpoint(ctx))(t)
	}
}

func TestStatusListsTheNodes(t *testing.T) {
	a, b, u := pair(t)
	status := get(a.Owner.Status(t.Context()))(t)
	if len(status.Nodes) != 2 || len(status.Warnings) > 0 || status.Nodes[0].Name == status.Nodes[1].Name {
		t.Fatalf("%+v", status)
	}
	for _, node := range status.Nodes {
		equal(t, "a node", node.Version+" "+node.Catalog+" "+node.State, "test "+status.Catalog+" serving")
	}
	root := a.Open("shop.read")
	equal(t, "nodes shown to a token", len(get(a.Owner.As(root.Token).Status(t.Context()))(t).Nodes), 0)

	// Each node enforces its own catalog, and the record says which.
	b.WriteConfig(strings.Replace(u.config(), "/items/", "/goods/", 1))
	b.Misset(30 * time.Second)
	other := get(b.Owner.Reload(t.Context()))(t).Catalog
	equal(t, "the answers", act(a.URL, root.Token, item())+", "+act(b.URL, root.Token, item()), "ok, 403 no_route")
	actions := a.Actions(zanjir.ActionQuery{Task: root.TaskID})
	equal(t, "the catalogs recorded", actions[0].Catalog+" "+actions[1].Catalog, status.Catalog+" "+other)
	if warnings := fmt.Sprint(get(a.Owner.Status(t.Context()))(t).Warnings); !strings.Contains(warnings, "catalogs differ") || !strings.Contains(warnings, "set the clocks") {
		t.Errorf("the warnings are %s", warnings)
	}

	must.Do(t, b.Node.Close())
	status = get(a.Owner.Status(t.Context()))(t)
	equal(t, "nodes and warnings after one has stopped", fmt.Sprint(len(status.Nodes), len(status.Warnings)), "1 0")
}
