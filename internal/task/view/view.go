// Package view gives a task's state its form in the API.
package view

import (
	"slices"
	"strings"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/permission"
)

// A View gives the parts of one task's state their form in the API.
type View struct {
	*task.State
	Now task.Time
	// Siblings mostly hold the same lists, so each is spelled and compared once.
	spelled map[int][]string
	gaveUp  map[[4]int][]string
}

// New returns a view of s at a time.
func New(s *task.State, now task.Time) *View {
	return &View{s, s.Now(now), map[int][]string{}, map[[4]int][]string{}}
}

// Listed returns a task as a list shows it, from its summary alone.
func Listed(t task.Summary, now task.Time) zanjir.Task {
	out := zanjir.Task{
		ID: string(t.ID), Principal: t.Principal, Resume: t.Resume, State: string(t.Status(now)), Pruned: t.Pruned,
		OpenedAt: t.Opened.Shown(), ExpiresAt: t.Expires.Shown(), RootGrant: t.ID.Name(task.GrantPrefix, task.Root),
	}
	if t.Status(now) == task.StatusLive {
		out.State = "open"
	}
	out.Labels = pairs(t.Labels)
	return out
}

// pairs reads a list of KEY=VALUE. It returns nil for an empty one.
func pairs(list []string) (out map[string]string) {
	for _, pair := range list {
		if out == nil {
			out = map[string]string{}
		}
		key, value, _ := strings.Cut(pair, "=")
		out[key] = value
	}
	return out
}

func params(list []string) map[string][]string {
	if len(list) == 0 {
		return nil
	}
	return permission.ReadParams(list)
}

// ShowTask returns the task itself.
func (v *View) ShowTask() zanjir.Task {
	out := Listed(v.Summary(), v.Now)
	out.Purpose = v.Task.Purpose
	out.Params = params(v.Task.Params)
	out.End = v.ShowEnd(v.Grant(task.Root).Ended(v.Now))
	out.Login = v.ShowLogin()
	out.Grants = v.Issued
	out.Allowed = v.Allowed
	out.Denied = v.Denied + v.OtherRefusals
	return out
}

// ShowLogin returns the login that opened the task, or nil for a key.
func (v *View) ShowLogin() *zanjir.Login {
	if v.Task.Issuer == "" {
		return nil
	}
	return &zanjir.Login{Issuer: v.Task.Issuer, Subject: v.Task.Subject, Claims: v.Task.Claims}
}

// ShowEnd returns a close or a revocation, or nil for none.
func (v *View) ShowEnd(end *task.End) *zanjir.End {
	if end == nil {
		return nil
	}
	return &zanjir.End{ID: v.ID.Name(task.EntryPrefix, end.Entry), Subject: v.Subject(end.Grant), Time: end.Time.Shown(), By: end.By, Reason: end.Reason}
}

func (v *View) spell(set int) []string {
	if v.spelled[set] == nil {
		v.spelled[set] = v.Sets[set].Strings()
	}
	return v.spelled[set]
}

// ShowGrant returns one grant.
func (v *View) ShowGrant(g *task.Grant) zanjir.Grant {
	id := v.ID
	out := zanjir.Grant{
		ID: id.Name(task.GrantPrefix, g.Ref), TaskID: string(id), StepID: id.Name(task.StepPrefix, g.Ref),
		Parent: id.Name(task.GrantPrefix, g.Parent), ParentStep: id.Name(task.StepPrefix, g.ParentStep),
		Actor: g.Actor, Allow: v.spell(g.AllowSet), Ask: v.spell(g.AskSet),
		FullAuthority: g.FullAuthority, ForAction: id.Name(task.ActionPrefix, g.ForAction),
		Confined: g.Confined, Unconfined: g.Unconfined, DPoPKey: g.Key,
		State: string(g.Status(v.Now)), IssuedAt: g.Issued.Shown(), ExpiresAt: g.Expires.Shown(),
		End: v.ShowEnd(g.Ended(v.Now)), Unlisted: g.Unlisted,
		Agent: g.Agent, AgentID: g.AgentID, AgentType: g.AgentType, Subagents: pairs(g.Subagents), Usage: zanjir.Usage(g.Usage),
	}
	out.Params = params(g.Params)
	if v.Suspended && g.Status(v.Now) == task.StatusLive {
		out.State = "suspended"
	}
	for _, m := range g.Meters {
		out.Budget = append(out.Budget, zanjir.Budget{Limit: m.Budget.String(), Used: m.Used})
	}
	if parent := v.Grant(g.Parent); parent != nil {
		key := [4]int{parent.AllowSet, parent.AskSet, g.AllowSet, g.AskSet}
		if v.gaveUp[key] == nil {
			v.gaveUp[key] = g.GaveUp().Strings()
		}
		out.GaveUp = v.gaveUp[key]
	}
	return out
}

// ShowStep returns one step.
func (v *View) ShowStep(s *task.Step) zanjir.Step {
	return zanjir.Step{
		ID: v.ID.Name(task.StepPrefix, s.Ref), TaskID: string(v.ID), GrantID: v.ID.Name(task.GrantPrefix, s.Grant),
		Parent: v.ID.Name(task.StepPrefix, s.Parent), Name: s.Name, Time: s.Time.Shown(),
		Tool: s.Tool, CallID: s.CallID, ModelAction: v.ID.Name(task.ActionPrefix, s.ModelAction),
	}
}

// Decision is the API's word for an action that was allowed or not.
func Decision(allowed bool) string {
	if allowed {
		return "allow"
	}
	return "deny"
}

// Effect is the API's word for an action that writes or not.
func Effect(writes bool) string {
	if writes {
		return "write"
	}
	return "read"
}

// ShowTarget returns a tally of actions.
func (v *View) ShowTarget(t task.Tally) zanjir.Target {
	like := t.Like
	return zanjir.Target{
		TaskID: string(v.ID), GrantID: v.ID.Name(task.GrantPrefix, v.Owner(t.Step)), StepID: v.ID.Name(task.StepPrefix, t.Step),
		Target: like.Target, Scope: like.Scope, Decision: Decision(like.Allowed()), Reason: string(like.Reason), Credential: like.Credential,
		Effect: Effect(like.Writes), Basis: like.Basis.String(), Program: like.Program,
		Count: t.Count, First: t.First.Shown(), Last: t.Last.Shown(),
	}
}

// ShowRefused returns a tally of refused spawns.
func (v *View) ShowRefused(t task.Tally) zanjir.RefusedSpawn {
	like := t.Like
	return zanjir.RefusedSpawn{
		TaskID: string(v.ID), GrantID: v.ID.Name(task.GrantPrefix, v.Owner(t.Step)), StepID: v.ID.Name(task.StepPrefix, t.Step),
		Actor: like.Actor, Reason: string(like.Reason), Detail: like.Detail, Count: t.Count, Last: t.Last.Shown(),
	}
}

// Action returns the record in an action's entry, without its outcome.
func Action(id task.ID, principal, actor string, call task.ToolCall, e *task.Entry) zanjir.Action {
	a := e.Body.(*task.Action)
	var among []string
	for _, ref := range a.Among {
		among = append(among, id.Name(task.GrantPrefix, ref))
	}
	return zanjir.Action{
		ID: id.Name(task.ActionPrefix, e.Seq), Time: e.Time.Shown(), Principal: principal, TaskID: string(id),
		ParentStep: id.Name(task.StepPrefix, a.Step), GrantID: id.Name(task.GrantPrefix, a.Grant), Actor: actor,
		Scope: a.Scope, Target: a.Target, Decision: Decision(a.Allowed()), Reason: string(a.Reason), Needed: a.Needed,
		Method: a.Method, Path: a.Path, Fields: Fields(a.Fields), Credential: a.Credential, Catalog: a.Catalog, TraceID: a.TraceID,
		ApprovalID: id.Name(task.ApprovalPrefix, a.Approval), Basis: a.Basis.String(), Among: among, Program: a.Program,
		Effect: Effect(a.IsWrite()), Node: a.Node, Client: a.Client,
		Tool: call.Tool, CallID: call.CallID, ModelAction: id.Name(task.ActionPrefix, call.ModelAction),
	}
}

// Outcome returns an outcome.
func Outcome(o *task.Outcome) *zanjir.Outcome {
	return &zanjir.Outcome{
		Status: int(o.Status), Sent: o.Sent, Received: o.Received, MS: o.MS, Error: o.Error, Masked: o.Masked,
		Usage: zanjir.Usage(o.Usage), Local: o.Local, Remote: o.Remote,
	}
}

// Fields returns recorded fields. One that is wholly absent is left out.
func Fields(fields permission.Fields) map[string][]any {
	out := map[string][]any{}
	for _, f := range fields {
		for _, v := range f.Values {
			out[f.Name] = append(out[f.Name], v.JSON())
		}
	}
	return out
}

// Principal returns a principal, without any key.
func Principal(p *task.Principal) zanjir.Principal {
	return zanjir.Principal{
		Name: p.Name, Role: p.Role, Ceiling: append([]string{}, p.Ceiling...),
		Pseudonym: p.Pseudonym, Provider: p.Provider, Disabled: p.Disabled, CreatedAt: p.Created.Shown(),
	}
}

// Path returns the grants and steps that lead to a step, root first and that step last.
func (v *View) Path(last task.Ref) (grants []zanjir.Grant, steps []zanjir.Step) {
	for step := v.Step(last); step != nil; step = v.Step(step.Parent) {
		steps = append(steps, v.ShowStep(step))
		if step.Ref == step.Grant {
			grants = append(grants, v.ShowGrant(v.Grant(step.Grant)))
		}
	}
	slices.Reverse(grants)
	slices.Reverse(steps)
	return grants, steps
}
