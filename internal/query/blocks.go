package query

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/view"
)

// previewTasks bounds the open tasks that the preview of a block loads.
const previewTasks = 1000

// Blocks lists those in force, but for those on another principal's tasks that the caller may not read.
func (r *Reader) Blocks(ctx context.Context, c identity.Caller) (*zanjir.Blocks, error) {
	all, err := r.blocks(ctx)
	return &zanjir.Blocks{Blocks: r.showBlocks(c, slices.Collect(all.All()))}, err
}

func (r *Reader) blocks(ctx context.Context) (all task.Blocks, _ error) {
	err := r.ledger.ReadCurrent(ctx, task.SystemID, func(s *task.State) { all = maps.Clone(s.System.Blocks) })
	return all, err
}

func (r *Reader) showBlocks(c identity.Caller, blocks []*task.Block) []zanjir.Block {
	slices.SortFunc(blocks, func(a, b *task.Block) int {
		return cmp.Or(cmp.Compare(b.Time, a.Time), cmp.Compare(a.ID, b.ID))
	})
	shown := []zanjir.Block{}
	for _, b := range slices.Compact(blocks) {
		if b.InForce(r.ledger.Now()) && (b.Principal == "" || c.Reads(b.Principal)) {
			shown = append(shown, view.Block(b))
		}
	}
	return shown
}

// BlocksOn lists the blocks that would cover a write to a place, with a credential, or by a
// principal. Any may be empty.
func (r *Reader) BlocksOn(ctx context.Context, c identity.Caller, target, credential,
	principal string) ([]zanjir.Block, error) {
	all, err := r.blocks(ctx)
	at, _ := readPlace(target)
	attempt := &task.Attempt{Target: at.target, Credential: credential, Principal: principal, Writes: true}
	found := slices.Collect(all.Covering(attempt, r.ledger.Now()))
	for b := range all.All() {
		within := !at.anywhere() && b.Principal == "" && at.covers(strings.TrimPrefix(b.Subject, "*."))
		if within || principal != "" && b.Principal == principal {
			found = append(found, b)
		}
	}
	return r.showBlocks(c, found), err
}

// BlocksIn lists the blocks that cover any of a task's grants, or anything that it has tried.
func (r *Reader) BlocksIn(ctx context.Context, c identity.Caller, v *View) ([]zanjir.Block, error) {
	all, err := r.blocks(ctx)
	if len(all) == 0 {
		return nil, err
	}
	attempt := &task.Attempt{Task: v.ID, Principal: v.Task.Principal, Writes: true}
	var found []*task.Block
	for g := range v.Grants() {
		attempt.Grants = []*task.Grant{g}
		for b := range all.Covering(attempt, v.Now) {
			if !slices.Contains(found, b) {
				found = append(found, b)
			}
		}
	}
	tried := map[[2]string]bool{}
	for _, t := range v.Tallies.Rows {
		tried[[2]string{t.Like.Target, t.Like.Credential}] = true
	}
	for pair := range tried {
		attempt := &task.Attempt{Target: pair[0], Credential: pair[1], Writes: true}
		found = slices.AppendSeq(found, all.Covering(attempt, v.Now))
	}
	return r.showBlocks(c, found), nil
}

// Preview completes the preview of a dry run with the open tasks that the block concerns.
func (r *Reader) Preview(ctx context.Context, c identity.Caller, b *zanjir.Block) error {
	alone := task.Blocks{}
	alone.Add(&task.Block{Blocked: task.Blocked{Subject: b.Subject, Credential: b.Credential, Writes: b.Writes}})
	_, only, _, inTask := task.ParseAny(b.Subject, task.TaskPrefix, task.GrantPrefix)
	open := page{since: r.ledger.Now(), until: task.Forever, limit: previewTasks}
	summaries, next, err := r.summaries(ctx, c, b.Principal, open, func(t task.Summary) bool {
		return !inTask || t.ID == only
	})
	if err != nil {
		return err
	}
	b.Preview.Partial = next != ""
	for _, summary := range summaries {
		s, err := r.loadListed(ctx, &summary)
		if err != nil {
			return err
		}
		if s == nil {
			continue
		}
		held := zanjir.HeldTask{ID: string(s.ID), Principal: s.Task.Principal, Purpose: s.Task.Purpose}
		for _, t := range s.Tallies.Rows {
			like := t.Like
			action := &task.Action{
				Grant: s.Owner(t.Step), Target: like.Target, Credential: like.Credential,
				Writes: like.Writes,
			}
			if like.Allowed() && alone.Check(s.Attempt(action), 0) != nil {
				held.Actions += t.Count
			}
		}
		b.Preview.Partial = b.Preview.Partial || s.Tallies.Partial
		if held.Actions > 0 || b.Principal != "" || b.Subject == "*" {
			b.Preview.Tasks = append(b.Preview.Tasks, held)
		}
	}
	return nil
}
