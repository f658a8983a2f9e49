package server

import (
	"context"
	"errors"
	"fmt"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/notary/fsck"
)

// wholeRead lets one reading of a whole ledger run at a time, so that they cannot crowd out the traffic.
var wholeRead = make(chan struct{}, 1)

func alone(ctx context.Context, read func() error) error {
	select {
	case wholeRead <- struct{}{}:
		defer func() { <-wholeRead }()
		return read()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Fsck implements api.Keeper.
func (s *Server) Fsck(ctx context.Context, r zanjir.FsckRequest) (report *zanjir.FsckReport, err error) {
	err = alone(ctx, func() error {
		report, err = s.options.fsck(ctx, s.store, r)
		return err
	})
	return report, s.ledger.Unavailable(err)
}

func (o Options) fsck(ctx context.Context, store ledger.Store, r zanjir.FsckRequest) (*zanjir.FsckReport, error) {
	return fsck.Run(ctx, store, fsck.Options{KeyFile: o.Home.MasterKey(), Checkpoint: r.Checkpoint})
}

// Fsck checks the ledger of a home whose server is not running. Starting one
// instead would seal and sign whatever had been added behind its back.
func Fsck(ctx context.Context, o Options, r zanjir.FsckRequest) (*zanjir.FsckReport, error) {
	if o.Database == "" && sizeOf(o.Home.Database()) < 0 && sizeOf(o.Home.SharedNote()) < 0 {
		return nil, fmt.Errorf("there is no database in %s: set ZANJIR_HOME or ZANJIR_URL to the one you mean", o.Home)
	}
	unlock, err := o.Home.Lock()
	if err != nil {
		return nil, err
	}
	defer unlock()
	store, err := o.openStore(ctx)
	if err != nil {
		return nil, err
	}
	report, err := o.fsck(ctx, store, r)
	return report, errors.Join(err, store.Close())
}
