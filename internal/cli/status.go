package cli

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/cli/render"
)

func statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "status",
		Short:   "Describe the server, or exit with 1 if none is running",
		Example: "  zanjir status\n  zanjir status --json",
		Args:    takes(),
	}
	out := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		c, err := connect(cmd.Context(), runningServer)
		if errors.Is(err, errNotRunning) {
			return fmt.Errorf("%w: `zanjir serve` or `zanjir run` starts one", err)
		} else if err != nil {
			return err
		}
		s, err := c.Status(cmd.Context())
		if err != nil {
			return err
		}
		return out.print(s, func() error {
			fields := []string{"server", c.URL}
			if dir, ok := local(c); ok {
				fields = append(fields, "home", string(dir))
			}
			fields = append(fields, "console", s.Console, "version", s.Version, "process", strconv.Itoa(s.PID), "started", render.Time(s.StartedAt),
				"store", s.Store, "history from", render.Time(s.HistoryFrom),
				"catalog", s.Catalog+", "+render.Count(s.Services, "service"), "open streams", strconv.Itoa(s.Streams))
			for _, w := range s.Witnesses {
				fields = append(fields, "witness", witnessInWords(w))
			}
			for _, warning := range s.Warnings {
				fields = append(fields, "warning", warning)
			}
			if err := printFields(fields...); err != nil || len(s.Nodes) == 0 {
				return err
			}
			return printNodes(s.Nodes)
		})
	}
	return cmd
}

func witnessInWords(w zanjir.Witness) string {
	if w.Size == 0 {
		return w.Name + ", which has cosigned nothing yet"
	}
	return fmt.Sprintf("%s, which cosigned %d of %d leaves at %s", w.Name, w.Size, w.Size+w.Behind, render.Time(w.CosignedAt))
}

func printNodes(nodes []zanjir.Node) error {
	fmt.Println()
	t := table("NODE", "STATE", "VERSION", "CATALOG", "STREAMS", "STARTED", "SEEN")
	for _, n := range nodes {
		t.Row(n.Name, n.State, n.Version, n.Catalog, strconv.Itoa(n.Streams), render.Time(n.StartedAt), render.Time(n.SeenAt))
	}
	return t.Flush()
}

func stopCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "stop",
		Short: "Stop the server once its open requests have finished",
		Long: `Stop the server once its open requests have finished, and wait for a local one to exit.

Tasks stay open, and their tokens work again when it is back. To stop an agent, use "zanjir revoke".`,
		Example: "  zanjir stop",
		Args:    takes(),
	}
	out := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		c, err := connect(cmd.Context(), runningServer)
		if errors.Is(err, errNotRunning) {
			notice("%v", err)
			return nil
		} else if err != nil {
			return err
		}
		_, ours := local(c)
		s, err := c.Stop(cmd.Context())
		if err != nil {
			return err
		}
		if !ours {
			return out.print(s, func() error { return printf("the server at %s is stopping", c.URL) })
		}
		for ; ours; _, ours = local(c) {
			time.Sleep(pollInterval)
			// A supervisor may have put a new server at the same address already.
			if now, err := c.Status(cmd.Context()); err == nil && !now.StartedAt.Equal(s.StartedAt) {
				break
			}
		}
		return out.print(s, func() error { return printf("stopped the server at %s", c.URL) })
	}
	return cmd
}
