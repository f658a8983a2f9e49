package server

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/gateway"
)

const (
	reportEvery = 2 * time.Second
	silentAfter = 10 * time.Second
	// skewLimit is well above the time that a report takes to arrive.
	skewLimit = 5 * time.Second
)

// join makes this server one node among those that share its store, if any can.
func (s *Server) join(ctx context.Context, cleanup *closers) error {
	cluster := s.store.Cluster()
	if cluster == nil {
		return nil
	}
	if err := s.options.noteShared(s.store); err != nil {
		return err
	}
	if err := s.report(ctx); err != nil {
		return err
	}
	// If this fails, the others see the node fall silent.
	cleanup.addFunc(func() { _ = cluster.Report(context.Background(), s.name(), nil) })
	// These stop after the drain, during which streams must still be cut.
	cleanup.background(ctx, func(ctx context.Context) { s.authority.Follow(ctx, cluster.Revocations()) })
	cleanup.background(ctx, s.keepReporting)
	return nil
}

func (s *Server) name() string { return gateway.NodeName(s.listener.Addr()) }

func (s *Server) keepReporting(ctx context.Context) {
	var tried uint64
	for lost := false; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(reportEvery):
		}
		tried = s.followStored(ctx, tried)
		err := s.report(ctx)
		if err != nil && !lost && ctx.Err() == nil {
			s.options.Log.Error("lost the database", "cause", err)
		} else if err == nil && lost {
			s.options.Log.Info("the database is back")
		}
		lost = err != nil
	}
}

func (s *Server) report(ctx context.Context) error {
	node := zanjir.Node{
		Name: s.name(), Version: s.options.Version, Catalog: s.config.Load().Version, Streams: s.authority.Streams(),
		StartedAt: s.started.UTC().Truncate(time.Millisecond), State: "serving", Revision: s.config.Load().Revision,
		SeenAt: s.options.Now().UTC().Truncate(time.Millisecond),
	}
	select {
	case <-s.stopping:
		node.State = "draining"
	default:
	}
	about, _ := json.Marshal(node)
	return s.store.Cluster().Report(ctx, node.Name, about)
}

// describeNodes adds the nodes to a status, with what is amiss among them.
func (s *Server) describeNodes(ctx context.Context, status *zanjir.Status) error {
	cluster := s.store.Cluster()
	if cluster == nil {
		return nil
	}
	// After a reload, this node's own line must not contradict the rest of its answer.
	if err := s.report(ctx); err != nil {
		return s.ledger.Unavailable(err)
	}
	reports, err := cluster.Reports(ctx)
	catalogs := map[string]bool{}
	skew := time.Duration(0)
	for _, report := range reports {
		var node zanjir.Node
		if err := json.Unmarshal(report.About, &node); err != nil {
			return err
		}
		if report.Age > silentAfter {
			node.State = "silent"
		} else {
			catalogs[node.Catalog] = true
			skew = max(skew, node.SeenAt.Sub(report.Received).Abs())
		}
		status.Nodes = append(status.Nodes, node)
	}
	if len(catalogs) > 1 {
		status.Warnings = append(status.Warnings, "the nodes' catalogs differ, so a request may pass on one and not on another: give each the same files, and reload it")
	}
	if skew > skewLimit {
		status.Warnings = append(status.Warnings, fmt.Sprintf("a node's clock is %s from the database's, and grants expire by each node's own: set the clocks", skew.Round(time.Second)))
	}
	return s.ledger.Unavailable(err)
}
