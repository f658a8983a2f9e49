// Package postgres keeps the ledger in PostgreSQL, for any number of nodes.
//
// A sequence's lock is its row in heads, and a commit is two round trips however
// many tasks share it: one to lock, one to write. Appends gather in a journal,
// which whichever node finds it long enough compacts into compressed segments.
//
//   - A node that loses the database fails every call at once, until it is back.
//   - The database ends the transaction of a node that has gone silent, so no
//     node's locks outlast it by more than a lease.
package postgres

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/zanjir/zanjir/internal/ledger"
)

// A Store implements ledger.Store.
type Store struct {
	config *pgxpool.Config
	// format is the newest migration that this program has.
	format int64
	link   atomic.Pointer[link]

	// systemTurn lets one write at a time wait for the system's row, so that a
	// crowd of them cannot take all the connections from the appends.
	systemTurn  chan struct{}
	systemSeq   atomic.Uint64
	revocations chan struct{}
	clock       atomic.Pointer[reading]
	// uncompacted is roughly the bytes that this node has added to the journal.
	uncompacted atomic.Int64

	stop    context.CancelFunc
	workers sync.WaitGroup
}

var _ ledger.Store = (*Store)(nil)

// Open connects to the database at a postgres:// URL, and brings its format up
// to date. One from a newer version is left untouched.
func Open(ctx context.Context, url string) (*Store, error) { return open(ctx, url, true) }

// OpenAsItIs is Open for a database that must not change. It refuses one of any other format.
func OpenAsItIs(ctx context.Context, url string) (*Store, error) { return open(ctx, url, false) }

func open(ctx context.Context, url string, upgrade bool) (*Store, error) {
	config, err := parse(url)
	if err != nil {
		return nil, err
	}
	s := &Store{config: config, systemTurn: make(chan struct{}, 1), revocations: make(chan struct{}, 1)}
	if err := s.start(ctx, upgrade); err != nil {
		return nil, fmt.Errorf("%s: %w", s, err)
	}
	return s, nil
}

func parse(url string) (*pgxpool.Config, error) {
	// Neither message repeats the URL, which may hold a password.
	url = strings.TrimSpace(url)
	if !strings.HasPrefix(url, "postgres://") && !strings.HasPrefix(url, "postgresql://") {
		return nil, errors.New("--database takes a URL such as postgres://USER@HOST:5432/DATABASE: leave it out for the embedded database")
	}
	config, err := pgxpool.ParseConfig(url)
	if bad, ok := errors.AsType[*pgconn.ParseConfigError](err); ok {
		bad.ConnString = "--database"
		return nil, fmt.Errorf("%w: percent-encode a password in the URL, or give it in PGPASSWORD", bad)
	} else if err != nil {
		return nil, err
	}
	conn := config.ConnConfig
	if conn.ConnectTimeout == 0 {
		conn.ConnectTimeout = 3 * time.Second
	}
	if conn.RuntimeParams["application_name"] == "" {
		conn.RuntimeParams["application_name"] = "zanjir"
	}
	// A standby's answers are stale. Of several hosts, this picks the primary.
	conn.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	conn.AfterConnect = func(ctx context.Context, c *pgconn.PgConn) error { return c.Exec(ctx, settings).Close() }
	return config, nil
}

// settings override the server's own in each session. A commit must wait for
// the disk of any synchronous standby. Every statement here is
// written for an index, and a plan that was made while a table was nearly empty
// must not scan it for ever after.
var settings = fmt.Sprintf(`
	SET search_path = zanjir; SET default_transaction_isolation = 'read committed';
	SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') <> 'remote_apply';
	SET idle_in_transaction_session_timeout = %d; SET tcp_user_timeout = 5000;
	SET tcp_keepalives_idle = 2; SET tcp_keepalives_interval = 1; SET tcp_keepalives_count = 3;
	SET plan_cache_mode = force_generic_plan; SET jit = off; SET max_parallel_workers_per_gather = 0;
	SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off`, lease.Milliseconds())

func (s *Store) start(ctx context.Context, upgrade bool) error {
	if err := s.migrate(ctx, upgrade); err != nil {
		return err
	}
	pulse, err := s.connect(ctx)
	if err != nil {
		return err
	}
	life, stop := context.WithCancel(context.Background())
	s.stop = stop
	s.workers.Go(func() { s.keepLinked(life, pulse) })
	size, err := query(ctx, s, pgx.RowTo[int64], `SELECT coalesce(sum(length(data)), 0)::bigint FROM journal`)
	if err != nil {
		return errors.Join(err, s.Close())
	}
	s.uncompacted.Store(size[0])
	return nil
}

// Shared implements ledger.Store.
func (*Store) Shared() bool { return true }

func (s *Store) String() string {
	c := s.config.ConnConfig
	return "postgres://" + c.User + "@" + net.JoinHostPort(c.Host, strconv.Itoa(int(c.Port))) + "/" + c.Database
}

// Close implements ledger.Store.
func (s *Store) Close() error {
	s.stop()
	s.workers.Wait()
	return nil
}
