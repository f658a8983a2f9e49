package notary

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/notary/merkle"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/attest"
)

// An Export names a bundle.
type Export struct {
	Task task.ID
	// Target, if set, is the only one whose actions are shown, in its recorded form.
	Target string
	// Earlier, if set, is the size of a checkpoint that the reader kept.
	Earlier int64
}

// A Bundle is signed and ready to be written. It holds no entries, only the way to them.
type Bundle struct {
	attest.Statement

	ledger *ledger.Ledger
	header attest.Header
	// shown holds the actions on Target, with their outcomes and approvals.
	shown map[task.Ref]bool
}

// Export seals the log and prepares a bundle. It does not ask who may read the
// task. All that can be refused is refused here, before a byte is written.
func (n *Notary) Export(ctx context.Context, x Export) (*Bundle, error) {
	// The outcome of a request that has just ended holds the digest of its body.
	n.ledger.Flush()
	now := n.ledger.Now()
	c, err := n.Seal(ctx)
	if err != nil {
		return nil, err
	}
	return n.ExportAt(ctx, x, c, now)
}

// ExportAt is Export for many tasks under one checkpoint, from a Seal that was called at now or later.
func (n *Notary) ExportAt(ctx context.Context, x Export, c merkle.Checkpoint, now task.Time) (*Bundle, error) {
	if x.Earlier > c.Tree.N {
		return nil, refusal.New(refusal.Conflict, "that checkpoint has %d leaves and this server's log only %d: "+
			"it is of another server, or history was rolled back, as by restoring a backup", x.Earlier, c.Tree.N)
	}
	b, err := n.prepare(ctx, x, c, now)
	return b, n.ledger.Unavailable(err)
}

func (n *Notary) prepare(ctx context.Context, x Export, c merkle.Checkpoint, now task.Time) (*Bundle, error) {
	head, inclusion, err := n.include(ctx, x.Task, c.Tree.N)
	if err != nil || head.Seq == 0 || x.Task == task.SystemID {
		return nil, cmp.Or(err, ledger.NoTask(x.Task))
	}
	b := &Bundle{
		Statement: attest.Statement{Task: x.Task, Head: head, Tree: c.Tree, Time: now, Target: x.Target},
		header: attest.Header{
			Format: attest.Format, Version: attest.Version, Checkpoint: string(c.Note), Inclusion: inclusion,
		},
		ledger: n.ledger, shown: map[task.Ref]bool{},
	}
	if err := b.survey(ctx); err != nil {
		return nil, err
	}
	if x.Earlier > 0 {
		head, inclusion, err := n.include(ctx, x.Task, x.Earlier)
		if err != nil {
			return nil, err
		}
		b.header.Earlier = &attest.Earlier{Size: x.Earlier, Entries: head.Seq, Inclusion: inclusion}
		if b.header.Earlier.Consistency, err = tlog.ProveTree(c.Tree.N, x.Earlier, n.log.Hashes(ctx)); err != nil {
			return nil, err
		}
	}
	if b.header.Witnessed, err = n.witnessed(ctx, inclusion.Leaf); err != nil {
		return nil, err
	}
	ring, err := n.Keys(ctx)
	if err != nil {
		return nil, err
	}
	statement, err := ring.Signer.Note(b.Statement)
	b.header.Statement = string(statement)
	return b, err
}

// witnessed proves a leaf in the log that each witness has cosigned. It leaves out one that is away.
func (n *Notary) witnessed(ctx context.Context, leaf int64) ([]attest.Witnessed, error) {
	covering, err := n.witnesses.Covering(ctx, leaf)
	if err != nil {
		return nil, err
	}
	var all []attest.Witnessed
	for _, cosigned := range covering {
		proof, err := tlog.ProveRecord(cosigned.Tree.N, leaf, n.log.Hashes(ctx))
		if err != nil {
			return nil, err
		}
		inclusion := attest.Inclusion{Leaf: leaf, Proof: proof}
		all = append(all, attest.Witnessed{Checkpoint: cosigned.Note, Inclusion: inclusion})
	}
	return all, nil
}

// include returns a task's last head in the tree of a size, or the zero Head, and its proof.
func (n *Notary) include(ctx context.Context, id task.ID, size int64) (task.Head, attest.Inclusion, error) {
	leaf, err := n.log.LatestLeaf(ctx, id, size)
	if err != nil || leaf.Task == "" {
		return task.Head{}, attest.Inclusion{Proof: tlog.RecordProof{}}, err
	}
	proof, err := tlog.ProveRecord(size, leaf.Index, n.log.Hashes(ctx))
	return leaf.Head, attest.Inclusion{Leaf: leaf.Index, Proof: proof}, err
}

// A link is a stored entry with its place in the chain.
type link struct {
	raw  task.Raw
	kind task.Kind
	salt task.Salt
	head task.Head
}

// each visits the entries through Head, and fails unless they lead to it.
func (b *Bundle) each(ctx context.Context, visit func(link) error) error {
	chain := task.NewChain(b.Task)
	for raw, err := range b.ledger.Entries(ctx, b.Task, 0) {
		if err != nil {
			return err
		}
		kind, _, _ := raw.Peek()
		salt := chain.Add(raw)
		if err := visit(link{raw, kind, salt, chain.Head}); err != nil {
			return b.ledger.Diagnose(ctx, b.Task, b.Head, err)
		}
		if chain.Head.Seq == b.Head.Seq {
			break
		}
	}
	if chain.Head != b.Head {
		damaged := fmt.Errorf("%w: the entries of %s do not lead to its head in the log", task.ErrDamaged, b.Task)
		return cmp.Or(b.ledger.CheckNotPruned(ctx, b.Task), damaged)
	}
	return nil
}

// survey finds damage before anything is signed, and settles what is withheld.
func (b *Bundle) survey(ctx context.Context) error {
	var shown uint64
	var otherPort string
	err := b.each(ctx, func(l link) error {
		// An entry that only a newer version can show is found here too.
		e, err := l.raw.Decode()
		if err != nil || b.Target == "" || !l.kind.Withholdable() {
			return err
		}
		b.Withheld.Add(l.kind)
		switch body := e.Body.(type) {
		case *task.Action:
			if body.Target == b.Target {
				b.shown[e.Seq] = true
				b.shown[body.Approval] = true
				shown++
			} else if host, _ := task.SplitTarget(body.Target); host == b.Target {
				otherPort = body.Target
			}
		case *task.Asked:
			if body.Target == b.Target {
				b.shown[e.Seq] = true
			}
		case *task.Outcome:
			if b.shown[body.Action] {
				b.shown[e.Seq] = true
			}
		}
		return nil
	})
	if err == nil && shown == 0 && otherPort != "" {
		return refusal.New(refusal.InvalidRequest,
			"a bundle is for one port, and this task reached %s only on another: give the target as %s", b.Target, otherPort)
	}
	delete(b.shown, 0)
	b.Withheld.Actions -= shown
	b.Withheld.Others -= uint64(len(b.shown)) - shown
	return err
}

// Write writes the bundle as JSON Lines. After an error, what was written does not verify.
func (b *Bundle) Write(ctx context.Context, w io.Writer) error {
	buffer := bufio.NewWriterSize(w, 64<<10)
	out := json.NewEncoder(buffer)
	out.SetEscapeHTML(false)
	if err := out.Encode(b.header); err != nil {
		return err
	}
	if err := b.each(ctx, func(l link) error {
		head := tlog.Hash(l.head.Hash)
		if b.Target != "" && l.kind.Withholdable() && !b.shown[l.head.Seq] {
			digest := tlog.Hash(l.raw.SaltedDigest(l.salt))
			return out.Encode(attest.Withheld{Seq: l.head.Seq, Kind: l.kind.String(), Digest: digest, Head: head})
		}
		e, err := l.raw.Decode()
		if err != nil {
			return err
		}
		return out.Encode(&attest.Line{Form: e.Form(), Salt: l.salt, Head: head})
	}); err != nil {
		return err
	}
	return buffer.Flush()
}
