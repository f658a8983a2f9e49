package console

import (
	"cmp"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/query"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/refusal/problem"
	"github.com/zanjir/zanjir/internal/text/instant"
	"github.com/zanjir/zanjir/internal/text/timespan"
)

const tasksPage, actionsPage = 25, 50

// inPlace keeps the refusal of a mistyped filter for the page to show beside the filter. It returns any other error.
func (c *Console) inPlace(v *visit, err error) error {
	if code := refusal.CodeOf(err); code != refusal.InvalidRequest && code != refusal.NotFound {
		return err
	}
	v.Mistake = problem.From(err, c.Log)
	return nil
}

// window reads the parameters since, until and cursor, and notes how the times were read.
func (v *visit) window() (zanjir.Page, error) {
	for name, t := range map[string]*time.Time{"since": &v.Since, "until": &v.Until} {
		if v.Param(name) == "" {
			continue
		}
		read, err := instant.Parse(v.Param(name), v.Now)
		if err != nil {
			return zanjir.Page{}, refusal.New(refusal.InvalidRequest, "%.60q is not a time: %v", v.Param(name), err)
		}
		*t = read
	}
	if v.Since.After(v.Now.Add(time.Minute)) {
		return zanjir.Page{}, refusal.New(refusal.InvalidRequest,
			"the start was read as %s, which is in the future: a time with no zone is in UTC", when(v.Since))
	}
	return zanjir.Page{Since: v.Since, Until: v.Until, Cursor: v.Param("cursor")}, nil
}

// tasks lists all that the caller may read, or one principal's.
func (c *Console) tasks(v *visit) (err error) {
	p := struct {
		*visit
		Principal zanjir.Principal
		Revocable bool
		States    []string
		Tasks     *zanjir.Tasks
	}{visit: v, States: query.TaskStates, Tasks: &zanjir.Tasks{}}
	if name := v.r.PathValue("name"); name != "" {
		if p.Principal, err = c.Query.PrincipalNamed(v.r.Context(), v.Caller, name); err != nil {
			return err
		}
		p.Revocable = v.Caller.Is(identity.Responder) && !p.Principal.Disabled
		v.Blocks, err = c.Query.BlocksOn(v.r.Context(), v.Caller, "", "", p.Principal.Name)
	} else {
		err = c.noteAllBlocks(v)
	}
	if err != nil {
		return err
	}
	q := zanjir.TaskQuery{
		Principal: p.Principal.Name, State: v.Param("state"), Page: zanjir.Page{Limit: tasksPage, Cursor: v.Param("cursor")},
	}
	if label := v.Param("label"); label != "" {
		q.Labels = []string{label}
	}
	found, err := c.Query.Tasks(v.r.Context(), v.Caller, q)
	if err := c.inPlace(v, err); err != nil {
		return err
	}
	p.Tasks = cmp.Or(found, p.Tasks)
	v.Title = cmp.Or(p.Principal.Name, "Tasks")
	v.Section = "tasks"
	v.Live = true
	return v.show("tasks", p)
}

// actions lists the latest actions across tasks, with the filters of `zanjir log`.
func (c *Console) actions(v *visit) error {
	v.Title = "Actions"
	v.Section = "actions"
	if err := c.noteAllBlocks(v); err != nil {
		return err
	}
	v.Live = true
	q := zanjir.ActionQuery{
		Task: v.Param("task"), Grant: v.Param("grant"), Principal: v.Param("principal"), Target: v.Param("target"),
		Scope: v.Param("scope"), Decision: v.Param("decision"), Credential: v.Param("credential"), Effect: v.Param("effect"),
	}
	var found *zanjir.Actions
	var err error
	if q.Page, err = v.window(); err == nil {
		q.Limit = actionsPage
		found, err = c.Query.LatestActions(v.r.Context(), v.Caller, q)
	}
	if err := c.inPlace(v, err); err != nil {
		return err
	}
	return v.show("actions", struct {
		*visit
		Found *zanjir.Actions
	}{v, cmp.Or(found, &zanjir.Actions{})})
}

// hosts lists those of the last day, unless the address says otherwise.
func (c *Console) hosts(v *visit) error {
	v.Title = "Hosts"
	v.Section = "hosts"
	if err := c.noteAllBlocks(v); err != nil {
		return err
	}
	var found *zanjir.Hosts
	window, err := v.window()
	if err == nil {
		if v.Since.IsZero() {
			v.Since = cmp.Or(window.Until, v.Now).Add(-timespan.Day)
		}
		q := zanjir.HostQuery{Since: v.Since, Until: window.Until, New: v.Param("new") != ""}
		found, err = c.Query.Hosts(v.r.Context(), v.Caller, q)
	}
	if err := c.inPlace(v, err); err != nil {
		return err
	}
	found = cmp.Or(found, &zanjir.Hosts{})
	page := v.number("page")
	return v.show("hosts", struct {
		*visit
		Hosts []zanjir.Host
		Notes []string
		Pager pager
	}{v, query.PageOf(found.Hosts, page), found.Notes, newPager(v, "page", page, len(found.Hosts))})
}
