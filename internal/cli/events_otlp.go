package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/cli/export"
)

// spansPerRequest keeps a request well below the 4 MiB that receivers usually take.
const spansPerRequest = 500

// trace sends the spans that a page of the feed ends.
func (r *eventReader) trace(ctx context.Context, page *zanjir.Events) (sent bool, _ error) {
	for _, e := range page.Events {
		if err := r.tracer.Add(e); err != nil {
			return false, err
		}
	}
	if !page.More {
		r.tracer.Expire(time.Now())
	}
	if !page.More && !r.following && r.cursorFile == "" {
		r.tracer.EndAll()
	}
	spans := r.tracer.Take()
	for batch := range slices.Chunk(spans, spansPerRequest) {
		if err := r.send(ctx, batch); err != nil {
			return false, err
		}
	}
	return len(spans) > 0, nil
}

// send waits for a receiver that is away, if the reader follows the feed.
func (r *eventReader) send(ctx context.Context, spans []*export.Span) error {
	for pause := followInterval; ; pause = min(2*pause, 30*time.Second) {
		rejected, err := r.receiver.Send(ctx, spans)
		if rejected != "" {
			notice("%s", rejected)
		}
		if !r.following || !errors.Is(err, export.ErrAway) {
			return err
		}
		if pause == followInterval {
			notice("waiting: %v", err)
		}
		time.Sleep(pause)
	}
}

func readWhole(path string) (string, error) {
	data, err := os.ReadFile(path)
	return string(data), err
}

// resumeTraces reads a cursor file, in which the spans that are still open follow the cursor's line.
func (r *eventReader) resumeTraces(text string) error {
	cursor, open, _ := strings.Cut(text, "\n")
	r.cursor = strings.TrimSpace(cursor)
	if strings.TrimSpace(open) != "" && json.Unmarshal([]byte(open), &r.tracer) != nil {
		return fmt.Errorf("%s is not a cursor file of --otlp: name a new file", r.cursorFile)
	}
	return nil
}
