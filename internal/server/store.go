package server

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/zanjir/zanjir/internal/credential/vault"
	"github.com/zanjir/zanjir/internal/home"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/ledger/postgres"
	"github.com/zanjir/zanjir/internal/ledger/sqlite"
	"github.com/zanjir/zanjir/internal/notary/backup"
	"github.com/zanjir/zanjir/internal/server/metrics"
)

// storage is the ledger, and the keys that are kept in it.
type storage struct {
	store  ledger.Store
	ledger *ledger.Ledger
	vault  *vault.Vault
	ca     *storedCA
}

func openStorage(ctx context.Context, o Options, meters *metrics.Metrics, cleanup *closers) (*storage, error) {
	store, err := o.openStore(ctx)
	if err != nil {
		return nil, err
	}
	if o.WrapStore != nil {
		store = o.WrapStore(store)
	}
	l := ledger.New(store, ledger.Options{Now: o.Now, Log: o.Log, Committed: meters.Committed})
	cleanup.add(l.Close)
	if err := backup.CheckComplete(ctx, store); err != nil {
		return nil, err
	}
	secrets, err := vault.Open(ctx, l, o.Home.MasterKey())
	if err != nil {
		return nil, err
	}
	ca, err := openCA(ctx, o, l, secrets)
	if err != nil {
		return nil, err
	}
	return &storage{store: store, ledger: l, vault: secrets, ca: ca}, nil
}

func (o Options) openStore(ctx context.Context) (ledger.Store, error) {
	if o.Database != "" {
		return o.openShared(ctx)
	} else if err := o.refuseIfShared(); err != nil {
		return nil, err
	}
	path := o.Home.Database()
	// To SQLite an empty file is a new database, but a home with an owner has had history.
	if sizeOf(path) == 0 && sizeOf(o.Home.OwnerKey()) > 0 {
		return nil, fmt.Errorf("%s: the database is damaged (it is empty), and was left as it is: "+
			"restore a backup, or move it aside to start anew", path)
	}
	return sqlite.Open(ctx, path)
}

// openShared refuses a new database for a home that has had another. Starting
// there would replace owner.key, and look as if all history were gone.
func (o Options) openShared(ctx context.Context) (ledger.Store, error) {
	store, err := postgres.Open(ctx, o.Database)
	if err != nil {
		return nil, err
	}
	ownerKey := o.Home.OwnerKey()
	records, err := store.Records(ctx, "vault/", "vault0")
	if err == nil && len(records) == 0 && sizeOf(ownerKey) > 0 {
		err = fmt.Errorf("%s is empty, but %s is the key to another ledger: "+
			"bring that one over with `zanjir backup` and `zanjir restore --database URL --keep-live`, "+
			"or start anew in another ZANJIR_HOME", store, ownerKey)
	}
	if err != nil {
		_ = store.Close()
		return nil, err
	}
	return store, nil
}

// noteShared keeps a command from starting an embedded server in this home while its node is down.
func (o Options) noteShared(store ledger.Store) error {
	return home.WriteFile(o.Home.SharedNote(), []byte(store.String()+"\n"))
}

func (o Options) refuseIfShared() error {
	note := o.Home.SharedNote()
	if name, err := os.ReadFile(note); err == nil {
		return fmt.Errorf("this home's ledger is in %s: run `zanjir serve`, `fsck` or `restore` with --database, "+
			"or delete %s to use the embedded one", strings.TrimSpace(string(name)), note)
	}
	return nil
}

// sizeOf returns -1 if there is no such file.
func sizeOf(path string) int64 {
	info, err := os.Stat(path)
	if err != nil {
		return -1
	}
	return info.Size()
}
