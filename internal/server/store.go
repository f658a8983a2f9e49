package server

import (
	"context"
	"fmt"
	"os"

	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/ledger/sqlite"
	"github.com/zanjir/zanjir/internal/notary/backup"
)

func (s *Server) openLedger(ctx context.Context) error {
	store, err := s.openStore(ctx)
	if err != nil {
		return err
	}
	if s.options.WrapStore != nil {
		store = s.options.WrapStore(store)
	}
	s.store = store
	s.ledger = ledger.New(store, ledger.Options{Now: s.options.Now, Log: s.options.Log, Committed: s.metrics.Committed})
	s.onClose(s.ledger.Close)
	return backup.CheckComplete(ctx, store)
}

func (s *Server) openStore(ctx context.Context) (ledger.Store, error) {
	if s.options.Database != "" {
		return s.openShared(ctx)
	} else if err := s.refuseIfShared(); err != nil {
		return nil, err
	}
	path := s.options.Home.Database()
	// To SQLite an empty file is a new database, but a home with an owner has had history.
	if sizeOf(path) == 0 && sizeOf(s.options.Home.OwnerKey()) > 0 {
		return nil, fmt.Errorf("%s: the database is damaged (it is empty), and was left as it is: restore a backup, or move it aside to start anew", path)
	}
	return sqlite.Open(ctx, path)
}

// sizeOf returns -1 if there is no such file.
func sizeOf(path string) int64 {
	info, err := os.Stat(path)
	if err != nil {
		return -1
	}
	return info.Size()
}
