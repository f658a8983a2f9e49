package notary

import (
	"context"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/zanjir/zanjir/internal/notary/merkle"
	"github.com/zanjir/zanjir/internal/task/attest"
)

const sealEvery = time.Second

// Seal returns a signed checkpoint that covers every commit which returned before the call.
func (n *Notary) Seal(ctx context.Context) (merkle.Checkpoint, error) {
	return n.log.Seal(ctx, n.ledger, func(ctx context.Context, tree tlog.Tree) ([]byte, error) {
		ring, err := n.Keys(ctx)
		if err != nil {
			return nil, err
		}
		return ring.Signer.Note(attest.Checkpoint{Origin: ring.Signer.Name(), Tree: tree, Time: n.ledger.Now()})
	})
}

func (n *Notary) signForWitness(ctx context.Context, tree tlog.Tree) ([]byte, error) {
	ring, err := n.Keys(ctx)
	if err != nil {
		return nil, err
	}
	return ring.Signer.Note(attest.BareCheckpoint{Origin: ring.Signer.Name(), Tree: tree})
}

// Run seals every second until ctx ends, and then once more. The ledger logs
// what fails, and the next round takes up the same heads.
func (n *Notary) Run(ctx context.Context) {
	tick := time.NewTicker(sealEvery)
	defer tick.Stop()
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-tick.C:
			_, _ = n.Keys(ctx)
		}
		_, _ = n.Seal(ctx)
	}
}
