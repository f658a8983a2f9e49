package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	pulseEvery = 200 * time.Millisecond
	// silence is how long a pulse may go unanswered before the link counts as lost.
	silence = 1500 * time.Millisecond
	// statementTimeout bounds a statement on a link that is otherwise well.
	statementTimeout = 10 * time.Second

	// Writers read while they hold a connection, so the two never share a pool.
	maxWriters, maxReaders = 4, 8
)

var errClosed = errors.New("the store is closed")

// A link is the connections of one spell of contact with the database. Its
// context ends with that spell, and so does every call on it.
type link struct {
	ctx              context.Context
	lose             context.CancelCauseFunc
	readers, writers *pgxpool.Pool
}

// explain keeps the end of a link from passing for a caller who hung up.
func (l *link) explain(err error) error {
	if err == nil {
		return nil
	}
	return cmp.Or(context.Cause(l.ctx), err)
}

// linked returns the link, unless it is lost or the caller has gone. From then
// on the caller's context is not heeded: a cancelled statement costs its connection.
func (s *Store) linked(ctx context.Context) (*link, error) {
	l := s.link.Load()
	return l, cmp.Or(ctx.Err(), context.Cause(l.ctx))
}

// connect makes a new link, and returns the connection that takes its pulse.
func (s *Store) connect(ctx context.Context) (*pgx.Conn, error) {
	pulse, err := pgx.ConnectConfig(ctx, s.config.ConnConfig)
	if err != nil {
		return nil, err
	}
	if err := s.beat(ctx, pulse); err != nil {
		_ = pulse.Close(ctx)
		return nil, err
	}
	l := &link{readers: s.pool(maxReaders), writers: s.pool(maxWriters)}
	l.ctx, l.lose = context.WithCancelCause(context.Background())
	s.link.Store(l)
	return pulse, nil
}

func (s *Store) pool(size int32) *pgxpool.Pool {
	config := s.config.Copy()
	config.MaxConns = size
	pool, _ := pgxpool.NewWithConfig(context.Background(), config) // Only a size below 1 fails.
	return pool
}

// keepLinked gives up a link whose pulse has stopped and makes another, until ctx ends.
func (s *Store) keepLinked(ctx context.Context, pulse *pgx.Conn) {
	for {
		l := s.link.Load()
		err := s.listen(ctx, pulse)
		if ctx.Err() != nil {
			err = errClosed
		}
		s.lose(err)
		_ = pulse.Close(ctx)
		// Connections that lead nowhere take long to close, and nothing need wait for that.
		go l.readers.Close()
		go l.writers.Close()
		for err != nil {
			select {
			case <-ctx.Done():
				return
			case <-time.After(pulseEvery):
				if pulse, err = s.connect(ctx); err != nil {
					s.lose(err)
				}
			}
		}
	}
}

// lose ends the link, and makes cause the error of all calls until there is another.
func (s *Store) lose(cause error) {
	// It is not wrapped, since it may be a context's.
	cause = fmt.Errorf("no contact with %s: %s", s, cause.Error())
	lost := &link{}
	lost.ctx, lost.lose = context.WithCancelCause(context.Background())
	lost.lose(cause)
	s.link.Swap(lost).lose(cause)
}

// listen passes on notifications and takes the pulse, until that fails.
func (s *Store) listen(ctx context.Context, pulse *pgx.Conn) error {
	soon, cancel := context.WithTimeout(ctx, silence)
	_, err := pulse.Exec(soon, `LISTEN zanjir_revoked`)
	cancel()
	for err == nil {
		soon, cancel := context.WithTimeout(ctx, pulseEvery)
		for {
			if _, err := pulse.WaitForNotification(soon); err != nil {
				break
			}
			select {
			case s.revocations <- struct{}{}:
			default:
			}
		}
		cancel()
		err = s.beat(ctx, pulse)
	}
	return err
}

// beat fails unless the database answers, and is still one that this program may write.
func (s *Store) beat(ctx context.Context, pulse *pgx.Conn) error {
	ctx, cancel := context.WithTimeout(ctx, silence)
	defer cancel()
	var format int64
	var now time.Time
	if err := pulse.QueryRow(ctx, `SELECT max(version_id), now() FROM goose_db_version`).Scan(&format, &now); err != nil {
		return err
	}
	s.clock.Store(&reading{database: now, taken: time.Now()})
	return s.reads(format)
}

// query reads all the rows before it returns, so that no caller holds a
// connection while it waits for another.
func query[T any](ctx context.Context, s *Store, scan pgx.RowToFunc[T], text string, args ...any) ([]T, error) {
	l, err := s.linked(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(l.ctx, statementTimeout)
	defer cancel()
	rows, _ := l.readers.Query(ctx, text, args...)
	all, err := pgx.CollectRows(rows, scan)
	return all, l.explain(err)
}
