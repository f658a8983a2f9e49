package server

import (
	"context"

	"github.com/zanjir/zanjir/internal/server/alert"
	"github.com/zanjir/zanjir/internal/task"
)

// watch applies the rules under alerts to what happens from now on.
func (s *Server) watch(cleanup *closers) {
	webhooks := alert.Options{
		Config: s.config.Load, Secrets: s.gateway.Credentials, Transport: s.gateway.Transport,
		Console: s.consoleAddress(), Log: s.options.Log,
	}
	w := &alert.Watcher{Options: webhooks, Ledger: s.ledger, Query: s.query, Authority: s.authority}
	cleanup.background(context.Background(), func(ctx context.Context) { w.Run(ctx, task.At(s.started)) })
}
