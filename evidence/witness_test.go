package evidence_test

import (
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/zanjir/zanjir/evidence"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/task/attest"
)

// A witness cosigns whatever it is given, as c2sp.org/tlog-cosignature says. Its key's seed is the hash of its name.
type witness string

const first, second witness = "witness.example/first", "witness.example/second"

func (w witness) private() ed25519.PrivateKey {
	seed := sha256.Sum256([]byte(w))
	return ed25519.NewKeyFromSeed(seed[:])
}

func (w witness) typedKey() []byte { return append([]byte{4}, w.private()[ed25519.SeedSize:]...) }

func (w witness) id() []byte {
	sum := sha256.Sum256(append([]byte(w+"\n"), w.typedKey()...))
	return sum[:4]
}

func (w witness) key() string {
	return fmt.Sprintf("%s+%x+%s", w, w.id(), base64.StdEncoding.EncodeToString(w.typedKey()))
}

func (w witness) cosign(c fmt.Stringer) string {
	when := epoch.Add(5 * time.Second).UTC().Unix()
	signature := ed25519.Sign(w.private(), fmt.Appendf(nil, "cosignature/v1\ntime %d\n%s", when, c))
	line := slices.Concat(w.id(), binary.BigEndian.AppendUint64(nil, uint64(when)), signature)
	return fmt.Sprintf("%s— %s %s\n", must.Get(signer.Note(c)), w, base64.StdEncoding.EncodeToString(line))
}

// witnesses adds w's cosignature on the draft's own log.
func (w witness) witnesses(d *draft) {
	checkpoint := w.cosign(attest.BareCheckpoint{Origin: signer.Name(), Tree: d.Tree})
	d.Witnessed = append(d.Witnessed, attest.Witnessed{Checkpoint: checkpoint, Inclusion: d.Inclusion})
}

func requiring(witnesses ...witness) evidence.Options {
	var text string
	for _, w := range witnesses {
		text += w.key() + "\r\n"
	}
	return evidence.Options{Witnesses: must.Get(evidence.ParseWitnesses(text))}
}

func unwitnessed() []damage {
	var seen []attest.Witnessed
	honest[:2].with(read(1, "board")).signed(first.witnesses, func(d *draft) { seen = d.Witnessed })
	instead := func(checkpoint func(*draft) fmt.Stringer) string {
		return honest.signed(first.witnesses, func(d *draft) { d.Witnessed[0].Checkpoint = first.cosign(checkpoint(d)) })
	}
	return []damage{
		{"none", honest.signed(), "not_witnessed", "no cosignature"},
		{"another witness", honest.signed(second.witnesses), "not_witnessed", string(first)},
		{"another history", honest.signed(func(d *draft) { d.Witnessed = seen }), "not_witnessed", "does not prove"},
		{"another leaf", honest.signed(first.witnesses, func(d *draft) { d.Witnessed[0].Leaf = -1 }), "not_witnessed", "does not prove"},
		{"another log", instead(func(d *draft) fmt.Stringer { return attest.BareCheckpoint{Origin: "other", Tree: d.Tree} }), "not_witnessed", "does not prove"},
		{"an extension line", instead(func(d *draft) fmt.Stringer { return attest.Checkpoint{Origin: signer.Name(), Tree: d.Tree} }), "malformed", "three lines"},
		{"a vast log", instead(func(d *draft) fmt.Stringer {
			c := attest.BareCheckpoint{Origin: signer.Name(), Tree: d.Tree}
			c.Tree.N = 1<<63 - 1
			return c
		}), "malformed", "three lines"},
		{"edited", honest.signed(first.witnesses, func(d *draft) {
			d.Witnessed[0].Checkpoint = strings.Replace(d.Witnessed[0].Checkpoint, "\n2\n", "\n3\n", 1)
		}), "bad_signature", "witness"},
		{"too many", honest.signed(slices.Repeat([]func(*draft){first.witnesses}, 33)...), "too_large", "32 witnesses"},
	}
}

func TestEachWitnessMustHaveCosignedTheHistory(t *testing.T) {
	both := honest.signed(second.witnesses, first.witnesses)
	v, err := verify(both, requiring(first, second, first))
	if err != nil || len(v.Cosignatures) != 2 || !strings.Contains(v.String(), "first saw this history in the log by 2026-03-01T09:30:05Z") {
		t.Fatal(v, err)
	}
	if v := must.Get(verify(both)); strings.Contains(v.String(), "witness") {
		t.Errorf("the verdict names a witness whose key it was not given: %s", v)
	}
	rejected(t, "one of two", errOf(verify(honest.signed(first.witnesses), requiring(first, second))), "not_witnessed", string(second))
	for _, d := range unwitnessed() {
		rejected(t, d.name, errOf(verify(d.bundle, requiring(first))), d.reason, d.words)
	}
	for _, text := range []string{"", signer.Text, "x" + first.key(), first.key() + "AAAA"} {
		if _, err := evidence.ParseWitnesses(text); err == nil {
			t.Errorf("%q passes for a witness's key", text)
		}
	}
}

func TestAWitnessDatesABundleWhoseKeyWasStolenLater(t *testing.T) {
	for since, doubted := range map[time.Duration]bool{time.Minute: false, 4500 * time.Millisecond: true} {
		key := signer.Key
		key.MarkCompromised(epoch.Add(since))
		o := requiring(first)
		o.Keys = must.Get(evidence.ParseKeys(key.Published()))
		v := must.Get(evidence.Verify(strings.NewReader(honest.signed(first.witnesses)), o))
		if strings.Contains(v.String(), "a thief") != doubted {
			t.Errorf("stolen after %s: %s", since, v)
		}
	}
}
