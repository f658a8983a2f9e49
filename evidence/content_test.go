package evidence_test

import (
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

	"github.com/zanjir/zanjir/evidence"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/attest"
)

const sentQuery, sentBody = "day=1&note=a+b", `{"to":"bo"}`

func bodyDigest(c attest.Content, body string) task.Hash {
	d := c.BodyDigester()
	_, _ = io.WriteString(d, body)
	return d.Sum()
}

// exchange returns the history of one request with a query and a body, and that request as it arrived.
func exchange(streamed bool) (history, *http.Request) {
	content := attest.Content{Salt: task.Salt{1}, Streamed: streamed}
	outcome := &task.Outcome{
		Action: 3, Status: 200, Sent: uint64(len(sentBody)),
		QueryDigest: content.QueryDigest(sentQuery), BodyDigest: bodyDigest(content, sentBody),
	}
	if !streamed {
		content.Body = outcome.BodyDigest
	}
	opened := *honest[0].(*task.Opened)
	opened.Seed = task.Hash([]byte(strings.Repeat("\x01", 32)))
	opened.SeedHash = task.HashOf(string(opened.Seed[:]))
	h := history{&opened, honest[1], honest[2], outcome}
	r := httptest.NewRequest("GET", "https://cal.example/team?"+sentQuery, nil)
	r.RequestURI = ""
	claim := &attest.Claim{Principal: "user:ana", Task: taskID, Step: 2, Scope: "cal.read", Head: h.head(3), Content: content}
	signer.Attach(r, claim, h.entry(2).Time)
	return h, r
}

func dump(r *http.Request) string { return string(must.Get(httputil.DumpRequest(r, false))) }

func unsigned(r *http.Request) *http.Request {
	r = r.Clone(r.Context())
	r.Header.Del("Signature")
	r.Header.Del("Signature-Input")
	return r
}

// dispute verifies a history against a logged request and, if one is given, a body.
func dispute(h history, logged string, body ...string) (*evidence.Verdict, error) {
	receipt, err := evidence.ParseReceipt(logged, keys)
	if err != nil {
		return nil, err
	}
	o := evidence.Options{Receipt: receipt}
	if len(body) > 0 {
		o.Body = strings.NewReader(body[0])
	}
	return verify(h.signed(), o)
}

func TestTheQueryAndTheBodyAreBound(t *testing.T) {
	for _, streamed := range []bool{false, true} {
		h, r := exchange(streamed)
		for reason, logged := range map[string]string{"bad_signature": dump(r), "other_content": dump(unsigned(r))} {
			name := fmt.Sprintf("streamed is %t, and %s", streamed, reason)
			v, err := dispute(h, logged, sentBody)
			if err != nil || slices.Contains(v.NotCompared, "query") || slices.Contains(v.NotCompared, "body") {
				t.Fatal(name, v, err)
			}
			for _, query := range []string{"", "?", "?day=2&note=a+b", "?day=1&note=a%20b", "?" + sentQuery + "&x"} {
				rejected(t, name+query, errOf(dispute(h, strings.Replace(logged, "?"+sentQuery, query, 1))), reason, "query")
			}
			for _, body := range []string{"", `{"to":"al"}`, sentBody + "\n"} {
				rejected(t, name+body, errOf(dispute(h, logged, body)), "other_content", "body")
			}
		}
	}
	rejected(t, "a query added", errOf(dispute(honest, strings.Replace(honest.logged("GET"), "/team", "/team?x", 1))), "bad_signature")
	bodiless := honest.logged("GET", func(c *attest.Claim) { c.Salt = task.Salt{1} })
	rejected(t, "no body", errOf(dispute(honest, bodiless, "")), "")
	rejected(t, "a body added", errOf(dispute(honest, bodiless, "x")), "other_content")
}

func TestTheOperatorCannotDisownASignedBody(t *testing.T) {
	h, r := exchange(false)
	h[3] = &task.Outcome{Action: 3, Sent: 5, BodyDigest: bodyDigest(attest.Content{Salt: task.Salt{1}}, "other")}
	rejected(t, "the body that was sent", errOf(dispute(h, dump(r), sentBody)), "")
	rejected(t, "the body in the outcome", errOf(dispute(h, dump(r), "other")), "other_content")
}

func TestTheVerdictListsWhatWasNotCompared(t *testing.T) {
	h, r := exchange(false)
	streamed, stream := exchange(true)
	for name, c := range map[string]struct {
		history history
		logged  string
		body    []string
		want    string
	}{
		"all is given":        {h, dump(r), []string{sentBody}, "other headers"},
		"no body is given":    {h, dump(r), nil, "body; other headers"},
		"no outcome needed":   {h[:3], dump(r), []string{sentBody}, "other headers"},
		"no outcome yet":      {streamed[:3], dump(stream), []string{"any"}, "body; other headers"},
		"an upload cut short": {streamed[:3].with(&task.Outcome{Action: 3, Sent: 2}), dump(stream), []string{"any"}, "body; other headers"},
		"only the header":     {h, r.Header.Get(attest.Attribution), nil, "method, host and path; query; body; other headers"},
		"version 1":           {honest, strings.Replace(receiptV1(t), "/team", "/team?any", 1), []string{"any"}, "query; body; other headers"},
	} {
		v, err := dispute(c.history, c.logged, c.body...)
		if err != nil || strings.Join(v.NotCompared, "; ") != c.want || strings.Count(v.String(), "Not compared") != len(v.NotCompared) {
			t.Errorf("%s: %v, %v", name, v, err)
		}
	}
	if _, err := verify(h.signed(), evidence.Options{Body: strings.NewReader(sentBody)}); err == nil {
		t.Error("a body passes with no receipt to compare it to")
	}
}

func TestAnUnsignedReceiptForAnotherMethodIsRejected(t *testing.T) {
	h, r := exchange(false)
	r.Method = "DELETE"
	receipt := must.Get(evidence.ParseReceipt(dump(unsigned(r)), keys))
	for _, logged := range []string{dump(unsigned(r)), receipt.String()} {
		rejected(t, logged, errOf(dispute(h, logged)), "contradicts_receipt", "is for a DELETE")
	}
}

func TestAnUnsignedReceiptForAnotherPathIsPointedOut(t *testing.T) {
	h, r := exchange(false)
	for path, want := range map[string]bool{"/team": false, "/other": true} {
		logged := fmt.Sprintf("GET %s?%s HTTP/1.1\n%s: %s\n", path, sentQuery, attest.Attribution, r.Header.Get(attest.Attribution))
		if v, err := dispute(h, logged); err != nil || strings.Contains(v.String(), "path is not the recorded one") != want {
			t.Errorf("%s: %v, %v", path, v, err)
		}
	}
}

// logLines returns the request of exchange as several logs write it, by whether they keep enough to check its signature.
func logLines() (whole, partial map[string]string) {
	_, r := exchange(false)
	asJSON := func(v any) string { return string(must.Get(json.Marshal(v))) + "\n" }
	attribution := r.Header.Get(attest.Attribution)
	headers := map[string]string{}
	for name := range r.Header {
		headers[strings.ToLower(name)] = r.Header.Get(name)
	}
	nested := asJSON(map[string]any{"request": map[string]any{"method": "GET", "host": r.Host, "uri": r.URL.RequestURI(), "headers": r.Header}})
	whole = map[string]string{
		"nested JSON":    nested,
		"JSON in JSON":   asJSON(map[string]string{"log": nested}),
		"more escapes":   strings.NewReplacer(`\"`, `\u0022`, "+", `\u002B`, "/", `\/`).Replace(nested),
		"a whole URL":    asJSON(map[string]any{"method": "GET", "url": r.URL.String(), "headers": headers}),
		"path and query": asJSON(map[string]any{"method": "GET", "host": r.Host, "path": "/team", "query": sentQuery, "headers": headers}),
		"a dump in JSON": asJSON(map[string]string{"msg": dump(r)}),
		"stamped lines":  "2026-03-01T09:30:02Z INFO " + strings.ReplaceAll(strings.TrimSpace(dump(r)), "\n", "\n2026-03-01T09:30:02Z INFO "),
		"key and value": fmt.Sprintf("time=09:30:02 method=GET host=%s uri=%q attribution=%q input=%q signature=%q",
			r.Host, r.URL.RequestURI(), attribution, headers["signature-input"], headers["signature"]),
	}
	partial = map[string]string{
		"a stamped header": "2026-03-01 09:30:02 Zanjir-Attribution: " + attribution,
		"headers in JSON":  asJSON(headers),
		"an access log": fmt.Sprintf(`10.0.0.1 - - [01/Mar/2026:09:30:02 +0000] "GET %s HTTP/1.1" 200 2 "%s"`,
			r.URL.RequestURI(), strings.ReplaceAll(attribution, `"`, `\x22`)),
	}
	return whole, partial
}

func TestReceiptsInLogLines(t *testing.T) {
	h, r := exchange(false)
	want := must.Get(evidence.ParseReceipt(dump(r), keys))
	whole, partial := logLines()
	for name, line := range whole {
		if got, err := evidence.ParseReceipt(line, keys); err != nil || *got != *want {
			t.Errorf("%s: %+v, %v", name, got, err)
		}
		rejected(t, name+", edited", errOf(evidence.ParseReceipt(strings.Replace(line, "day=1", "day=2", 1), keys)), "bad_signature")
	}
	for name, line := range partial {
		if v, err := dispute(h, line, sentBody); err != nil || !strings.Contains(v.String(), "The receipt is unsigned") {
			t.Errorf("%s: %v, %v", name, v, err)
		}
		two := line + "\n" + strings.Replace(line, "seq=3", "seq=4", 1)
		rejected(t, name+", twice", errOf(evidence.ParseReceipt(two, keys)), "malformed", "one request")
	}
}

func TestACompromisedKeyVouchesOnlyForEarlierTimes(t *testing.T) {
	markedAt := func(since task.Time) evidence.Keys {
		key := signer.Key
		key.MarkCompromised(since)
		// An older list beside the newer one must not take the mark away.
		return must.Get(evidence.ParseKeys(signer.Text + "\n" + key.Published() + "\n" + signer.Text))
	}
	check := func(bundle string, o evidence.Options) (*evidence.Verdict, error) {
		return evidence.Verify(strings.NewReader(bundle), o)
	}
	later := markedAt(epoch.Add(time.Minute))
	if v, err := check(honest.signed(), evidence.Options{Keys: later}); err != nil || !strings.Contains(v.String(), "a thief can date one back") {
		t.Error(v, err)
	}
	rejected(t, "an earlier receipt", errOf(evidence.ParseReceipt(honest.logged("GET"), later)), "")
	rejected(t, "a later receipt", errOf(evidence.ParseReceipt(honest.logged("GET"), markedAt(epoch))), "compromised_key")

	dated := func(when task.Time) *operator {
		o := newOperator()
		o.now = when
		return o
	}
	hourOn := epoch.Add(time.Hour)
	rejected(t, "a later statement", errOf(check(honest.signed(func(d *draft) { d.Time = hourOn }), evidence.Options{Keys: later})), "compromised_key", "statement")
	rejected(t, "a later checkpoint", errOf(check(dated(hourOn).export(honest, func(d *draft) { d.Time = epoch }), evidence.Options{Keys: later})), "compromised_key", "checkpoint")
	rejected(t, "later entries", errOf(check(dated(epoch).export(honest), evidence.Options{Keys: markedAt(epoch + 1)})), "compromised_key", "entry")
	rejected(t, "a later one of yours", errOf(check(honest.signed(), evidence.Options{Keys: later, Checkpoint: dated(hourOn).checkpoint()})), "compromised_key", "your checkpoint")

	now := task.At(time.Now())
	r := httptest.NewRequest("GET", "https://cal.example/team", nil)
	signer.Attach(r, &attest.Claim{Principal: "user:ana", Task: taskID, Step: 2, Scope: "cal.read", Head: honest.head(3)}, now.Add(-2*time.Minute))
	rejected(t, "a request", errOf(evidence.VerifyRequest(r, keys)), "")
	rejected(t, "a request dated back", errOf(evidence.VerifyRequest(r, markedAt(now.Add(-time.Minute)))), "compromised_key")

	if _, err := evidence.ParseKeys(signer.Text + " compromised=yesterday"); err == nil {
		t.Error("a mark that cannot be read is passed over")
	}
}

func TestTheVerdictSaysWhatRestsOnTheAgentsWord(t *testing.T) {
	if v := must.Get(verify(honest.signed())); strings.Contains(v.String(), "agent's word") || v.Grants[1].Uses[0].Basis != "token" {
		t.Errorf("with tokens alone: %s", v)
	}
	placed := func(grant, step task.Ref, basis task.Basis, among ...task.Ref) *task.Action {
		a := read(grant, "team")
		a.Step = step
		a.Basis = basis
		a.Among = among
		return a
	}
	v := must.Get(verify(honest.with(
		&task.Granted{Terms: terms("explore", "cal.read"), Parent: 1, Step: 1, AgentID: "a1", AgentType: "Explore", Host: 1},
		placed(5, 5, task.Claimed),
		&task.StepDeclared{Grant: 5, Parent: 5, Name: "Bash", ToolCall: task.ToolCall{Tool: "Bash", CallID: "c1", ModelAction: 6}},
		placed(5, 7, task.Matched),
		placed(1, 1, task.Unplaced, 5),
	).signed()))
	for _, words := range []string{
		`planner started its own sub-agent explore (id "a1")`, "1 time (claimed by an id that the agent gave)",
		`the tool call Bash (id "c1") used cal.read on cal.example, 1 time (matched by content`, "1 time (unplaced", "rest on the agent's word",
	} {
		if !strings.Contains(v.String(), words) {
			t.Errorf("%q is not in:\n%s", words, v)
		}
	}
	if g := v.Grants[2]; g.AgentType != "Explore" || g.Uses[1].ModelAction != taskID.Name(task.ActionPrefix, 6) {
		t.Errorf("%+v", g)
	}
}
