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
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Fill an empty database from a backup",
		Long: `Check a backup, and copy it into the database of ZANJIR_HOME or into PostgreSQL.

Stop the server first, and move a damaged zanjir.db aside: nothing is ever
overwritten. The home must hold master.key, or ZANJIR_MASTER_KEY_FILE name it.
All is then as it was at the backup, so whatever was revoked later is live again.`,
		Example: `  zanjir restore zanjir-2026-03-01.backup
  zanjir restore zanjir-2026-03-01.backup --database postgres://zanjir@db.internal/zanjir`,
		Args: takes("FILE"),
	}
	databaseFlag(cmd, &o, "restore into the empty PostgreSQL database at this `URL`")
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
		report, err := server.Restore(cmd.Context(), o, backup)
		if err != nil {
			return err
		}
		notice("whatever was revoked or rotated after this backup is live again: repeat that before agents can reach the server")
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
