package postgres

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// lease is how long the database keeps the locks of a node that says nothing.
const lease = 2 * time.Second

var errEnded = errors.New("the transaction has ended")

// A transaction sends its statements in batches of one round trip each. It
// takes a connection with the first, which also begins it.
type transaction struct {
	link *link

	mu    sync.Mutex
	conn  *pgxpool.Conn
	renew *time.Timer
	// over is why nothing more can be sent.
	over error
}

// send runs the statements that fill queues.
func (t *transaction) send(fill func(*pgx.Batch)) (err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.over != nil {
		return t.over
	}
	defer func() { t.over = err }()
	ctx, cancel := context.WithTimeout(t.link.ctx, statementTimeout)
	defer cancel()
	var batch pgx.Batch
	if t.conn == nil {
		if t.conn, err = t.link.writers.Acquire(ctx); err != nil {
			return t.link.explain(err)
		}
		t.renew = time.AfterFunc(lease/8, t.renewLease)
		batch.Queue(`BEGIN`)
	}
	fill(&batch)
	return t.link.explain(t.conn.SendBatch(ctx, &batch).Close())
}

// renewLease shows that the node is alive while its caller is at work on other connections.
func (t *transaction) renewLease() {
	if t.send(func(b *pgx.Batch) { b.Queue(`SELECT`) }) == nil {
		t.renew.Reset(lease / 8)
	}
}

// commit sends the last statements.
func (t *transaction) commit(fill func(*pgx.Batch)) error {
	return t.send(func(b *pgx.Batch) {
		fill(b)
		b.Queue(`COMMIT`)
	})
}

// end rolls back what was not committed.
func (t *transaction) end() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.conn != nil {
		t.renew.Stop()
		if t.conn.Conn().PgConn().TxStatus() != 'I' {
			ctx, cancel := context.WithTimeout(t.link.ctx, silence)
			defer cancel()
			// If this fails, the pool closes the connection, to the same effect.
			_, _ = t.conn.Exec(ctx, `ROLLBACK`)
		}
		t.conn.Release()
	}
	t.conn = nil
	t.over = errEnded
}

// columns turns rows into one array for each column, for unnest.
type columns struct {
	texts   []string
	numbers [4][]int64
	blobs   [2][][]byte
}

func (c *columns) add(text string, numbers []int64, blobs ...[]byte) {
	c.texts = append(c.texts, text)
	for i, n := range numbers {
		c.numbers[i] = append(c.numbers[i], n)
	}
	for i, blob := range blobs {
		c.blobs[i] = append(c.blobs[i], blob)
	}
}

// queue adds a statement, unless there are no rows. Its parameters are the
// texts, the numbers and the blobs, in that order.
func (c *columns) queue(b *pgx.Batch, text string) {
	if len(c.texts) > 0 {
		b.Queue(text, c.args()...)
	}
}

func (c *columns) args() []any {
	args := []any{c.texts}
	for _, column := range c.numbers {
		if column != nil {
			args = append(args, column)
		}
	}
	for _, column := range c.blobs {
		if column != nil {
			args = append(args, column)
		}
	}
	return args
}
