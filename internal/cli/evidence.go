package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/task/attest"
)

func evidenceCommand() *cobra.Command {
	var q zanjir.EvidenceQuery
	var file, checkpoint string
	cmd := &cobra.Command{
		Use:   "evidence TASK -o FILE",
		Short: "Export a task's history as a signed bundle",
		Long: `Export a task's history as a signed bundle, which anyone can check with "zanjir verify".

It discloses no other task. With --target it shows only the actions on one host,
but still the principal, the purpose, and every grant and step. The command says
what the file discloses.`,
		Example: `  zanjir evidence tsk_… -o task.jsonl
  zanjir evidence tsk_… -o theirs.jsonl --target external.example.gov --checkpoint their.checkpoint`,
		Args: takes("TASK"),
	}
	cmd.Flags().StringVarP(&file, "output", "o", "", "write the bundle to `FILE`, or with - to standard output")
	textFlag(cmd, &q.Target, "target", "show only the actions on this `HOST`, and the others' hashes")
	cmd.Flags().StringVar(&checkpoint, "checkpoint", "", "prove that history extends the checkpoint in `FILE`")
	cmd.MarkFlagRequired("output")
	cmd.RunE = withClient(existingHome, func(ctx context.Context, c *zanjir.Client, args []string) error {
		q.Task = args[0]
		if cmd.Flags().Changed("checkpoint") {
			_, earlier, err := readCheckpoint(checkpoint)
			if err != nil {
				return err
			}
			q.Earlier = earlier.Tree.N
		}
		bundle, err := c.Evidence(ctx, q)
		if err != nil {
			return err
		}
		defer bundle.Close()
		var disclosed disclosure
		read := io.TeeReader(bundle, &disclosed)
		if file == "-" {
			_, err = io.Copy(os.Stdout, read)
		} else if err = saveWhole(file, read); err == nil {
			notice("wrote %s: whoever has the keys from `zanjir pubkey` can check it with `zanjir verify`", file)
		}
		if err == nil {
			for _, sentence := range disclosed.sentences() {
				notice("%s", sentence)
			}
		}
		return err
	})
	return cmd
}

// readCheckpoint refuses the wrong file before it can be taken for a fault of the ledger.
func readCheckpoint(path string) (text string, c attest.Checkpoint, err error) {
	if text, err = readSaved(path); err != nil {
		return "", c, err
	} else if c, err = attest.ParseCheckpoint(attest.TidyNote(text)); err != nil {
		return "", c, fmt.Errorf("%s: %w", path, err)
	}
	return text, c, nil
}

// saveWhole leaves the file as it was unless all of r arrives.
func saveWhole(path string, r io.Reader) error {
	if info, err := os.Lstat(path); path == "" || err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%q is not a plain file: name one, or give -o - and redirect", path)
	}
	f, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+"-*")
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, errors.Unwrap(err))
	}
	defer os.Remove(f.Name())
	_, err = io.Copy(f, r)
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return fmt.Errorf("%s was not written: %w", path, err)
	}
	return os.Rename(f.Name(), path)
}

func pubkeyCommand() *cobra.Command {
	return answers(&cobra.Command{
		Use:     "pubkey",
		Short:   "Print the public keys that verify bundles and receipts, the current one first",
		Example: "  zanjir pubkey > zanjir.pub",
		Args:    takes(),
	}, existingHome, func(ctx context.Context, c *zanjir.Client, _ []string) (*zanjir.SigningKeys, error) {
		return c.SigningKeys(ctx)
	}, func(set *zanjir.SigningKeys) (err error) {
		for _, key := range set.Keys {
			err = errors.Join(err, printf("%s", key.Note))
		}
		return err
	})
}

func checkpointCommand() *cobra.Command {
	return answers(&cobra.Command{
		Use:   "checkpoint",
		Short: "Print a signed checkpoint of all history so far",
		Long: `Print a signed checkpoint of all history so far. It discloses only a count and a hash.

Whoever keeps it out of the operator's reach can later tell if that history was
rewritten, with the --checkpoint of "zanjir verify" or "zanjir fsck".`,
		Example: "  zanjir checkpoint > today.checkpoint",
		Args:    takes(),
	}, existingHome, func(ctx context.Context, c *zanjir.Client, _ []string) (*zanjir.Checkpoint, error) {
		return c.Checkpoint(ctx)
	}, func(c *zanjir.Checkpoint) (err error) {
		for line := range strings.Lines(c.Note) {
			err = errors.Join(err, printf("%s", strings.TrimSuffix(line, "\n")))
		}
		return err
	})
}
