package server

import (
	"cmp"
	"context"
	"os"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/config"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
)

// Reload reads the configuration again. A bad one leaves the old one in force.
// It logs how it ended.
func (s *Server) Reload() error {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	if err := s.replaceConfig(); err != nil {
		s.options.Log.Error("the old configuration stays in force", "cause", err)
		return refusal.New(cmp.Or(refusal.CodeOf(err), refusal.InvalidRequest),
			"%v (the old configuration stays in force)", err)
	}
	s.options.Log.Info("reloaded", "catalog", s.config.Load().Version)
	return s.applyRules(context.Background())
}

func (s *Server) replaceConfig() error {
	stored, err := readStored(context.Background(), s.vault)
	if err != nil {
		return s.ledger.Unavailable(err)
	}
	c, err := config.LoadWith(string(s.options.Home), stored)
	if err == nil {
		err = s.options.checkRulesPresent(context.Background(), s.ledger, c)
	}
	if err == nil {
		err = s.certificate.renew()
	}
	if err != nil {
		return err
	}
	if err := s.admin.RecordCatalog(context.Background(), c); err != nil {
		return err
	}
	s.config.Store(c)
	s.gateway.Reloaded()
	return nil
}

// applyRules follows each change of the catalog, and each start.
func (s *Server) applyRules(ctx context.Context) error {
	revoked, err := s.authority.ApplyRules(ctx)
	if err != nil {
		s.options.Log.Error("open tasks may exceed the rules under oidc: reload to check them again", "cause", err)
	} else if len(revoked) > 0 {
		s.options.Log.Warn("revoked the tasks that the rules under oidc no longer allow", "tasks", revoked)
	}
	return err
}

// Status implements api.Node.
func (s *Server) Status(ctx context.Context) (*zanjir.Status, error) {
	c := s.config.Load()
	began, err := s.query.Began(ctx)
	if err != nil {
		return nil, err
	}
	status := &zanjir.Status{
		Version: s.options.Version, Console: s.consoleAddress(), PID: os.Getpid(),
		StartedAt: s.started.UTC().Truncate(time.Millisecond),
		Store:     s.store.String(), Catalog: c.Version, Services: len(c.Services()), Streams: s.authority.Streams(),
		HistoryFrom: began,
	}
	if warning := s.ca.Load().Warning(); warning != "" {
		status.Warnings = append(status.Warnings, warning)
	}
	if s.edited() {
		status.Warnings = append(status.Warnings,
			"the configuration has been edited, and is not in force: run `zanjir reload`")
	}
	if err := s.describeWitnesses(ctx, status); err != nil {
		return nil, err
	}
	return status, s.describeNodes(ctx, status)
}

// Ready implements api.Node.
func (s *Server) Ready(ctx context.Context) error {
	select {
	case <-s.stopping:
		return refusal.Fail(refusal.LedgerUnavailable, "the server is stopping")
	default:
	}
	if err := s.ledger.ReadCurrent(ctx, task.SystemID, func(*task.State) {}); err != nil {
		return err
	}
	if err := s.ledger.CheckClock(); err != nil {
		return err
	}
	// Without the master key a node adds no stored secret, and follows no new signing key or CA.
	return s.vault.Ready(ctx)
}
