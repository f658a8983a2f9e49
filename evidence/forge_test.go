package evidence_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"net/http/httptest"
	"net/http/httputil"
	"strings"
	"testing"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/zanjir/zanjir/evidence"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/attest"
	"github.com/zanjir/zanjir/internal/task/permission"
)

const taskID = task.ID("tsk_exampleexampleex")

var (
	epoch  = task.At(time.Date(2026, 3, 1, 9, 30, 0, 0, time.UTC))
	signer = must.Get(attest.NewSigner("zanjir/example", make([]byte, 32)))
	keys   = must.Get(evidence.ParseKeys(signer.Text))
)

// A history is whatever a dishonest operator cares to sign. Its entries are a second apart.
type history []task.Body

func (h history) entry(i int) *task.Entry {
	return &task.Entry{Seq: task.Ref(i + 1), Time: epoch.Add(time.Duration(i) * time.Second), Body: h[i]}
}

func (h history) head(entries int) task.Head {
	chain := task.NewChain(taskID)
	for i := range entries {
		chain.Add(h.entry(i).Encode())
	}
	return chain.Head
}

func (h history) with(more ...task.Body) history { return append(h[:len(h):len(h)], more...) }

func terms(actor string, allow ...string) task.Terms {
	return task.Terms{Actor: actor, Allow: allow, Expires: epoch.Add(time.Hour)}
}

func read(grant task.Ref, calendar string) *task.Action {
	return &task.Action{Grant: grant, Step: grant, Target: "cal.example", Scope: "cal.read", Method: "GET", Path: "/" + calendar,
		Fields: permission.Fields{permission.Text("calendar", calendar)}}
}

// honest has the grants 1 and 2, and the action 3.
var honest = history{
	&task.Opened{Terms: terms("planner", "cal.read", "cal.write"), Principal: "user:ana", Ceiling: []string{"cal.*"}, Purpose: "report"},
	&task.Granted{Terms: terms("reader", "cal.read:calendar=team"), Parent: 1, Step: 1},
	read(2, "team"),
	&task.Outcome{Action: 3, Status: 200},
}

// An operator has a log, and the key.
type operator struct {
	signer *attest.Signer
	hashes []tlog.Hash
	size   int64
	// now is the time of what it signs.
	now task.Time
}

func newOperator() *operator {
	o := &operator{signer: signer, now: epoch.Add(4 * time.Second)}
	o.add(task.Genesis(task.SystemID).Leaf(task.SystemID))
	return o
}

func (o *operator) ReadHashes(indexes []int64) (found []tlog.Hash, _ error) {
	for _, i := range indexes {
		found = append(found, o.hashes[i])
	}
	return found, nil
}

func (o *operator) add(leaf []byte) int64 {
	o.hashes = append(o.hashes, must.Get(tlog.StoredHashes(o.size, leaf, o))...)
	o.size++
	return o.size - 1
}

func (o *operator) seal(h history) int64 { return o.add(h.head(len(h)).Leaf(taskID)) }

func (o *operator) tree() tlog.Tree {
	return tlog.Tree{N: o.size, Hash: must.Get(tlog.TreeHash(o.size, o))}
}

func (o *operator) checkpoint() string {
	return string(must.Get(o.signer.Note(attest.Checkpoint{Origin: o.signer.Name(), Tree: o.tree(), Time: o.now})))
}

// earlier proves the log's growth from a size, under which a leaf covers some entries. Call it after the last seal.
func (o *operator) earlier(size, leaf int64, entries task.Ref) *attest.Earlier {
	return &attest.Earlier{Size: size, Consistency: must.Get(tlog.ProveTree(o.size, size, o)), Entries: entries,
		Inclusion: attest.Inclusion{Leaf: leaf, Proof: must.Get(tlog.ProveRecord(size, leaf, o))}}
}

// A draft is a bundle that is not yet signed.
type draft struct {
	attest.Statement
	attest.Header
	withhold map[task.Ref]bool
}

func (o *operator) export(h history, adjust ...func(*draft)) string {
	leaf := o.seal(h)
	d := draft{
		Statement: attest.Statement{Task: taskID, Head: h.head(len(h)), Tree: o.tree(), Time: o.now},
		Header: attest.Header{Format: attest.Format, Version: attest.Version, Checkpoint: o.checkpoint(),
			Inclusion: attest.Inclusion{Leaf: leaf, Proof: must.Get(tlog.ProveRecord(o.size, leaf, o))}},
	}
	for _, f := range adjust {
		f(&d)
	}
	d.Header.Statement = string(must.Get(o.signer.Note(d.Statement)))
	var b bytes.Buffer
	out := json.NewEncoder(&b)
	_ = out.Encode(d.Header)
	chain := task.NewChain(taskID)
	for i := range h {
		e := h.entry(i)
		salt := chain.Add(e.Encode())
		head := tlog.Hash(chain.Head.Hash)
		if d.withhold[e.Seq] {
			_ = out.Encode(attest.Withheld{Seq: e.Seq, Kind: h[i].Kind().String(), Digest: tlog.Hash(e.Encode().SaltedDigest(salt)), Head: head})
		} else {
			_ = out.Encode(attest.Line{Form: e.Form(), Salt: salt, Head: head})
		}
	}
	return b.String()
}

func (h history) signed(adjust ...func(*draft)) string { return newOperator().export(h, adjust...) }

// withholding makes a bundle for cal.example without some entries.
func (h history) withholding(refs ...task.Ref) func(*draft) {
	return func(d *draft) {
		d.Target, d.withhold = "cal.example", map[task.Ref]bool{}
		for _, ref := range refs {
			d.withhold[ref] = true
			d.Withheld.Add(h[ref-1].Kind())
		}
	}
}

// logged returns the request of entry 3 as its receiver would log it.
func (h history) logged(method string, adjust ...func(*attest.Claim)) string {
	r := httptest.NewRequest(method, "https://cal.example/team", nil)
	r.RequestURI = ""
	claim := attest.Claim{Principal: "user:ana", Task: taskID, Step: 2, Scope: "cal.read", Head: h.head(3)}
	for _, f := range adjust {
		f(&claim)
	}
	signer.Attach(r, &claim, h.entry(2).Time)
	return string(must.Get(httputil.DumpRequest(r, false)))
}

func verify(bundle string, o ...evidence.Options) (*evidence.Verdict, error) {
	o = append(o, evidence.Options{})
	o[0].Keys = keys
	return evidence.Verify(strings.NewReader(bundle), o[0])
}

// rejected requires a reason, or for "" no error, and some words.
func rejected(t *testing.T, name string, err error, reason string, words ...string) {
	t.Helper()
	e, ok := errors.AsType[*evidence.Error](err)
	if reason == "" && err != nil || reason != "" && (!ok || e.Reason != reason) {
		t.Errorf("%s: got %v, want the reason %q", name, err, reason)
		return
	}
	for _, word := range words {
		if !strings.Contains(e.Detail, word) {
			t.Errorf("%s: %q does not say %q", name, e.Detail, word)
		}
	}
}

func errOf[T any](_ T, err error) error { return err }
