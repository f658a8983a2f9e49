package server

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/zanjir/zanjir/internal/home"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/ledger/postgres"
)

// openShared refuses a new database for a home that has had another. Starting
// there would replace owner.key, and look as if all history were gone.
func (s *Server) openShared(ctx context.Context) (ledger.Store, error) {
	store, err := postgres.Open(ctx, s.options.Database)
	if err != nil {
		return nil, err
	}
	ownerKey := s.options.Home.OwnerKey()
	records, err := store.Records(ctx, "vault/", "vault0")
	if err == nil && len(records) == 0 && sizeOf(ownerKey) > 0 {
		err = fmt.Errorf("%s is empty, but %s is the key to another ledger: bring that one over with `zanjir backup` and `zanjir restore --database`, or start anew in another ZANJIR_HOME", store, ownerKey)
	}
	if err != nil {
		_ = store.Close()
		return nil, err
	}
	return store, nil
}

// noteShared keeps a command from starting an embedded server in this home while its node is down.
func (s *Server) noteShared() error {
	return home.WriteFile(s.options.Home.SharedNote(), []byte(s.store.String()+"\n"))
}

func (s *Server) refuseIfShared() error {
	note := s.options.Home.SharedNote()
	if name, err := os.ReadFile(note); err == nil {
		return fmt.Errorf("this home's ledger is in %s: run `zanjir serve`, `fsck` or `restore` with --database, or delete %s to use the embedded one", strings.TrimSpace(string(name)), note)
	}
	return nil
}
