package notary_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/evidence"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/server/servertest"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/attest"
)

// An arrival is a request as its receiver kept it.
type arrival struct{ head, body string }

func TestADisputeIsSettledOnTheWholeRequest(t *testing.T) {
	t.Parallel()
	arrived := make(chan arrival, 1)
	upstream := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		arrived <- arrival{string(must.Get(httputil.DumpRequest(r, false))), string(must.Get(io.ReadAll(r.Body)))}
	}))
	defer upstream.Close()
	w := &world{t: t, Server: servertest.New(t, fmt.Sprintf(`
services:
  pay:
    url: https://pay.example
    upstream: %s
    credential: {query: {name: key, value: "secret:pay"}}
    routes: [{match: "POST /transfers", scope: pay.send}]
`, upstream.URL))}
	must.Get(w.Owner.SetSecret(t.Context(), "pay", "planted-secret"))

	const short = `{"amount":"twelve"}`
	for name, c := range map[string]struct {
		body     io.Reader
		streamed bool
	}{
		"none":    {nil, false},
		"short":   {strings.NewReader(short), false},
		"long":    {strings.NewReader(strings.Repeat(short, 20_000)), true},
		"chunked": {io.MultiReader(strings.NewReader(short)), true},
	} {
		root := w.Open("pay.send")
		r := must.Get(http.NewRequest("POST", w.URL+"/s/pay/transfers?to=carol", c.body))
		r.Header.Set("Zanjir-Token", root.Token)
		must.Do(t, must.Get(w.Owner.HTTP.Do(r)).Body.Close())
		got := <-arrived
		var outcome *zanjir.Outcome
		must.Eventually(t, "the outcome", func() bool {
			outcome = w.Actions(zanjir.ActionQuery{Task: root.TaskID})[0].Outcome
			return outcome != nil
		})
		if strings.Contains(got.head, ", streamed") != c.streamed || !strings.Contains(got.head, "key=planted-secret") || outcome.Sent != uint64(len(got.body)) {
			t.Fatalf("%s: %d bytes are recorded for %d, in %s", name, outcome.Sent, len(got.body), got.head)
		}
		bundle := w.export(zanjir.EvidenceQuery{Task: root.TaskID})
		dispute := func(head, body string) (*evidence.Verdict, error) {
			receipt, err := evidence.ParseReceipt(head, w.keys())
			if err != nil {
				return nil, err
			}
			return w.verify(bundle, evidence.Options{Receipt: receipt, Body: strings.NewReader(body)})
		}
		v, err := dispute(got.head, got.body)
		if err != nil || !slices.Equal(v.NotCompared, []string{"other headers"}) {
			t.Fatalf("%s: %v, %v", name, v, err)
		}
		edited := strings.Replace(got.head, "to=carol", "to=mallory", 1)
		_, forged := dispute(edited, got.body)
		rejected(t, name+", another query", forged, "bad_signature")
		rejected(t, name+", another body", errOf(dispute(got.head, got.body+" ")), "other_content")
		unsigned := strings.NewReplacer("\nSignature", "\nDropped")
		must.Get(dispute(unsigned.Replace(got.head), got.body))
		rejected(t, name+", unsigned, another query", errOf(dispute(unsigned.Replace(edited), got.body)), "other_content")
		rejected(t, name+", unsigned, another body", errOf(dispute(unsigned.Replace(got.head), got.body+" ")), "other_content")

		_, salt, _ := strings.Cut(got.head, "salt=:")
		for _, private := range []string{"planted-secret", "carol", "twelve", salt[:22]} {
			if shown := fmt.Sprint(bundle, v, forged); strings.Contains(shown, private) {
				t.Errorf("%s: %q is in %s", name, private, shown)
			}
		}
	}
}

// The reader guesses a withheld entry exactly, its microsecond included, and tries all that its bundle shows as a salt or a seed.
func TestAWithheldEntryCannotBeConfirmed(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	root := w.Open("cal.read", "mail.send")
	w.passes(root, "GET", "/cal/team")
	seq := w.passes(root, "POST", "/mail/bo").Seq
	lines := strings.Split(w.export(zanjir.EvidenceQuery{Task: root.TaskID, Target: "cal.example"}), "\n")
	var hidden attest.Withheld
	must.Do(t, json.Unmarshal([]byte(lines[seq]), &hidden))

	whole := strings.Split(w.export(zanjir.EvidenceQuery{Task: root.TaskID}), "\n")
	truth := attest.Line{Form: task.Form{Body: &task.Action{}}}
	must.Do(t, json.Unmarshal([]byte(whole[seq]), &truth))
	guess := truth.Entry().Encode()
	confirms := func(salt task.Salt) bool { return guess.SaltedDigest(salt) == task.Hash(hidden.Digest) }
	if !confirms(truth.Salt) {
		t.Fatal("the guess is not exact")
	}

	if confirms(task.Salt{}) {
		t.Error("it has no salt")
	}
	seed := must.Get(w.Node.Ledger().LoadCopy(t.Context(), task.ID(root.TaskID))).Task.Seed
	events := must.Get(json.Marshal(must.Get(w.Owner.Events(t.Context(), zanjir.EventQuery{}))))
	if text := strings.Join(whole, "") + string(events); strings.Contains(text, seed.String()) {
		t.Error("the seed is in a bundle or the feed")
	}
	for _, line := range lines[1 : len(lines)-1] {
		var shown struct{ Salt task.Salt }
		must.Do(t, json.Unmarshal([]byte(line), &shown))
		if confirms(shown.Salt) {
			t.Errorf("it shares the salt of %s", line)
		}
	}
	derived := sha256.Sum256(append(seed[:], 0, 0, 0, 0, 0, 0, 0, byte(seq)))
	if !bytes.Equal(derived[:16], truth.Salt[:]) {
		t.Error("its salt is not derived as docs/formats.md says")
	}
}

func TestACompromisedKeyIsMarked(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	root := w.Open("cal.read")
	must.Get(w.Owner.Rotate(t.Context(), "signing", zanjir.RotationRequest{}))
	w.passes(root, "GET", "/cal/team")
	before := w.export(zanjir.EvidenceQuery{Task: root.TaskID})
	stolen := w.Node.Notary().Signer()
	marks := func() string {
		var marked []bool
		for _, key := range must.Get(w.Owner.SigningKeys(t.Context())).Keys {
			marked = append(marked, key.Expires != 0 && strings.Contains(key.Note, " compromised="))
		}
		return fmt.Sprint(marked)
	}

	must.Get(w.Owner.Rotate(t.Context(), "signing", zanjir.RotationRequest{Compromised: true}))
	w.Restart()
	says(t, marks(), "[false true false]")
	forged := httptest.NewRequest("GET", "https://cal.example/team", nil)
	claim := &attest.Claim{Principal: "user:ana", Task: task.ID(root.TaskID), Step: 1, Scope: "cal.read", Head: task.Head{Seq: 9}}
	stolen.Attach(forged, claim, task.At(time.Now().Add(-time.Minute)))
	rejected(t, "the thief's request", errOf(evidence.VerifyRequest(forged, w.keys())), "compromised_key")
	says(t, must.Get(w.verify(before, evidence.Options{})).String(), "marked as compromised")
	receipt := w.passes(root, "GET", "/cal/team")
	if v := must.Get(w.verify(w.export(zanjir.EvidenceQuery{Task: root.TaskID}), evidence.Options{Receipt: receipt})); strings.Contains(v.String(), "compromised") {
		t.Errorf("a new bundle of an older task: %s", v)
	}

	hourAgo := time.Now().Add(-time.Hour)
	must.Get(w.Owner.Rotate(t.Context(), "signing", zanjir.RotationRequest{Compromised: true, Since: hourAgo}))
	says(t, marks(), "[false true true true]")
	rejected(t, "a bundle from after the theft", errOf(w.verify(before, evidence.Options{})), "compromised_key")

	for key, r := range map[string]zanjir.RotationRequest{"ca": {Compromised: true}, "master": {Since: hourAgo}, "signing": {Compromised: true, Since: time.Now().Add(time.Hour)}} {
		says(t, fmt.Sprint(errOf(w.Owner.Rotate(t.Context(), key, r))), "invalid_request")
	}
}

func TestAPresetsProviderGetsThePseudonym(t *testing.T) {
	t.Parallel()
	for setting, kind := range map[string]string{"": "anon:", ", attribution: name": "user:"} {
		told := make(chan string, 1)
		upstream := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { told <- r.Header.Get(attest.Attribution) }))
		defer upstream.Close()
		s := servertest.New(t, fmt.Sprintf("services: {openai: {preset: openai, upstream: %q%s}}", upstream.URL, setting))
		if status := s.Get(s.Open("openai.*").Token, "openai/models"); status != http.StatusOK {
			t.Fatal(status)
		}
		says(t, <-told, `principal="`+kind)
	}
}

// With one hash for one request in every task, a reader could test guesses on a gateway of its own.
func TestTheHashOfARequestThatAsksIsSalted(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	var hashes []string
	for range 2 {
		root := must.Get(w.Owner.OpenTask(t.Context(), zanjir.TaskRequest{Purpose: "ask", Terms: zanjir.Terms{Ask: []string{"mail.send"}}}))
		says(t, fmt.Sprint(w.call(root, "POST", "/mail/bo?pin=1234")), "approval_pending")
		_, hash, _ := strings.Cut(w.export(zanjir.EvidenceQuery{Task: root.TaskID}), `"request_sha256":"`)
		hashes = append(hashes, hash[:64])
	}
	if hashes[0] == hashes[1] {
		t.Errorf("both tasks record %s", hashes[0])
	}
}
