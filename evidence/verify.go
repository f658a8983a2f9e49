package evidence

import (
	"errors"
	"io"

	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
)

// Options are what the caller holds from before the dispute.
type Options struct {
	Keys Keys
	// Receipt, if set, must name an allowed action of the bundle's history.
	Receipt *Receipt
	// Body, if set, must be the body of the Receipt's request, byte for byte as it arrived.
	Body io.Reader
	// Witnesses must each have cosigned a log that holds the bundle's whole history.
	Witnesses Witnesses
	// Checkpoint, if set, is what `zanjir checkpoint` once printed. The bundle
	// must have been exported with it, and must extend it.
	Checkpoint string
}

// Verify reads a bundle to its end, and returns what it proves. A rejection is an [*Error].
func Verify(bundle io.Reader, o Options) (*Verdict, error) {
	if o.Body != nil && o.Receipt == nil {
		return nil, errors.New("a body can be checked only with the receipt of its request")
	}
	l := newLines(bundle)
	s, err := readHeader(l, o.Keys)
	if err != nil {
		return nil, err
	}
	kept, err := openKept(o, s)
	if err != nil {
		return nil, err
	}
	cosignatures, err := o.Witnesses.check(s)
	if err != nil {
		return nil, err
	}
	receipt := receiptCheck{Receipt: o.Receipt, body: o.Body}
	replay := task.NewReplay(s.Task)
	spent := newEffort()
	// A broken law is the operator's doing only if the operator signed it, so
	// it waits until the whole chain is known to be intact.
	var unlawful error
	if err := readChain(l, s, func(link link, head task.Head) error {
		receipt.see(link, head)
		kept.see(link, head)
		if unlawful != nil {
			return nil
		}
		if err := spent.charge(replay.State, link, l.size); err != nil {
			return err
		}
		unlawful = breach(link, apply(replay, link, s.Target))
		return nil
	}); err != nil {
		return nil, err
	}
	if unlawful != nil {
		return nil, unlawful
	}
	v := newVerdict(s, replay.State)
	if err := receipt.check(s, replay.State, v); err != nil {
		return nil, err
	}
	if err := kept.check(s, v); err != nil {
		return nil, err
	}
	if err := noteSigners(s, replay.Time, cosignatures, v); err != nil {
		return nil, err
	}
	return v, nil
}

// noteSigners says who vouches for the bundle, whose last shown entry has the given time.
func noteSigners(s *signed, last task.Time, cosignatures []Cosignature, v *Verdict) error {
	if err := trusted("the bundle's last entry", s.key, last); err != nil {
		return err
	}
	v.Cosignatures = cosignatures
	mayBeBackdated := s.key.Compromised != 0
	for _, c := range cosignatures {
		v.note("The witness %s saw this history in the log by %s.", c.Witness, task.At(c.Time))
		mayBeBackdated = mayBeBackdated && s.key.CompromisedAt(task.At(c.Time))
	}
	if mayBeBackdated {
		v.note("The bundle's key is marked as compromised from %s on. The bundle is "+
			"dated earlier, but a thief can date one back: unless you had it by then, ask for it again.", s.key.Compromised)
	}
	return nil
}

func apply(replay *task.Replay, link link, target string) error {
	if link.entry == nil {
		return replay.Withhold(link.kind, link.digest)
	}
	// Showing another target's action would leave room in the signed count to hide one of this target's.
	if a, ok := link.entry.Body.(*task.Action); ok && target != "" && a.Target != target {
		return errors.New("it is on another target than the bundle's")
	}
	return replay.Next(link.entry, link.raw)
}

// breach words the breach of a law, if there is one.
func breach(link link, err error) error {
	if err == nil {
		return nil
	}
	what, ok := map[refusal.Code]string{
		refusal.NotSubset:       "is wider than the authority above it",
		refusal.NotNarrower:     "equals its parent, and gives no reason",
		refusal.ScopeNotGranted: "lies outside its grant",
		refusal.Revoked:         "comes after a revocation",
		refusal.Expired:         "comes after expiry",
		refusal.Closed:          "comes after its grant was closed",
		refusal.BudgetExhausted: "is over budget",
		refusal.RateLimited:     "is over its rate",
		refusal.ForeignStep:     "names a step of another grant",
		refusal.ApprovalPending: "has no approval that serves it",
		refusal.ApprovalRefused: "was refused its approval",
		refusal.Forbidden:       "is by someone who had no right",
	}[refusal.CodeOf(err)]
	reason := string(refusal.CodeOf(err))
	if !ok {
		reason = impossibleEntry
		what = "cannot have happened"
	}
	return reject(reason, link.seq,
		"the signature is good, but entry %d (%s) %s. The gateway should have refused it: %v",
		link.seq, link.kind, what, err)
}
