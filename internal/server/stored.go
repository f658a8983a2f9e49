package server

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/config"
	"github.com/zanjir/zanjir/internal/credential/vault"
	"github.com/zanjir/zanjir/internal/refusal"
)

// This file keeps the configuration that is in the database in force on every node.

// storedName is its name in the vault, where nobody without the master key can change it.
const storedName = "configuration"

// followLimit is how long the other nodes get to take up a change.
const followLimit = 3 * reportEvery

func decodeStored(text []byte) (stored config.Stored, err error) {
	stored.Services = map[string]string{}
	stored.Logins = map[string]config.Login{}
	if text != nil {
		err = json.Unmarshal(text, &stored)
	}
	return stored, err
}

func readStored(ctx context.Context, v *vault.Vault) (config.Stored, error) {
	text, err := v.Get(ctx, storedName)
	if err != nil {
		return config.Stored{}, err
	}
	return decodeStored(text)
}

// followStored reloads if another node has changed the stored configuration since the revision tried.
func (s *Server) followStored(ctx context.Context, tried uint64) uint64 {
	stored, err := readStored(ctx, s.vault)
	if err != nil || stored.Revision <= max(tried, s.config.Load().Revision) {
		return tried
	}
	_ = s.Reload() // It logs its own failure.
	if _, err := config.LoadWith(string(s.options.Home), stored); err != nil {
		return stored.Revision // Only a fault is worth another try.
	}
	return tried
}

// changeStored returns once a change is in force on every node. If one does not take it up, it is undone.
func (s *Server) changeStored(ctx context.Context, change func(*config.Stored)) error {
	ctx = context.WithoutCancel(ctx)
	before, err := readStored(ctx, s.vault)
	if err != nil {
		return s.ledger.Unavailable(err)
	}
	after := before
	after.Services = maps.Clone(before.Services)
	after.Logins = maps.Clone(before.Logins)
	change(&after)
	if _, err := config.LoadWith(string(s.options.Home), after); err != nil {
		return refusal.New(refusal.InvalidRequest, "%v (nothing was written)", err)
	}
	if err := s.replaceStored(ctx, before.Revision, after); err != nil {
		return err
	}
	err = s.Reload()
	if err == nil {
		err = s.awaitNodes(ctx, before.Revision+1)
	}
	if err != nil {
		return errors.Join(err, s.replaceStored(ctx, before.Revision+1, before), s.Reload())
	}
	return nil
}

// replaceStored writes the revision after the given one.
func (s *Server) replaceStored(ctx context.Context, revision uint64, next config.Stored) error {
	next.Revision = revision + 1
	return s.vault.Update(ctx, storedName, func(text []byte) ([]byte, error) {
		stored, err := decodeStored(text)
		if err != nil {
			return nil, err
		}
		if stored.Revision != revision {
			return nil, refusal.New(refusal.Conflict, "another service was changed meanwhile: try again")
		}
		return json.Marshal(next)
	})
}

func (s *Server) awaitNodes(ctx context.Context, revision uint64) error {
	for deadline := time.Now().Add(followLimit); ; time.Sleep(reportEvery / 10) {
		others, err := s.otherNodes(ctx)
		behind := slices.IndexFunc(others, func(n zanjir.Node) bool { return n.Revision < revision })
		if err != nil || behind < 0 {
			return err
		}
		if time.Now().After(deadline) {
			return refusal.New(refusal.Conflict,
				"the node %s did not take the change, so it was undone: that node's log says why", others[behind].Name)
		}
	}
}

// otherNodes lists those that serve beside this one.
func (s *Server) otherNodes(ctx context.Context) ([]zanjir.Node, error) {
	var status zanjir.Status
	err := s.describeNodes(ctx, &status)
	uncounted := func(n zanjir.Node) bool { return n.Name == s.name() || n.State != "serving" }
	return slices.DeleteFunc(status.Nodes, uncounted), err
}
