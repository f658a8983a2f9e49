package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/cli/export"
	"github.com/zanjir/zanjir/internal/home"
	"github.com/zanjir/zanjir/internal/refusal"
)

// An eventReader prints the feed.
type eventReader struct {
	cursorFile, format string
	following          bool
	out                *output
	cursor             string
	// receiver and tracer are for --otlp.
	otlp     string
	receiver *export.Receiver
	tracer   export.Tracer
}

func eventsCommand() *cobra.Command {
	r := &eventReader{format: "jsonl"}
	cmd := &cobra.Command{
		Use:   "events",
		Short: "Print every entry, for a SIEM",
		Long: `Print every entry that you may read, a line each, in an order that never changes.

With --cursor-file, the next run goes on where this one ended. The cursor is
saved after its events are written, so a reader that is killed loses nothing,
and may repeat some events under the same ids.

With --otlp, send each task as a trace instead, with the headers in
OTEL_EXPORTER_OTLP_HEADERS. A span is sent when it ends.`,
		Example: `  zanjir events --cursor-file siem.cursor --follow --format ocsf >> zanjir.jsonl
  zanjir events --cursor-file traces.cursor --follow --otlp http://localhost:4318`,
		Args: takes(),
		RunE: withClient(existingHome, r.run),
	}
	textFlag(cmd, &r.cursorFile, "cursor-file", "keep the place in the feed in this `FILE`")
	cmd.Flags().BoolVarP(&r.following, "follow", "f", false, "keep printing, and wait for a server that is away")
	choiceFlag(cmd, &r.format, "format", "how to write each event", "jsonl", "ocsf")
	r.out = jsonFlag(cmd)
	textFlag(cmd, &r.otlp, "otlp", "send tasks as traces to the OTLP/HTTP receiver at this `URL`")
	cmd.MarkFlagsMutuallyExclusive("json", "format", "otlp")
	return cmd
}

func (r *eventReader) run(ctx context.Context, c *zanjir.Client, _ []string) (err error) {
	if r.otlp != "" {
		if r.receiver, err = export.NewReceiver(r.otlp, os.Getenv("OTEL_EXPORTER_OTLP_HEADERS")); err != nil {
			return usageError{err}
		}
	}
	if err := r.resume(); err != nil {
		return err
	}
	for away := false; ; {
		page, err := c.Events(ctx, zanjir.EventQuery{Cursor: r.cursor, Limit: 1000})
		if refused, ok := errors.AsType[*zanjir.Error](err); err != nil && (!r.following || ok && refused.Status < 500) {
			if ok && r.cursorFile != "" &&
				(refused.Code == string(refusal.InvalidRequest) || refused.Code == string(refusal.Conflict)) {
				notice("the cursor is in %s: to begin again, name a new file or delete that one", r.cursorFile)
			}
			return err
		} else if err != nil {
			if !away {
				notice("waiting for the server: %s", explain(err))
			}
			away = true
			c = awaitServer(ctx)
			continue
		}
		away = false
		if err := r.deliver(ctx, page); err != nil || !page.More && !r.following {
			return err
		} else if !page.More {
			time.Sleep(followInterval)
		}
	}
}

// awaitServer finds the server anew, since a local one may come back on another port.
func awaitServer(ctx context.Context) *zanjir.Client {
	for {
		time.Sleep(followInterval)
		if c, err := connect(ctx, runningServer); err == nil {
			return c
		}
	}
}

func (r *eventReader) resume() error {
	if r.cursorFile == "" {
		return nil
	}
	read := readShort
	if r.receiver != nil {
		read = readWhole
	}
	text, err := read(r.cursorFile)
	if errors.Is(err, fs.ErrNotExist) {
		// A place that cannot be written must fail before the first page is printed.
		err = r.save()
	} else if err == nil && r.receiver != nil {
		err = r.resumeTraces(text)
	} else if err == nil {
		r.cursor = strings.TrimSpace(text)
		err = endLastLine()
	}
	return err
}

// endLastLine keeps half a line, which a reader that was killed left in the
// output file, from spoiling the next one too.
func endLastLine() error {
	info, err := os.Stdout.Stat()
	if err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return nil
	}
	last := make([]byte, 1)
	if f, err := os.Open("/dev/stdout"); err == nil {
		defer f.Close()
		_, _ = f.ReadAt(last, info.Size()-1)
	}
	// Where the file cannot be read back, an empty line is the lesser harm.
	if last[0] != '\n' {
		_, err = io.WriteString(os.Stdout, "\n")
	}
	return err
}

// deliver prints or sends a page, and then moves the cursor past it.
func (r *eventReader) deliver(ctx context.Context, page *zanjir.Events) (err error) {
	sent := false
	if r.receiver != nil {
		sent, err = r.trace(ctx, page)
	} else {
		err = r.print(page)
	}
	if err != nil || page.Next == r.cursor && !sent {
		return err
	}
	r.cursor = page.Next
	return r.save()
}

func (r *eventReader) print(page *zanjir.Events) error {
	var text bytes.Buffer
	if err := r.render(&text, page); err != nil {
		return err
	}
	_, err := text.WriteTo(os.Stdout)
	return err
}

func (r *eventReader) render(w io.Writer, page *zanjir.Events) (err error) {
	if r.out.json {
		return printJSON(w, page, "")
	}
	for _, e := range page.Events {
		var line any = e
		if r.format == "ocsf" {
			line, err = export.From(e)
		}
		if err != nil {
			return err
		} else if err := printJSON(w, line, ""); err != nil {
			return err
		}
	}
	return nil
}

// save puts the events on disk before their cursor, so that a crash between the two only repeats them.
func (r *eventReader) save() error {
	if r.cursorFile == "" {
		return nil
	}
	if info, err := os.Stdout.Stat(); err == nil && info.Mode().IsRegular() {
		if err := os.Stdout.Sync(); err != nil {
			return err
		}
	}
	place := []byte(r.cursor + "\n")
	if r.receiver != nil {
		open, err := json.Marshal(&r.tracer)
		if err != nil {
			return err
		}
		place = append(place, open...)
	}
	if err := home.WriteFile(r.cursorFile, place); err != nil {
		return fmt.Errorf("cannot save the cursor in %s: %w", r.cursorFile, err)
	}
	return nil
}
