package identity_test

import (
	"io"
	"strings"
	"testing"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/evidence"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/identity/identitytest"
)

func TestABundleHoldsTheLoginAndTheProofs(t *testing.T) {
	c, key := newCompany(t), identitytest.NewKey()
	root := must.Get(c.as(ana).OpenTask(t.Context(), zanjir.TaskRequest{Purpose: "test", Terms: zanjir.Terms{DPoPKey: key.KeyID}}))
	url := c.URL + "/v1/self"
	want(t, "ok", roundTrip(c.Owner.HTTP.Transport, "GET", url, "Authorization", "DPoP "+root.Token, "DPoP", key.Proof("GET", url, root.Token)))

	body := must.Get(c.Owner.Evidence(t.Context(), zanjir.EvidenceQuery{Task: root.TaskID}))
	defer body.Close()
	bundle := string(must.Get(io.ReadAll(body)))
	keys := must.Get(evidence.ParseKeys(must.Get(c.Owner.SigningKeys(t.Context())).Keys[0].Note))
	for _, part := range []string{`"subject":"subject-1"`, `"claims":["email=ana@acme.example"]`, `"dpop_jkt":"` + key.KeyID + `"`, `"kind":"proved"`} {
		equal(t, "has "+part, strings.Contains(bundle, part), true)
	}
	want(t, "ok", errOf(evidence.Verify(strings.NewReader(bundle), evidence.Options{Keys: keys})))
	if _, err := evidence.Verify(strings.NewReader(strings.Replace(bundle, "subject-1", "subject-2", 1)), evidence.Options{Keys: keys}); err == nil {
		t.Error("a bundle with another subject verifies")
	}
}
