package evidence

import (
	"fmt"
	"slices"
	"time"

	"github.com/zanjir/zanjir/internal/task"
)

// A Verdict is what a bundle proves. Its texts are as the operator and the
// agents wrote them: only String makes them safe for a terminal.
type Verdict struct {
	Task      string `json:"task_id"`
	Principal string `json:"principal"`
	Purpose   string `json:"purpose"`
	// Key signed the statement that the task had Entries, and no more, at Time.
	Key     string    `json:"key"`
	Entries uint64    `json:"entries"`
	Time    time.Time `json:"time"`
	// Allowed and Denied count the actions that are shown.
	Allowed uint64 `json:"allowed"`
	Denied  uint64 `json:"denied"`
	// Target is set for a bundle that withholds the actions on other targets. Withheld counts those.
	Target   string `json:"target,omitempty"`
	Withheld uint64 `json:"withheld,omitempty"`
	// Grants are in order of issue, so the first is the root and parents come before their children.
	Grants []Grant `json:"grants"`
	// ReceiptGrant is the grant that made the request of Options.Receipt.
	ReceiptGrant string `json:"receipt_grant,omitempty"`
	// NotCompared names the parts of that request which may differ from what the gateway sent:
	// "method, host and path", "query", "body" and "other headers".
	NotCompared []string `json:"not_compared,omitempty"`
	// Cosignatures are those of Options.Witnesses.
	Cosignatures []Cosignature `json:"cosignatures,omitempty"`
	// Notes are sentences on the receipt, on the checkpoint, and on what went unchecked.
	Notes []string `json:"notes,omitempty"`
}

// A Grant is one hop of authority.
type Grant struct {
	ID    string `json:"id"`
	Actor string `json:"actor"`
	// Parent is the id of the grant that delegated, and ParentStep the name of the step in which it did.
	Parent     string `json:"parent,omitempty"`
	ParentStep string `json:"parent_step,omitempty"`
	// AgentID and AgentType are set for an agent's own sub-agent, and are that agent's word.
	AgentID   string `json:"agent_id,omitempty"`
	AgentType string `json:"agent_type,omitempty"`
	// ForAction is the call that a tool proxy's grant served.
	ForAction     string    `json:"for_action,omitempty"`
	FullAuthority string    `json:"full_authority,omitempty"`
	Allow         []string  `json:"allow"`
	Ask           []string  `json:"ask"`
	Budget        []string  `json:"budget,omitempty"`
	Issued        time.Time `json:"issued_at"`
	Expires       time.Time `json:"expires_at"`
	// Unconfined is set if its launcher stated that it ran with --confine=false.
	Unconfined bool `json:"unconfined,omitempty"`
	// Status is live, closed, revoked or expired, as of the verdict.
	Status string `json:"status"`
	Uses   []Use  `json:"uses,omitempty"`
	// Notes are sentences on its approvals, its refused spawns and its end.
	Notes []string `json:"notes,omitempty"`
}

// A Use counts like actions of one step.
type Use struct {
	StepID     string `json:"step_id"`
	Step       string `json:"step"`
	Scope      string `json:"scope"`
	Target     string `json:"target"`
	Credential string `json:"credential,omitempty"`
	// Reason is set if they were denied.
	Reason string `json:"reason,omitempty"`
	Count  uint64 `json:"count"`
	// Basis says how they were placed on the step: token, claimed, matched or unplaced.
	Basis string `json:"basis"`
	// Tool, CallID and ModelAction are set if the step is a tool call that a model asked for.
	Tool        string `json:"tool,omitempty"`
	CallID      string `json:"call_id,omitempty"`
	ModelAction string `json:"model_action,omitempty"`
}

func newVerdict(s *signed, state *task.State) *Verdict {
	v := &Verdict{
		Task: string(s.Task), Principal: state.Task.Principal, Purpose: state.Task.Purpose,
		Key: s.key.Text, Entries: s.Head.Seq, Time: s.Time.UTC(), Allowed: state.Allowed, Denied: state.Denied,
		Target: s.Target, Withheld: s.Withheld.Actions, Grants: make([]Grant, 0, state.Issued),
	}
	sets := make([][]string, len(state.Sets))
	for i, set := range state.Sets {
		sets[i] = set.Strings()
	}
	grants := make(map[task.Ref]*Grant, state.Issued)
	for g := range state.Grants() {
		v.Grants = append(v.Grants, describe(state, g, sets, s.Time))
		grants[g.Ref] = &v.Grants[len(v.Grants)-1]
	}
	for _, row := range state.Tallies.Rows {
		like := row.Like
		step := state.Step(row.Step)
		g := grants[step.Grant]
		if row.Like.Spawn() {
			g.Notes = append(g.Notes,
				fmt.Sprintf("was refused %s for %s: %s", count(row.Count, "child grant"), like.Actor, like.Reason))
		} else {
			g.Uses = append(g.Uses, Use{
				StepID: s.Task.Name(task.StepPrefix, step.Ref), Step: step.Name, Scope: like.Scope, Target: like.Target,
				Credential: like.Credential, Reason: string(like.Reason), Count: row.Count, Basis: like.Basis.String(),
				Tool: step.Tool, CallID: step.CallID, ModelAction: s.Task.Name(task.ActionPrefix, step.ModelAction),
			})
		}
	}
	for _, a := range state.Approvals {
		g := grants[a.Asked.Grant]
		g.Notes = append(g.Notes, approvalInWords(a))
	}
	for g := range state.Grants() {
		grants[g.Ref].Notes = append(grants[g.Ref].Notes, endInWords(g)...)
	}
	if restsOnTheAgent(state) {
		v.Notes = append(v.Notes, "Sub-agents, tool calls, and every action not placed by a token rest on the agent's "+
			"word: on ids and answers that passed through its process. Only the grant whose token came with a "+
			"request is proved, and a claim can only move the request to a narrower grant below that one.")
	}
	if state.Tallies.Partial {
		v.Notes = append(v.Notes, "Every action was checked, but there are too many kinds of them to list all.")
	}
	if s.Target != "" {
		v.note("This bundle is for %s only, and withholds %s. Unchecked: that those were on other targets, "+
			"that they lay within their grants, and what they spent of any budget.",
			s.Target, count(s.Withheld.Actions, "action"))
	}
	return v
}

func (v *Verdict) note(format string, args ...any) {
	v.Notes = append(v.Notes, fmt.Sprintf(format, args...))
}

func restsOnTheAgent(state *task.State) bool {
	for g := range state.Grants() {
		if g.AgentID != "" {
			return true
		}
	}
	return slices.ContainsFunc(state.Tallies.Rows, func(row task.Tally) bool { return row.Like.Basis != task.ByToken })
}

func describe(state *task.State, g *task.Grant, sets [][]string, now task.Time) Grant {
	id := state.ID
	out := Grant{
		ID: id.Name(task.GrantPrefix, g.Ref), Actor: g.Actor, Parent: id.Name(task.GrantPrefix, g.Parent),
		ForAction: id.Name(task.ActionPrefix, g.ForAction), FullAuthority: g.FullAuthority,
		Unconfined: g.Unconfined,
		AgentID:    g.AgentID, AgentType: g.AgentType,
		Allow: sets[g.AllowSet], Ask: sets[g.AskSet], Issued: g.Issued.UTC(), Expires: g.Expires.UTC(),
		Status: string(g.Status(now)),
	}
	if step := state.Step(g.ParentStep); step != nil {
		out.ParentStep = step.Name
	}
	for _, m := range g.Meters {
		out.Budget = append(out.Budget, m.Budget.String())
	}
	return out
}
