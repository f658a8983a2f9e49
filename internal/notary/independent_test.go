package notary_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/transparency-dev/merkle/proof"
	"github.com/transparency-dev/merkle/rfc6962"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/evidence"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/e2e/testenv"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/attest"
)

func hashes(proof []tlog.Hash) (out [][]byte) {
	for _, h := range proof {
		out = append(out, h[:])
	}
	return out
}

// Every earlier checkpoint is tried, for a task that began late and then moved now and again.
func TestIndependentMerkleCodeAcceptsTheProofs(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	var kept []*zanjir.Checkpoint
	var reached []task.Ref
	var root *zanjir.Issued
	var entries task.Ref
	for i := range 24 {
		if w.Open(); i == 5 {
			root, entries = w.Open("cal.read"), 1
		} else if i > 5 && i < 20 && i%3 == 0 {
			w.Spawn(root, "child")
			entries++
		}
		kept, reached = append(kept, w.checkpoint()), append(reached, entries)
	}
	w.Open()
	for i, c := range kept {
		bundle := w.export(zanjir.EvidenceQuery{Task: root.TaskID, Earlier: c.Size})
		must.Get(w.verify(bundle, evidence.Options{Checkpoint: c.Note}))

		var h attest.Header
		_ = json.NewDecoder(strings.NewReader(bundle)).Decode(&h)
		then, now := must.Get(attest.ParseCheckpoint(c.Note)).Tree, must.Get(attest.ParseCheckpoint(h.Checkpoint)).Tree
		included := func(tree tlog.Tree, in attest.Inclusion, seq task.Ref) error {
			var line struct{ Head string }
			_ = json.Unmarshal([]byte(strings.Split(bundle, "\n")[seq]), &line)
			leaf := rfc6962.DefaultHasher.HashLeaf(fmt.Appendf(nil, "zanjir head v1\n%s\n%d\n%s\n", root.TaskID, seq, line.Head))
			return proof.VerifyInclusion(rfc6962.DefaultHasher, uint64(in.Leaf), uint64(tree.N), leaf, hashes(in.Proof), tree.Hash[:])
		}
		err := errors.Join(included(now, h.Inclusion, entries),
			proof.VerifyConsistency(rfc6962.DefaultHasher, uint64(then.N), uint64(now.N), hashes(h.Earlier.Consistency), then.Hash[:], now.Hash[:]))
		if reached[i] > 0 {
			err = errors.Join(err, included(then, h.Earlier.Inclusion, reached[i]))
		}
		if err != nil || h.Earlier.Entries != reached[i] || included(now, h.Inclusion, entries-1) == nil {
			t.Errorf("from %d leaves, with %d entries of %d: %v", c.Size, h.Earlier.Entries, reached[i], err)
		}
	}
}

// The script shares no code with zanjir, and takes its table of kinds from the page.
func TestASecondVerifierAgrees(t *testing.T) {
	t.Parallel()
	node, w := testenv.Program(t, "node"), newWorld(t)
	root := must.Get(w.Owner.OpenTask(t.Context(), zanjir.TaskRequest{Purpose: "گزارش <&>\n", Terms: zanjir.Terms{Actor: "a", Allow: []string{"cal.*"}, Ask: []string{"mail.send"}, Budget: []string{"*=9"}}}))
	w.passes(w.Spawn(root, "reader", "cal.read"), "GET", "/cal/"+strings.Repeat("long", 100))
	_ = w.call(root, "POST", "/mail/bo")
	must.Get(w.Owner.CloseTask(t.Context(), root.TaskID))
	run := func(bundle string) string {
		cmd := exec.CommandContext(t.Context(), node, "testdata/chain.mjs", "../../docs/formats.md", must.Get(w.Owner.SigningKeys(t.Context())).Keys[0].Note)
		cmd.Stdin = strings.NewReader(bundle)
		out, _ := cmd.CombinedOutput()
		return string(out)
	}
	for _, target := range []string{"", "mail.example"} {
		bundle := w.export(zanjir.EvidenceQuery{Task: root.TaskID, Target: target})
		says(t, run(bundle), fmt.Sprintln("intact through", must.Get(w.verify(bundle, evidence.Options{})).Entries))
		says(t, run(strings.Replace(bundle, `"reader"`, `"writer"`, 1)), "do not lead to the signed head")
	}
}
