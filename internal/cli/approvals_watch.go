package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/term"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/text/plain"
)

const (
	watchEvery = 500 * time.Millisecond
	// Keys are dropped for a moment before a request is shown, so that none which was meant for the
	// one before can answer it. That takes longer if the one before went away by itself.
	doubleTapTime = 250 * time.Millisecond
	reactionTime  = 1500 * time.Millisecond
)

// A watcher shows one waiting request at a time, and answers it with one key.
type watcher struct {
	client *zanjir.Client
	task   string
	out    io.Writer
	keys   <-chan byte
	// skipped holds the approvals that are not shown again.
	skipped map[string]bool
}

func watchApprovals(ctx context.Context, c *zanjir.Client, task string) error {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	input := int(os.Stdin.Fd())
	before, err := term.MakeRaw(input)
	if err != nil {
		return usagef("--watch reads keys from a terminal: in a script, use `zanjir approve` and `zanjir refuse`")
	}
	defer func() { _ = term.Restore(input, before) }()
	w := &watcher{
		client: c, task: task, out: rawTerminal{os.Stdout}, keys: keyPresses(os.Stdin, stop),
		skipped: map[string]bool{},
	}
	if err := w.run(ctx); ctx.Err() == nil {
		return err
	}
	return nil
}

// rawTerminal ends lines as a terminal in raw mode needs.
type rawTerminal struct{ io.Writer }

func (t rawTerminal) Write(p []byte) (int, error) {
	_, err := io.WriteString(t.Writer, strings.ReplaceAll(string(p), "\n", "\r\n"))
	return len(p), err
}

// keyPresses passes on each key that was pressed alone, and so not what was pasted. One that
// nobody is waiting for is dropped. It calls quit at q, Ctrl-C, Ctrl-D or the end of the input.
func keyPresses(from io.Reader, quit func()) <-chan byte {
	keys := make(chan byte, 1)
	go func() {
		defer quit()
		buffer := make([]byte, 4096)
		for {
			n, err := from.Read(buffer)
			typed := strings.TrimSpace(string(buffer[:n]))
			if err != nil || typed == "q" || strings.ContainsAny(typed, "\x03\x04") {
				return
			}
			if len(typed) == 1 && len(keys) == 0 {
				keys <- typed[0]
			}
		}
	}()
	return keys
}

func (w *watcher) say(format string, args ...any) {
	fmt.Fprintln(w.out, plain.Line(fmt.Sprintf(format, args...)))
}

func (w *watcher) run(ctx context.Context) error {
	idle := false
	for ctx.Err() == nil {
		pending, err := w.pending(ctx)
		if err != nil {
			return err
		}
		if len(pending) == 0 && !idle {
			w.say("Nothing is waiting. Watching; q quits.")
		}
		idle = len(pending) == 0
		if idle {
			w.dropKeys(ctx, watchEvery)
		} else if err := w.ask(ctx, pending[0], len(pending)-1); err != nil {
			return err
		}
	}
	return nil
}

// pending returns the approvals to ask about, those that an agent still waits for first.
func (w *watcher) pending(ctx context.Context) ([]zanjir.Approval, error) {
	all, err := listApprovals(ctx, w.client, w.task)
	if err != nil {
		return nil, err
	}
	pending := slices.DeleteFunc(all.Approvals, func(a zanjir.Approval) bool {
		return a.State != "pending" || w.skipped[a.ID]
	})
	slices.SortStableFunc(pending, func(a, b zanjir.Approval) int {
		return min(b.WaitingCount, 1) - min(a.WaitingCount, 1)
	})
	return pending, nil
}

func (w *watcher) dropKeys(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	select {
	case <-w.keys:
	default:
	}
}

// ask shows an approval, and returns once it has been answered or skipped, here or elsewhere.
func (w *watcher) ask(ctx context.Context, a zanjir.Approval, more int) error {
	w.dropKeys(ctx, doubleTapTime)
	w.say("")
	if err := writeFields(w.out, append([]string{a.ID, a.Actor + ", in " + a.Purpose}, requestRows(a)...)...); err != nil {
		return err
	}
	w.say("g would admit %s", offer(a))
	w.say("[a] approve once  [g] for the grant  [r] refuse  [s] skip  [q] quit  (%d more)", more)
	answers := map[byte]zanjir.ApprovalAnswer{'a': {Approve: true}, 'g': {Approve: true, ForGrant: a.Needed}, 'r': {}}
	for {
		select {
		case <-ctx.Done():
			return nil
		case key := <-w.keys:
			if key == 's' {
				w.skipped[a.ID] = true
				return nil
			}
			if answer, ok := answers[key]; ok {
				return w.answer(ctx, a.ID, answer)
			}
		case <-time.After(watchEvery):
			pending, err := w.pending(ctx)
			if err != nil {
				return err
			}
			if !slices.ContainsFunc(pending, func(other zanjir.Approval) bool { return other.ID == a.ID }) {
				w.say("%s needs no answer any more", a.ID)
				w.dropKeys(ctx, reactionTime)
				return nil
			}
		}
	}
}

// answer goes on after a refusal, which leaves the approval to be shown again if it is still pending.
func (w *watcher) answer(ctx context.Context, id string, answer zanjir.ApprovalAnswer) error {
	answered, err := w.client.Answer(ctx, id, answer)
	if refused, ok := errors.AsType[*zanjir.Error](err); ok {
		w.say("not answered: %s", refused.Detail)
		return nil
	}
	if err != nil {
		return err
	}
	for _, line := range answerLines(answered) {
		w.say("%s", line)
	}
	return nil
}
