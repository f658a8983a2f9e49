package server

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/credential/vault"
	"github.com/zanjir/zanjir/internal/gateway/intercept"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/notary"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/text/timespan"
)

// Rotate implements api.Keeper.
func (s *Server) Rotate(ctx context.Context, by, key string, r zanjir.RotationRequest) (*zanjir.Rotation, error) {
	from := s.ledger.Now()
	var err error
	switch {
	case key != notary.VaultName && r.Compromised:
		err = refusal.New(refusal.InvalidRequest, "only the signing key can be marked as compromised")
	case !r.Since.IsZero() && (!r.Compromised || r.Since.Unix() <= 0 || r.Since.After(from.UTC())):
		err = refusal.New(refusal.InvalidRequest, "since goes with compromised, and is a time that has passed")
	case key == vault.CAName:
		from, err = s.rotateCA(ctx, by, r.Overlap)
	case r.Overlap != "":
		err = refusal.New(refusal.InvalidRequest,
			"only the CA has an overlap: what the other keys did stays good without one")
	case key == "master":
		err = s.vault.Rotate(ctx, by)
	default:
		rotation := notary.Rotation{By: by, Compromised: r.Compromised}
		if !r.Since.IsZero() {
			rotation.Since = task.At(r.Since)
		}
		err = s.notary.Rotate(ctx, rotation)
	}
	return &zanjir.Rotation{Key: key, From: from.Shown()}, err
}

func (s *Server) rotateCA(ctx context.Context, by, overlap string) (task.Time, error) {
	span, err := s.overlap(ctx, overlap)
	if err != nil {
		return 0, err
	}
	// Even a commit that fails may have been stored.
	defer s.ca.forget()
	var handover time.Time
	err = s.ledger.Transact(ctx, func(tx *ledger.Tx, system *ledger.Writer) error {
		ca, err := s.ca.read(tx.Context())
		if err != nil {
			return err
		}
		var next []byte
		if next, handover, err = ca.Rotate(span); err != nil {
			return err
		}
		// A crash leaves the new CA, the old one within it, and the entry; or none of them.
		s.vault.Put(tx, vault.CAName, next)
		return system.Add(&task.Rotated{Key: vault.CAName, By: by})
	})
	return task.At(handover), err
}

// overlap by default outlasts every agent that trusts only the present CA.
func (s *Server) overlap(ctx context.Context, text string) (span time.Duration, err error) {
	if text == "0" || text == "0s" {
		return 0, nil
	} else if text != "" {
		if span, err = timespan.Parse(text); err != nil {
			return 0, refusal.New(refusal.InvalidRequest, "overlap: %v", err)
		}
		return span, nil
	}
	now := s.ledger.Now()
	for open, err := range s.ledger.Tasks(ctx, ledger.TaskFilter{OpenAfter: now}) {
		if err != nil {
			return 0, err
		}
		span = max(span, open.Expires.Sub(now))
	}
	return span, nil
}

// A storedCA is the CA in the vault, which any node may replace.
type storedCA struct {
	ledger *ledger.Ledger
	vault  *vault.Vault
	now    func() time.Time

	mu  sync.Mutex
	ca  *intercept.CA
	pem []byte
	// fresh says that ca was read when the system's sequence stood at asOf.
	fresh bool
	asOf  task.Ref
}

// openCA reads the CA, or makes the first one.
func openCA(ctx context.Context, o Options, l *ledger.Ledger, v *vault.Vault) (*storedCA, error) {
	if _, err := v.Ensure(ctx, vault.CAName, func() ([]byte, error) { return intercept.Generate(o.Now()) }); err != nil {
		return nil, err
	}
	stored := &storedCA{ledger: l, vault: v, now: o.Now}
	ca, err := stored.read(ctx)
	if err != nil {
		return nil, err
	}
	if warning := ca.Warning(); warning != "" {
		o.Log.Warn(warning)
	}
	return stored, nil
}

// Load returns the CA or, if the store cannot be read, the one last seen.
func (c *storedCA) Load() *intercept.CA {
	c.mu.Lock()
	last := c.ca
	current := c.fresh && c.asOf == c.ledger.SystemSeq()
	c.mu.Unlock()
	if current {
		return last
	}
	ca, _ := c.read(context.Background())
	return cmp.Or(ca, last)
}

func (c *storedCA) read(ctx context.Context) (*intercept.CA, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	asOf := c.ledger.SystemSeq()
	pem, err := c.vault.Get(ctx, vault.CAName)
	if err != nil {
		return nil, err
	}
	if c.ca == nil || !bytes.Equal(pem, c.pem) {
		ca, err := intercept.Load(pem, c.now)
		if err != nil {
			return nil, fmt.Errorf("the stored CA: %w", err)
		}
		c.ca = ca
		c.pem = pem
	}
	c.fresh = true
	c.asOf = asOf
	return c.ca, nil
}

func (c *storedCA) forget() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.fresh = false
}
