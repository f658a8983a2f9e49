package sqlite

import (
	"context"
	"database/sql"
	"encoding/binary"
	"fmt"

	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/task"
)

// memory is the journal by task, with the place where the segments end. A
// reader that copies from it under one lock sees each entry exactly once, even
// if a compaction ends while it reads.
type memory struct {
	// frozen, if not nil, is older than active, and is being made into segments.
	frozen, active *generation
	lastSegment    int64
}

// A generation is the journal's rows through lastRow.
type generation struct {
	tails   map[task.ID]*tail
	lastRow int64
	size    int
}

// A tail is one sequence's part of a generation. Its data only grows.
type tail struct {
	ledger.Index
	principal string
	head      task.Head
	data      []byte
	// sealed is no later than the sequence's mark.
	sealed task.Ref
}

func newGeneration() *generation { return &generation{tails: map[task.ID]*tail{}} }

// generations returns them oldest first.
func (m *memory) generations() []*generation {
	if m.frozen == nil {
		return []*generation{m.active}
	}
	return []*generation{m.frozen, m.active}
}

func (m *memory) head(id task.ID) (task.Head, bool) {
	t := m.active.tails[id]
	if t == nil && m.frozen != nil {
		t = m.frozen.tails[id]
	}
	if t == nil {
		return task.Head{}, false
	}
	return t.head, true
}

func (t *tail) run(id task.ID) ledger.Run { return ledger.Run{Task: id, Span: t.Span, Data: t.data} }

// encodeRow writes each append as four parts, each behind its length: the
// sequence's id, its principal, its head's hash, and the entries.
func encodeRow(appends []ledger.Append) []byte {
	size := 0
	for _, a := range appends {
		size += len(a.Task) + len(a.Principal) + len(a.Head.Hash) + len(a.Data) + 8
	}
	row := make([]byte, 0, size)
	for _, a := range appends {
		for _, part := range [][]byte{[]byte(a.Task), []byte(a.Principal), a.Head.Hash[:], a.Data} {
			row = append(binary.AppendUvarint(row, uint64(len(part))), part...)
		}
	}
	return row
}

// cutAppend returns the parts of a row's first append, and the rest of the row.
func cutAppend(id int64, row []byte) (parts [4][]byte, rest []byte, err error) {
	for i := range parts {
		n, size := binary.Uvarint(row)
		if size <= 0 || n > uint64(len(row)-size) {
			return parts, nil, fmt.Errorf("%w: journal row %d is cut short", task.ErrDamaged, id)
		}
		parts[i] = row[size:][:n]
		row = row[size+int(n):]
	}
	return parts, row, nil
}

// absorb adds a journal row, just written or read at start.
func (g *generation) absorb(id int64, row []byte) error {
	g.lastRow = id
	g.size += len(row)
	for len(row) > 0 {
		parts, rest, err := cutAppend(id, row)
		row = rest
		if err != nil {
			return err
		}
		t := g.tails[task.ID(parts[0])]
		if t == nil {
			t = &tail{principal: string(parts[1])}
			g.tails[task.ID(parts[0])] = t
		}
		if err := t.AddRun(parts[3]); err != nil {
			return fmt.Errorf("journal row %d: %w", id, err)
		}
		t.data = append(t.data, parts[3]...)
		t.head.Seq = t.Last
		copy(t.head.Hash[:], parts[2])
	}
	return nil
}

// eachRow visits the journal on disk, in order. A row is good only during its visit.
func (s *Store) eachRow(ctx context.Context, visit func(id int64, row []byte) error) error {
	_, err := query(ctx, s, func(rows *sql.Rows, _ *struct{}) error {
		var id int64
		var row sql.RawBytes
		if err := rows.Scan(&id, &row); err != nil {
			return err
		}
		return visit(id, row)
	}, `SELECT id, data FROM journal ORDER BY id`)
	return err
}

// reloadJournal reads memory from the disk. It needs the turn.
func (s *Store) reloadJournal(ctx context.Context) error {
	m := memory{active: newGeneration()}
	if err := s.eachRow(ctx, m.active.absorb); err != nil {
		return err
	}
	if err := s.reader.QueryRowContext(ctx, `SELECT coalesce(max(id), 0) FROM segments`).Scan(&m.lastSegment); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.memory = m
	s.stale = false
	return nil
}
