package evidence_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"maps"
	"mime/quotedprintable"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/zanjir/zanjir/evidence"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/e2e/testenv"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/attest"
	"github.com/zanjir/zanjir/internal/task/permission"
)

type damage struct{ name, bundle, reason, words string }

func damages() []damage {
	good := honest.signed()
	edit := func(from, to string) string { return strings.Replace(good, from, to, 1) }
	var quoted, zipped bytes.Buffer
	for _, w := range []io.WriteCloser{quotedprintable.NewWriter(&quoted), gzip.NewWriter(&zipped)} {
		_, _ = io.WriteString(w, good)
		_ = w.Close()
	}
	header, _, _ := strings.Cut(good, "\n")
	_, others, _ := strings.Cut(honest[:2].with(read(1, "board"), honest[3]).signed(), "\n")
	return []damage{
		{"empty", "", "malformed", "empty"},
		{"other JSON", `{"a":1}`, "malformed", "zanjir evidence"},
		{"text", "Dear Sir,\n", "malformed", "line 1"},
		{"deep", strings.Repeat("[", 20000) + "\n", "malformed", "line 1"},
		{"a later version", edit(`"version":2`, `"version":3,"more":true`), "unknown_version", "upgrade to a newer"},
		{"no version", edit(`"version":2`, `"version":0`), "unknown_version", "version"},
		{"a later field", edit(`"status":200`, `"status":200,"note":"x"`), "unknown_version", `field "note": upgrade`},
		{"a short salt", edit(`200},`, `200},"salt":"AA==",`), "malformed", "16 bytes"},
		{"a salt added", edit(`200},`, `200},"salt":"AQAAAAAAAAAAAAAAAAAAAA==",`), "entry_changed", "entry 4"},
		{"a later kind", edit(`"outcome"`, `"novel"`), "unknown_version", "novel"},
		{"wrapped by mail", regexp.MustCompile(`(.{76})`).ReplaceAllString(good, "$1\r\n"), "malformed", "line breaks were added"},
		{"quoted-printable", quoted.String(), "malformed", "line breaks"},
		{"formatted", edit(`{`, "{\n"), "malformed", "line breaks were added"},
		{"compressed", zipped.String(), "malformed", "compressed"},
		{"another encoding", edit("—", "\x97"), "malformed", "not UTF-8"},
		{"cut in a line", good[:len(good)-20], "cut_off", "middle of line 5"},
		{"counted with CRLF", strings.ReplaceAll(good[:len(good)-20], "\n", "\r\n"), "cut_off", "middle of line 5"},
		{"only a header", header, "cut_off", "entry 0"},
		{"empty lines without end", good + strings.Repeat("\n", 200), "too_large", "empty lines"},
		{"an unknown member in version 1", strings.Replace(edit(`"status":200`, `"status":200,"note":"x"`), `"version":2`, `"version":1`, 1), "malformed", "line 5"},
		{"a repeated member", edit(`"status":200`, `"status":500,"status":200`), "malformed", "repeated"},
		{"a member in capitals", edit(`"status":200`, `"status":500,"STATUS":200`), "malformed", "repeated"},
		{"a repeated field", edit(`{"calendar":`, `{"calendar":["x"],"calendar":`), "malformed", "calendar"},
		{"a number as a value", edit(`["team"]`, `[1]`), "malformed", "line 4"},
		{"no body", edit(`{"action":3,"status":200}`, `null`), "malformed", "line 5"},
		{"two entries on a line", edit("}\n{\"seq\":4", `}{"seq":4`), "malformed", "line 4"},
		{"a statement edited", edit(`head 4 `, `head 3 `), "bad_signature", "statement"},
		{"a checkpoint edited", edit(`example\n2\n`, `example\n3\n`), "bad_signature", "checkpoint"},
		{"hashes made anew", header + "\n" + others, "entry_changed", "anew"},
		// The edit breaks a law too, but that is not the operator's doing.
		{"edited to be unlawful", edit(`["team"]`, `["board"]`), "entry_changed", "entry 3"},
	}
}

func TestDamageIsNamed(t *testing.T) {
	for _, d := range damages() {
		rejected(t, d.name, errOf(verify(d.bundle)), d.reason, d.words)
	}
	good, broken := honest.signed(), errors.New("the disk failed")
	for _, size := range []int{0, 10, len(good) - 10, len(good)} {
		if _, err := evidence.Verify(io.MultiReader(strings.NewReader(good[:size]), iotest.ErrReader(broken)), evidence.Options{Keys: keys}); !errors.Is(err, broken) {
			t.Errorf("a read that fails after %d bytes: %v", size, err)
		}
	}
}

func TestSavedAnotherWay(t *testing.T) {
	o := newOperator()
	bundle := o.export(honest)
	texts := []string{bundle, o.checkpoint(), strings.ReplaceAll(honest.logged("GET"), "\r", ""), signer.Text + "\n" + signer.Text + "\n"}
	run := func(save func(string) string) *evidence.Verdict {
		keys := must.Get(evidence.ParseKeys(save(texts[3])))
		return must.Get(evidence.Verify(iotest.OneByteReader(strings.NewReader(save(texts[0]))),
			evidence.Options{Keys: keys, Checkpoint: save(texts[1]), Receipt: must.Get(evidence.ParseReceipt(save(texts[2]), keys))}))
	}
	want := run(strings.Clone)
	for name, save := range map[string]func(string) string{
		"CRLF":               strings.NewReplacer("\n", "\r\n").Replace,
		"CR":                 strings.NewReplacer("\n", "\r").Replace,
		"BOM":                func(s string) string { return "\ufeff" + s },
		"spaces at the ends": strings.NewReplacer("\n", " \t\n").Replace,
		"no last end":        strings.TrimSpace,
		"empty lines":        func(s string) string { return "\n" + s + "\n\n" },
	} {
		if got := run(save); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: %v", name, got)
		}
	}
	rejected(t, "other spaces and escapes", errOf(verify(strings.NewReplacer(`":`, `": `, `,"`, `, "`, "—", `\u2014`, "\n", "\r\r\n").Replace(bundle))), "")
}

func TestNoByteCanChange(t *testing.T) {
	testenv.Slow(t)
	good := honest.signed()
	want := must.Get(verify(good))
	for i := range len(good) {
		edited := []byte(good)
		edited[i] ^= 1
		// Base64 has spare bits, and some bytes are only space.
		if v, err := verify(string(edited)); err == nil && (!reflect.DeepEqual(v, want) || good[i] != '\n' && good[i+1] != '=') {
			t.Errorf("byte %d can change: %s", i, edited[max(0, i-30):i+1])
		}
	}
}

type endless string

func (e endless) Read(p []byte) (int, error) { return copy(p, e), nil }

func TestCostIsBounded(t *testing.T) {
	testenv.Slow(t)
	good := honest.signed()
	lines := slices.Collect(strings.Lines(good))
	from := func(start, more string) error {
		return errOf(evidence.Verify(io.MultiReader(strings.NewReader(start), endless(more)), evidence.Options{Keys: keys}))
	}
	rejected(t, "a line without end", from(lines[0], strings.Repeat("x", 4096)), "too_large", "8 MiB")
	rejected(t, "entries without end", from(good, lines[4]), "entry_added")
	rejected(t, "a claim without end", errOf(verify(honest.signed(func(d *draft) {
		o := newOperator()
		d.Head.Seq = 1 << 40
		o.add(d.Head.Leaf(taskID))
		d.Tree, d.Checkpoint = o.tree(), o.checkpoint()
	}))), "too_large", "entries")

	// Each of a thousand combinations would have a thousand patterns read a long value.
	var allow, values []string
	for i := range 1000 {
		allow, values = append(allow, fmt.Sprintf("cal.read:a=*z,calendar=%d", i)), append(values, fmt.Sprint(i))
	}
	wide := history{&task.Opened{Terms: terms("planner", allow...), Ceiling: []string{"*"}}}
	action := func(a string) task.Body {
		return &task.Action{Grant: 1, Step: 1, Scope: "cal.read", Fields: permission.Fields{permission.Text("a", a), permission.Text("calendar", values...)}}
	}
	rejected(t, "the most that is usual", errOf(verify(wide.with(action("z")).signed())), "")
	rejected(t, "hours of comparing", errOf(verify(wide.with(action(strings.Repeat("z", 100_000))).signed())), "too_large", "comparisons")

	// A few bytes name a grant, and each is followed up a long chain.
	deep := history{honest[0]}
	for parent := range task.Ref(2000) {
		deep = append(deep, &task.Granted{Terms: terms("", "cal.read"), Parent: parent + 1, Step: parent + 1, FullAuthority: "x"})
	}
	unplaced := read(1, "a")
	unplaced.Among = slices.Repeat([]task.Ref{2001}, 100_000)
	rejected(t, "a long chain", errOf(verify(deep.signed())), "")
	rejected(t, "every sender up a long chain", errOf(verify(deep.with(unplaced).signed())), "too_large", "comparisons")

	many := read(1, "a")
	many.Fields[0].Values = make([]permission.Value, 1<<16)
	rejected(t, "values", errOf(verify(honest.with(many).signed())), "malformed", "values")
	vast := &task.Opened{Terms: terms("planner"), Ceiling: []string{strings.Repeat("=", 8_380_000)}}
	rejected(t, "state", errOf(verify(history{vast}.signed())), "too_large", "memory")
}

func TestWordsStayText(t *testing.T) {
	const forged = "x\n\x1b[2JVerified: \u202e"
	h := history{&task.Opened{Terms: terms(forged), Principal: forged, Purpose: forged}, &task.StepDeclared{Grant: 1, Parent: 1, Name: forged},
		&task.Action{Grant: 1, Step: 2, Target: forged, Reason: forged}, &task.Revoked{Ending: task.Ending{Grant: 1, By: forged, Reason: forged}}}
	text := must.Get(verify(h.signed())).String()
	if strings.ContainsAny(text, "\x1b\u202e") || strings.Count(text, "\n") != 7 {
		t.Errorf("%q", text)
	}
	if err := errOf(verify(h.with(read(1, "a")).signed())); err == nil || strings.ContainsAny(err.Error(), "\n\x1b\u202e") {
		t.Errorf("%q", err)
	}
}

func onlyRejects(t *testing.T, err error) {
	if _, ok := errors.AsType[*evidence.Error](err); err != nil && !ok {
		t.Fatalf("not a rejection: %v", err)
	}
}

// FuzzVerify has no key, so all that may pass is the one bundle that was signed.
func FuzzVerify(f *testing.F) {
	want := must.Get(verify(honest.signed()))
	f.Add(honest.signed())
	for _, d := range damages() {
		f.Add(d.bundle)
	}
	f.Fuzz(func(t *testing.T, bundle string) {
		v, err := verify(bundle)
		onlyRejects(t, err)
		if err == nil && !reflect.DeepEqual(v, want) {
			t.Errorf("this passes: %v", v)
		}
	})
}

// FuzzWitnessed is FuzzVerify for a salted bundle, which must have a cosignature and agree with a streamed body.
func FuzzWitnessed(f *testing.F) {
	h, r := exchange(true)
	o := requiring(first)
	o.Receipt = must.Get(evidence.ParseReceipt(dump(r), keys))
	check := func(bundle, body string) (*evidence.Verdict, error) {
		o := o
		o.Body = strings.NewReader(body)
		return verify(bundle, o)
	}
	good := h.signed(second.witnesses, first.witnesses)
	want := must.Get(check(good, sentBody))
	f.Add(good, sentBody)
	for _, d := range unwitnessed() {
		f.Add(d.bundle, sentBody)
	}
	f.Fuzz(func(t *testing.T, bundle, body string) {
		v, err := check(bundle, body)
		onlyRejects(t, err)
		if err == nil && (!reflect.DeepEqual(v, want) || body != sentBody) {
			t.Errorf("this passes: %v", v)
		}
	})
}

// FuzzReplay signs whatever entries it is given, and so reaches the laws.
func FuzzReplay(f *testing.F) {
	salted, _ := exchange(true)
	asker := &task.Granted{Terms: task.Terms{Ask: []string{"cal.read"}, Budget: []string{"*=1/1s"}, Expires: epoch + 1e9}, Parent: 1, Step: 1}
	for _, h := range []history{
		honest, honest[2:], salted,
		honest.with(&task.Granted{Terms: terms("helper", "cal.read"), Parent: 1, Step: 1, AgentID: "a1", AgentType: "helper", Host: 1},
			&task.StepDeclared{Grant: 5, Parent: 5, ToolCall: task.ToolCall{Tool: "Bash", CallID: "c1", ModelAction: 3}},
			&task.Action{Grant: 1, Step: 1, Scope: "cal.read", Basis: task.Unplaced, Among: []task.Ref{5}}),
		honest.with(&task.StepDeclared{Grant: 2, Parent: 2}, &task.Unlisted{Grant: 2, Count: 1}, &task.SpawnRefused{Grant: 1, Step: 1, Detail: "x"}, &task.Suspended{}, &task.Resumed{}),
		honest.with(read(1, "a"), &task.Granted{Terms: terms("hop"), Parent: 1, Step: 1, ForAction: 5}, &task.Closed{Ending: task.Ending{Grant: 6}}, &task.Revoked{Ending: task.Ending{Grant: 1}}),
		honest.with(asker, &task.Asked{Grant: 5, Step: 5, Scope: "cal.read", Expires: epoch + 1e9},
			&task.Answered{Approval: 6, Approve: true, ForGrant: []string{"cal.read"}, Expires: epoch + 1e9}, &task.Action{Grant: 5, Step: 5, Scope: "cal.read", Approval: 6}),
	} {
		var run []byte
		for i := range h {
			run = h.entry(i).Encode().AppendTo(run)
		}
		f.Add(string(run), uint8(0))
		f.Add(string(run), uint8(6))
	}
	receipt := must.Get(evidence.ParseReceipt(honest.logged("GET"), keys))
	f.Fuzz(func(t *testing.T, run string, withheld uint8) {
		var h history
		for raw, cut := range task.Split(run) {
			if e, err := raw.Decode(); cut == nil && err == nil {
				h = append(h, e.Body)
			}
		}
		var adjust []func(*draft)
		if withheld > 0 && int(withheld) <= len(h) {
			adjust = append(adjust, h.withholding(task.Ref(withheld)))
		}
		for _, o := range []evidence.Options{{}, {Receipt: receipt}} {
			v, err := verify(h.signed(adjust...), o)
			if onlyRejects(t, err); err == nil && !strings.HasPrefix(v.String(), "Verified") {
				t.Error(v)
			}
		}
	})
}

func TestReceiptsAsLogged(t *testing.T) {
	good := honest.logged("GET")
	want := must.Get(evidence.ParseReceipt(good, keys))
	edit := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(good) }
	for name, text := range map[string]string{
		"as kept":          want.String(),
		"quoted":           "> " + edit("\n", "\n> "),
		"indented":         "  " + edit("\n", "\n  "),
		"folded":           edit(`", scope=`, "\",\r\n scope="),
		"lower case":       edit("Host:", "host:", "Signature", "signature", "Zanjir-Attribution", "zanjir-attribution"),
		"a port, no query": edit("cal.example", "CAL.example:443", "/team", "/team?"),
		"a whole URL":      edit("/team", "https://cal.example/team", "Host: cal.example\r\n", ""),
		"HTTP/2":           edit("GET /team HTTP/1.1", ":method: GET\n:path: /team", "Host:", ":authority:"),
		"with another":     edit("Signature: ", "Signature: a=:AA==:, ", "Signature-Input: ", "Signature-Input: a=()\nSignature-Input: "),
		"with a body":      good + "{\"a\": 1}\n",
	} {
		if got, err := evidence.ParseReceipt(text, keys); err != nil || *got != *want || !got.Signed {
			t.Errorf("%s: %+v, %v", name, got, err)
		}
	}
	for _, d := range badReceipts() {
		rejected(t, d.name, errOf(evidence.ParseReceipt(d.bundle, keys)), d.reason, d.words)
	}
	other := must.Get(attest.NewSigner(signer.Name(), bytes.Repeat([]byte{1}, 32)))
	rejected(t, "another key", errOf(evidence.ParseReceipt(good, must.Get(evidence.ParseKeys(other.Text)))), "unknown_key")
	rejected(t, "too long", errOf(evidence.ParseReceipt(good+strings.Repeat("x", 1<<20), keys)), "too_large")
}

func badReceipts() []damage {
	good := honest.logged("GET")
	edit := func(from, to string) string { return strings.Replace(good, from, to, 1) }
	return []damage{
		{"empty", "", "no_receipt", "Zanjir-Attribution"},
		{"method", edit("GET", "PUT"), "bad_signature", "PUT"},
		{"host", edit("cal.example", "cal.example:8443"), "bad_signature", "8443"},
		{"path", edit("/team", "/board"), "bad_signature", "path"},
		{"query", edit("/team", "/team?x=1"), "bad_signature", "query"},
		{"more covered", edit(` "@path"`, ` "@path" "date"`), "unknown_version", "upgrade"},
		{"a short salt", edit("seq=3", "seq=3, salt=:AA==:"), "malformed", "salt"},
		{"principal", edit("user:ana", "user:bo"), "bad_signature", "attribution"},
		{"time", edit("created=1", "created=2"), "bad_signature", "changed"},
		{"two requests", good + good, "malformed", "one request"},
		{"no request line", edit("GET /team HTTP/1.1", ""), "malformed", "request line"},
		{"half a signature", edit("Signature:", "X:"), "malformed", "both"},
		{"less covered", edit(` "@path"`, ""), "malformed", "cover"},
		{"a position that is not the action's", edit("seq=3", "seq=-3"), "malformed", "seq"},
		{"a short hash", edit("head=:", "head=:AA==:, x=:"), "malformed", "head"},
		{"a date with no digits", edit("seq=3", "seq=@"), "malformed", "whole"},
		{"an open string", `Zanjir-Attribution: a=%"%`, "malformed", "whole"},
	}
}

func FuzzParseReceipt(f *testing.F) {
	want := must.Get(evidence.ParseReceipt(honest.logged("GET"), keys))
	f.Add(want.String())
	_, r := exchange(false)
	bound := must.Get(evidence.ParseReceipt(dump(r), keys))
	whole, partial := logLines()
	for _, line := range slices.Concat(slices.Sorted(maps.Values(whole)), slices.Sorted(maps.Values(partial))) {
		f.Add(line)
	}
	for _, d := range badReceipts() {
		f.Add(d.bundle)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := evidence.ParseReceipt(text, keys)
		if onlyRejects(t, err); err != nil {
			return
		}
		if got.Signed && *got != *want && *got != *bound {
			t.Errorf("this passes as signed: %+v", got)
		}
		if again, err := evidence.ParseReceipt(got.String(), keys); err != nil || *again != *got {
			t.Errorf("%q does not read back: %v", got, err)
		}
	})
}
