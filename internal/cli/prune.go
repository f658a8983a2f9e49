package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/evidence"
	"github.com/zanjir/zanjir/internal/cli/render"
	"github.com/zanjir/zanjir/internal/home"
	"github.com/zanjir/zanjir/internal/task"
)

// A pruner archives ended tasks on this host, and only then has the server delete them.
type pruner struct {
	before  time.Time
	archive string
	dryRun  bool

	client *zanjir.Client
	keys   *evidence.Keys
	done   zanjir.Pruned
}

func pruneCommand() *cobra.Command {
	p := &pruner{done: zanjir.Pruned{Pruned: []string{}, Kept: map[string]string{}}}
	cmd := &cobra.Command{
		Use:   "prune --before TIME --archive DIR",
		Short: "Move the tasks that ended before a time into an archive",
		Long: `Write a bundle of each task that ended before a time into a folder, verify it,
and only then delete the task's entries. A tombstone stays: its id, principal,
resume name, labels, state and head. A run that is cut short can be repeated.`,
		Example: `  zanjir prune --before 90d --archive /var/backups/zanjir --dry-run`,
		Args:    takes(),
	}
	timeFlag(cmd, &p.before, "before", "prune what ended before this time, date (UTC) or age, such as 90d")
	textFlag(cmd, &p.archive, "archive", "write the bundles and the public keys into this `DIR`")
	cmd.Flags().BoolVar(&p.dryRun, "dry-run", false, "list the tasks, and change nothing")
	cmd.MarkFlagRequired("before")
	cmd.MarkFlagRequired("archive")
	out := jsonFlag(cmd)
	cmd.RunE = withClient(existingHome, func(ctx context.Context, c *zanjir.Client, _ []string) error {
		p.client = c
		if err := p.run(ctx); err != nil {
			return fmt.Errorf("stopped after %s: %w", render.Count(len(p.done.Pruned), "task"), err)
		}
		if err := out.print(p.done, p.print); err != nil || len(p.done.Kept) == 0 {
			return err
		}
		return exitStatus(1)
	})
	return cmd
}

func (p *pruner) run(ctx context.Context) error {
	if !p.dryRun {
		// Whoever may not prune hears so before anything is exported.
		if _, err := p.client.Prune(ctx, zanjir.PruneRequest{Tasks: []zanjir.Archived{}}); err != nil {
			return err
		}
	}
	q := zanjir.TaskQuery{Page: zanjir.Page{Until: p.before}}
	for {
		page, err := p.client.Tasks(ctx, q)
		if err != nil {
			return err
		}
		if err := p.prune(ctx, slices.DeleteFunc(page.Tasks, p.spares)); err != nil || page.Next == "" {
			return err
		}
		q.Cursor = page.Next
	}
}

func (p *pruner) spares(t zanjir.Task) bool {
	ended := t.ExpiresAt
	if t.End != nil {
		ended = t.End.Time
	}
	return t.Pruned || t.State == "open" || !ended.Before(p.before)
}

func (p *pruner) prune(ctx context.Context, tasks []zanjir.Task) error {
	var r zanjir.PruneRequest
	for _, t := range tasks {
		if p.dryRun {
			p.done.Pruned = append(p.done.Pruned, t.ID)
			continue
		}
		entries, err := p.save(ctx, t.ID)
		if rejected, ok := errors.AsType[*evidence.Error](err); ok {
			p.done.Kept[t.ID] = fmt.Sprintf("the bundle of %s does not verify: %v", t.ID, rejected)
		} else if err != nil {
			return fmt.Errorf("archiving %s: %w", t.ID, err)
		} else {
			r.Tasks = append(r.Tasks, zanjir.Archived{ID: t.ID, Entries: entries})
		}
	}
	if r.Tasks == nil {
		return nil
	}
	answer, err := p.client.Prune(ctx, r)
	if err == nil {
		p.done.Pruned = append(p.done.Pruned, answer.Pruned...)
		maps.Copy(p.done.Kept, answer.Kept)
	}
	return err
}

// save returns how many entries the task's bundle has, once it is verified and on disk.
func (p *pruner) save(ctx context.Context, id string) (entries uint64, err error) {
	if _, _, ok := task.Parse(task.TaskPrefix, id); !ok {
		return 0, errors.New("that is not a task's id")
	} else if err := p.prepare(ctx); err != nil {
		return 0, err
	}
	bundle, err := p.client.Evidence(ctx, zanjir.EvidenceQuery{Task: id})
	if err != nil {
		return 0, err
	}
	defer bundle.Close()
	path := filepath.Join(p.archive, id+".jsonl")
	err = home.Write(path, func(f *os.File) error {
		size, err := io.Copy(f, bundle)
		if err != nil {
			return err
		}
		verdict, err := evidence.Verify(io.NewSectionReader(f, 0, size), evidence.Options{Keys: *p.keys})
		if err != nil {
			return err
		}
		if verdict.Task != id || verdict.Target != "" {
			return errors.New("the server sent another bundle")
		}
		entries = verdict.Entries
		// After a restore, the bundle that is there may hold what the ledger has lost.
		if old, err := os.Stat(path); err == nil {
			return os.Rename(path, filepath.Join(p.archive, fmt.Sprintf("%s.%d.jsonl", id, old.ModTime().UnixNano())))
		}
		return nil
	})
	return entries, err
}

// prepare makes the archive, and adds the keys that its bundles need to those that it has.
func (p *pruner) prepare(ctx context.Context) error {
	if p.keys != nil {
		return nil
	}
	set, err := p.client.SigningKeys(ctx)
	if err != nil {
		return err
	} else if err := os.MkdirAll(p.archive, 0o700); err != nil {
		return err
	}
	var lines []string
	for _, key := range set.Keys {
		lines = append(lines, key.Note)
	}
	keys, err := evidence.ParseKeys(strings.Join(lines, "\n"))
	p.keys = &keys
	if err != nil {
		return err
	}
	path := filepath.Join(p.archive, "zanjir.pub")
	older, err := readSaved(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for line := range strings.FieldsSeq(older) {
		if !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	return home.WriteFile(path, []byte(strings.Join(lines, "\n")+"\n"))
}

func (p *pruner) print() error {
	for _, id := range slices.Sorted(maps.Keys(p.done.Kept)) {
		notice("kept: %s", p.done.Kept[id])
	}
	count := render.Count(len(p.done.Pruned), "task")
	if !p.dryRun {
		return printf("pruned %s into %s", count, p.archive)
	}
	for _, id := range p.done.Pruned {
		if err := printf("%s", id); err != nil {
			return err
		}
	}
	return printf("would prune %s that ended before %s", count, render.Time(p.before))
}
