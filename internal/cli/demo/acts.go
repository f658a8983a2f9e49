package demo

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/zanjir/zanjir"
)

const principal = "svc:reporting-agent"

func (s *stage) setUp(ctx context.Context) error {
	if err := s.run(ctx, s.upstream.secret, "secret", "set", "office-token"); err != nil {
		return err
	}
	// Through the client, as the command would put the key on the screen.
	p, err := s.owner.AddPrincipal(ctx, zanjir.PrincipalRequest{Name: principal, Allow: []string{"calendar.*", "docs.*", "search.*"}})
	if err != nil {
		return err
	}
	s.agentKey = p.Key
	return s.run(ctx, "", "principal", "list")
}

func (s *stage) startRoutine(ctx context.Context) (err error) {
	s.routine, err = s.startAgent(ctx, "indexer", "--purpose", "keep the search index fresh", "--allow", "docs.read")
	if err != nil {
		return err
	}
	return s.routine.showUntil(streaming)
}

func (s *stage) startReport(ctx context.Context) (err error) {
	s.report, err = s.startAgent(ctx, "planner", "--purpose", "weekly report", "--allow", "calendar.read", "--allow", "docs.*", "--allow", "search.query")
	if err != nil {
		return err
	}
	return s.report.showUntil(streaming)
}

func (s *stage) askWhy(ctx context.Context) error {
	attribution := s.upstream.lastAttribution(calendarHost)
	fmt.Fprintf(s.out, "\nThe last request in their log has this header:\n  Zanjir-Attribution: %s\n", attribution)
	why, err := s.owner.Why(ctx, zanjir.WhyQuery{Target: calendarHost})
	if err != nil {
		return err
	}
	if len(why.Chains) == 0 {
		return errors.New("no chain leads to " + calendarHost)
	}
	for _, c := range why.Chains {
		if c.Principal != principal || len(c.Grants) < 2 || c.Grants[0].Actor != "planner" || !strings.Contains(attribution, c.TaskID) {
			return fmt.Errorf("a chain of %s does not lead to the planner of the task that the host was told", c.TaskID)
		}
	}
	if !slices.ContainsFunc(why.Chains, func(c zanjir.Chain) bool { return len(c.Grants) == 3 && c.Grants[2].ForAction != "" }) {
		return errors.New("no chain leads through the tool proxy")
	}
	s.reportTask = why.Chains[0].TaskID
	return s.run(ctx, "", "why", calendarHost)
}

func (s *stage) trace(ctx context.Context) error {
	t, err := s.owner.Trace(ctx, zanjir.TraceQuery{Subject: s.reportTask})
	if err != nil {
		return err
	}
	denied := slices.ContainsFunc(t.Targets, func(t zanjir.Target) bool { return t.Decision == "deny" && t.Scope == "calendar.write" })
	if len(t.Grants) != 4 || len(t.Refused) != 1 || !denied {
		return errors.New("the trace lacks one of the four grants, the refused spawn or the denied write")
	}
	return s.run(ctx, "", "trace", s.reportTask)
}

func (s *stage) revoke(ctx context.Context) error {
	before := s.upstream.lastAttribution(calendarHost)
	if err := s.run(ctx, "", "revoke", s.reportTask, "--reason", "tried to write to the calendar"); err != nil {
		return err
	}
	fmt.Fprintln(s.out)
	if err := s.report.showRest(); err != nil {
		return err
	}
	if s.upstream.lastAttribution(calendarHost) != before {
		return errors.New("a request reached the host after the revocation")
	}
	return nil
}

func (s *stage) carryOn(ctx context.Context) error {
	s.upstream.publish("after the revocation")
	fmt.Fprintln(s.out)
	if err := s.routine.showRest(); err != nil {
		return err
	}
	return s.run(ctx, "", "tasks")
}

func (s *stage) block(ctx context.Context) error {
	if err := s.run(ctx, "", "block", calendarHost, "--reason", "its owner asked us to stop"); err != nil {
		return err
	}
	fresh, err := s.owner.As(s.agentKey).OpenTask(ctx, zanjir.TaskRequest{
		Purpose: "weekly report, second try", Terms: zanjir.Terms{Actor: "planner", Allow: []string{"calendar.read"}},
	})
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, "GET", s.owner.URL+"/s/calendar/calendars/team/events", nil)
	if err != nil {
		return err
	}
	req.Header.Set("Zanjir-Token", fresh.Token)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	refused, ok := errors.AsType[*zanjir.Error](zanjir.ResponseError(resp))
	if !ok || refused.Code != "blocked" {
		return fmt.Errorf("a new task's request to the blocked host got %s", resp.Status)
	}
	fmt.Fprintf(s.out, "\nA new task, which holds calendar.read, tries the host:\n  → %d %s: %s\n", refused.Status, refused.Code, refused.Detail)
	if _, err := s.owner.CloseTask(ctx, fresh.TaskID); err != nil {
		return err
	}
	blocks, err := s.owner.Blocks(ctx)
	if err != nil {
		return err
	}
	return s.run(ctx, "", "unblock", blocks.Blocks[0].ID)
}
