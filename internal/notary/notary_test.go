package notary_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/evidence"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/notary"
	"github.com/zanjir/zanjir/internal/task"
)

func TestTampering(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	root, other := w.Open("cal.*"), w.Open("cal.read")
	reader := w.Spawn(root, "reader", "cal.read:calendar=team")
	w.passes(reader, "GET", "/cal/team")
	_ = w.call(reader, "POST", "/cal/team")
	short := w.export(zanjir.EvidenceQuery{Task: root.TaskID})
	receipt := w.passes(reader, "GET", "/cal/team")
	must.Get(w.Owner.Revoke(t.Context(), zanjir.RevokeRequest{Subject: reader.GrantID, Reason: "it wrote"}))
	bundle := w.export(zanjir.EvidenceQuery{Task: root.TaskID})

	says(t, must.Get(w.verify(bundle, evidence.Options{Receipt: receipt})).String(), "authorised planner", "planner delegated to reader",
		"may use cal.read:calendar=team", `step "work" used cal.read on cal.example, 2 times`, "was denied cal.write", `: "it wrote"`, "Your receipt matches")
	if strings.Contains(bundle, other.TaskID) || strings.Contains(bundle, "zt_") {
		t.Error("the bundle discloses another task, or a token")
	}

	lines := slices.Collect(strings.Lines(bundle))
	n, forged := len(lines), strings.Replace(lines[4], `"team"`, `"maet"`, 1)
	for _, c := range []struct {
		reason string
		entry  uint64
		lines  []string
	}{
		{"entry_changed", 4, slices.Concat(lines[:4], []string{forged}, lines[5:])},
		{"entry_removed", 4, slices.Concat(lines[:4], lines[5:])},
		{"entry_added", 4, slices.Concat(lines[:4], []string{forged}, lines[4:])},
		{"entry_added", uint64(n), slices.Concat(lines, lines[4:5])},
		{"entry_moved", 4, slices.Concat(lines[:4], lines[5:], lines[4:5])},
		{"cut_off", uint64(n - 1), lines[:n-1]},
	} {
		_, err := w.verify(strings.Join(c.lines, ""), evidence.Options{})
		if e, ok := errors.AsType[*evidence.Error](err); !ok || e.Reason != c.reason || e.Entry != c.entry {
			t.Errorf("got %v, want %s at %d", err, c.reason, c.entry)
		}
	}
	rejected(t, "another key", errOf(newWorld(t).verify(bundle, evidence.Options{})), "unknown_key")
	rejected(t, "no key", errOf(evidence.Verify(strings.NewReader(bundle), evidence.Options{})), "unknown_key")
	rejected(t, "an older bundle", errOf(w.verify(short, evidence.Options{Receipt: receipt})), "shorter_than_receipt")
}

func TestOneTarget(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	root := must.Get(w.Owner.OpenTask(t.Context(), zanjir.TaskRequest{Purpose: "p", Terms: zanjir.Terms{Actor: "a", Allow: []string{"cal.read"}, Ask: []string{"cal.write", "mail.send"}}}))
	approved := func(path string) *evidence.Receipt {
		pending, _ := errors.AsType[*zanjir.Error](w.call(root, "POST", path))
		must.Get(w.Owner.Answer(t.Context(), pending.ApprovalID, zanjir.ApprovalAnswer{Approve: true}))
		return w.passes(root, "POST", path)
	}
	mailed, wrote := approved("/mail/private"), approved("/cal/team")
	w.passes(root, "GET", "/cal/team")
	whole := must.Get(w.verify(w.export(zanjir.EvidenceQuery{Task: root.TaskID}), evidence.Options{Receipt: mailed}))
	says(t, whole.String(), "asked for POST mail.example/private, which "+whole.Principal+" approved once")

	bundle := w.export(zanjir.EvidenceQuery{Task: root.TaskID, Target: "https://CAL.example/"})
	if strings.Contains(bundle, "private") || strings.Contains(bundle, "mail.example") {
		t.Errorf("it shows another target:\n%s", bundle)
	}
	v := must.Get(w.verify(bundle, evidence.Options{Receipt: wrote}))
	if got := fmt.Sprint(v.Target, " ", v.Allowed, v.Denied, v.Withheld); got != "cal.example 2 1 2" {
		t.Error(got)
	}
	rejected(t, "another's receipt", errOf(w.verify(bundle, evidence.Options{Receipt: mailed})), "entry_withheld")
}

func TestAToolCallAndItsHop(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	root := w.Open("tools.call", "cal.*")
	r := must.Get(http.NewRequest("POST", w.URL+"/mcp/tools", strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"search"}}`)))
	r.Header = http.Header{"Authorization": {"Bearer " + root.Token}, "Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
	resp := must.Get(w.Owner.HTTP.Do(r))
	defer resp.Body.Close()
	says(t, string(must.Get(io.ReadAll(resp.Body))), `"result"`)

	receipt := must.Get(evidence.VerifyRequest(w.last.Load(), w.keys()))
	says(t, must.Get(w.verify(w.export(zanjir.EvidenceQuery{Task: root.TaskID}), evidence.Options{Receipt: receipt})).String(),
		"planner called the tool proxy tool-proxy", "used cal.read on cal.example", "Your receipt matches entry 2: tools/call")
	// The hop's own target sees the grant, though not the call that it served.
	says(t, must.Get(w.verify(w.export(zanjir.EvidenceQuery{Task: root.TaskID, Target: "cal.example"}), evidence.Options{})).String(), "tool-proxy", "withholds 1 action")
}

func TestRotationAndRestart(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	root := w.Open("cal.read")
	oldKeys, receipt, kept := w.keys(), w.passes(root, "GET", "/cal/a"), w.checkpoint()
	old := w.export(zanjir.EvidenceQuery{Task: root.TaskID})
	for range 2 {
		if err := w.Node.Notary().Rotate(t.Context(), notary.Rotation{By: "test"}); err != nil {
			t.Fatal(err)
		}
	}
	w.passes(root, "GET", "/cal/b")
	rejected(t, "a new receipt, by the old key", errOf(evidence.VerifyRequest(w.last.Load(), oldKeys)), "unknown_key")
	w.Restart()

	set := must.Get(w.Owner.SigningKeys(t.Context()))
	fresh := w.export(zanjir.EvidenceQuery{Task: root.TaskID, Earlier: kept.Size})
	receipt = must.Get(evidence.ParseReceipt(receipt.String(), w.keys()))
	if v := must.Get(w.verify(old, evidence.Options{Receipt: receipt})); len(set.Keys) != 3 || v.Key != set.Keys[2].Note {
		t.Errorf("the old bundle is by %s, of %v", v.Key, set)
	}
	if v := must.Get(w.verify(fresh, evidence.Options{Receipt: receipt, Checkpoint: kept.Note})); v.Key != set.Keys[0].Note {
		t.Errorf("the new bundle is by %s, of %v", v.Key, set)
	}
	rejected(t, "a new bundle, by the old key", errOf(evidence.Verify(strings.NewReader(fresh), evidence.Options{Keys: oldKeys})), "unknown_key")
}

func TestExportUnderTraffic(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	root := w.Open("cal.read")
	var workers sync.WaitGroup
	for range 4 {
		workers.Go(func() {
			for range 15 {
				kept, receipt := w.checkpoint(), w.passes(root, "GET", "/cal/a")
				bundle := w.export(zanjir.EvidenceQuery{Task: root.TaskID, Earlier: kept.Size})
				if _, err := w.verify(bundle, evidence.Options{Receipt: receipt, Checkpoint: kept.Note}); err != nil {
					t.Error(err)
				}
			}
		})
	}
	workers.Wait()
}

func TestTheLogIsSealedUnasked(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	id := task.ID(w.Open().TaskID)
	for deadline := time.Now().Add(30 * time.Second); must.Get(w.Node.Store().Mark(t.Context(), id)).Seq == 0; time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the task has no leaf")
		}
	}
	id = task.ID(w.Open().TaskID)
	w.Restart()
	if must.Get(w.Node.Store().Mark(t.Context(), id)).Seq == 0 {
		t.Error("closing left a head unsealed")
	}
}

func TestATargetReachedOnlyOnAnotherPortIsRefused(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	root := w.Open()
	resp := must.Get((&http.Client{Transport: &http.Transport{Proxy: http.ProxyURL(&url.URL{
		Scheme: "http", User: url.UserPassword("zanjir", root.Token), Host: strings.TrimPrefix(w.Owner.URL, "http://"),
	})}}).Get("http://other.example:8080/"))
	resp.Body.Close()
	_, err := w.Owner.Evidence(t.Context(), zanjir.EvidenceQuery{Task: root.TaskID, Target: "other.example"})
	if err == nil || !strings.Contains(err.Error(), "give the target as other.example:8080") {
		t.Errorf("got %v after %s", err, resp.Status)
	}
}

func TestExportIsRefused(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	id := w.Open().TaskID
	as := func(role string) *zanjir.Client {
		return w.Owner.As(must.Get(w.Owner.AddPrincipal(t.Context(), zanjir.PrincipalRequest{Name: "user:" + role, Role: role})).Key)
	}
	must.Get(as("auditor").Evidence(t.Context(), zanjir.EvidenceQuery{Task: id})).Close()
	for _, c := range []struct {
		client *zanjir.Client
		q      zanjir.EvidenceQuery
		code   string
	}{
		{as("member"), zanjir.EvidenceQuery{Task: id}, "not_found"},
		{w.Owner, zanjir.EvidenceQuery{Task: string(task.NewID())}, "not_found"},
		{w.Owner, zanjir.EvidenceQuery{Task: "sys"}, "invalid_request"},
		{w.Owner, zanjir.EvidenceQuery{Task: id, Target: " "}, "invalid_request"},
		{w.Owner, zanjir.EvidenceQuery{Task: id, Target: "cal.example/team"}, "invalid_request"},
		{w.Owner, zanjir.EvidenceQuery{Task: id, Target: "mcp:a\nb"}, "invalid_request"},
		{w.Owner, zanjir.EvidenceQuery{Task: id, Earlier: 1000}, "conflict"},
	} {
		_, err := c.client.Evidence(t.Context(), c.q)
		if e, ok := errors.AsType[*zanjir.Error](err); !ok || e.Code != c.code {
			t.Errorf("%+v: got %v, want %s", c.q, err, c.code)
		}
	}
}

func TestAReceiptMustBeFreshAndSigned(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	root := w.Open("cal.read")
	w.passes(root, "GET", "/cal/a")
	r := w.last.Load().Clone(t.Context())
	r.Header.Del("Signature")
	r.Header.Del("Signature-Input")
	rejected(t, "unsigned", errOf(evidence.VerifyRequest(r, w.keys())), "no_receipt")
	w.Advance(10 * time.Minute)
	_ = w.call(root, "GET", "/cal/a")
	rejected(t, "stale", errOf(evidence.VerifyRequest(w.last.Load(), w.keys())), "stale_receipt")
}
