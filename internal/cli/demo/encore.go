package demo

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/home"
	"github.com/zanjir/zanjir/internal/text/plain"
)

// encore leaves the console open until ctx or stopped ends. The story's tasks
// are over by now, so it starts one more for the visitor to watch, answer and revoke.
func (s *stage) encore(ctx context.Context, dir home.Dir, stopped <-chan struct{}) error {
	root, err := s.owner.As(s.agentKey).OpenTask(ctx, zanjir.TaskRequest{Purpose: "plan the offsite", Terms: zanjir.Terms{
		Actor: "planner", Allow: []string{"calendar.read", "docs.read"}, Ask: []string{"docs.write"}, TTL: "12h",
	}})
	if err != nil {
		return err
	}
	spawn := func(r zanjir.GrantRequest) string {
		r.TTL = "12h"
		child, failed := s.owner.As(root.Token).Spawn(ctx, r)
		err = errors.Join(err, failed)
		if failed != nil {
			return ""
		}
		return child.Token
	}
	scout := spawn(zanjir.GrantRequest{Terms: zanjir.Terms{Actor: "scout", Allow: []string{"calendar.read:calendar=team"}}})
	retrier := spawn(zanjir.GrantRequest{Terms: zanjir.Terms{Actor: "retrier"}, FullAuthority: "it repeats the planner's failed calls"})
	editor := spawn(zanjir.GrantRequest{Terms: zanjir.Terms{Actor: "editor", Ask: []string{"docs.write:page=offsite"}}})
	if err != nil {
		return err
	}
	link, err := s.owner.ConsoleLink(ctx, zanjir.ConsoleLinkRequest{Search: calendarHost})
	if err != nil {
		return err
	}

	var agents sync.WaitGroup
	defer agents.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	repeat := func(every time.Duration, token, step, method, path string) {
		agents.Go(func() {
			for ctx.Err() == nil {
				req, _ := http.NewRequestWithContext(ctx, method, s.owner.URL+path, nil)
				req.Header = http.Header{"Zanjir-Token": {token}, "Zanjir-Step": {step}}
				if resp, err := http.DefaultClient.Do(req); err == nil {
					_ = resp.Body.Close()
				}
				select {
				case <-ctx.Done():
				case <-time.After(every):
				}
			}
		})
	}
	repeat(4*time.Second, scout, "find a free day", "GET", "/s/calendar/calendars/team/events")
	repeat(25*time.Second, scout, "check the board's diary", "GET", "/s/calendar/calendars/board/events")
	repeat(11*time.Second, retrier, "read last year's notes", "GET", "/s/docs/pages/notes")
	repeat(time.Minute, editor, "publish the agenda", "PUT", "/s/docs/pages/offsite")

	if _, err := fmt.Fprintf(s.out, `
── The console is open on this story, with one more task running for you to revoke

  %s

That link works once. For another: ZANJIR_HOME=%s zanjir console
Ctrl-C ends the demo, and removes its home.
`, link.URL, plain.Shell(string(dir))); err != nil {
		return err
	}
	select {
	case <-ctx.Done():
	case <-stopped:
	}
	return nil
}
