package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/home"
	"github.com/zanjir/zanjir/internal/server"
)

func backupCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "backup FILE",
		Short: "Copy the whole ledger into a new file, while the server runs",
		Long: `Copy one instant of the ledger into a new file, from either kind of database.
The copy has passed fsck. Its secrets are encrypted under the master key, which
is not in it: keep that key, and the configuration, somewhere else.`,
		Example: `  zanjir backup zanjir-$(date +%F).backup`,
		Args:    takes("FILE"),
		RunE: withClient(existingHome, func(ctx context.Context, c *zanjir.Client, args []string) error {
			if args[0] == "-" {
				return usagef("a backup goes into a file, not to standard output: name one")
			}
			// It could be an older backup, or the database itself.
			if _, err := os.Lstat(args[0]); err == nil {
				return fmt.Errorf("%s exists, and was left as it is: choose a new name", args[0])
			} else if _, err := os.Stat(filepath.Dir(args[0])); err != nil {
				return err
			}
			var size int64
			if err := home.Write(args[0], func(f *os.File) error {
				backup, err := c.Backup(ctx)
				if err != nil {
					return err
				}
				defer backup.Close()
				size, err = io.Copy(f, backup)
				return err
			}); err != nil {
				return err
			}
			notice("wrote %s (%d KiB); restoring it will need the master key, which is not in it", args[0], size>>10)
			return nil
		}),
	}
}

func restoreCommand() *cobra.Command {
	var o server.Options
	var keepLive bool
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Fill an empty database from a backup",
		Long: `Check a backup, and copy it into the database of ZANJIR_HOME or into PostgreSQL.

Stop the server first, and move a damaged zanjir.db aside: nothing is ever
overwritten. The home must hold master.key, or ZANJIR_MASTER_KEY_FILE name it.

The backup knows nothing of later revocations. So every task is revoked, and so
is every principal but the owner, who gets a new owner.key. For a move, when
nothing has happened since the backup, --keep-live leaves all as it was.`,
		Example: `  zanjir restore zanjir-2026-03-01.backup
  zanjir restore move.backup --keep-live --database postgres://zanjir@db.internal/zanjir`,
		Args: takes("FILE"),
	}
	databaseFlag(cmd, &o, "restore into the empty PostgreSQL database at this `URL`")
	cmd.Flags().BoolVar(&keepLive, "keep-live", false, "let the backup's tokens and keys go on working")
	out := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		backup, err := os.Open(args[0])
		if err != nil {
			return err
		}
		defer backup.Close()
		if o.Home, err = home.Default(); err != nil {
			return err
		}
		report, err := server.Restore(cmd.Context(), o, backup, keepLive)
		if err != nil {
			return err
		}
		if keepLive {
			notice("whatever was revoked after this backup is live again: repeat that before agents can reach the server")
		} else {
			notice("every task and principal is revoked, but for the owner, whose new key is in %s", o.Home.OwnerKey())
			notice("`zanjir principal enable NAME` lets a principal back in, with a new key")
		}
		notice("set again any block or secret that was set after the backup")
		if _, err := os.Stat(o.Home.OwnerKey()); errors.Is(err, fs.ErrNotExist) {
			notice("%s is missing: put it back, or make it an empty file and the server will write a new key there", o.Home.OwnerKey())
		}
		return out.print(report, func() error { return printf("restored %s", holdings(report)) })
	}
	return cmd
}

// databaseFlag adds --database. An empty one, as from an unset variable, must not mean the embedded database.
func databaseFlag(cmd *cobra.Command, o *server.Options, usage string) {
	cmd.Flags().Var(&parsedFlag{"URL", "", func(text string) error {
		o.Database = text
		if text == "" {
			return errors.New("give a postgres:// URL, or leave the flag out")
		}
		return nil
	}}, "database", usage)
}
