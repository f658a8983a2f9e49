package zanjir

import (
	"context"
	"net/url"
	"strconv"
)

// A SuggestQuery says which tasks to learn from, and how.
type SuggestQuery struct {
	Tasks     []string `json:"tasks" query:"task,explode"`
	KeepReads bool     `json:"keep_reads,omitempty" query:"keep_reads" doc:"Leave reads as they were held, but cut web.read to the hosts that were used."`
	AskRest   bool     `json:"ask_rest,omitempty" query:"ask_rest" doc:"Put what was held and is not allowed under ask."`
	Name      string   `json:"name,omitempty" query:"name" doc:"The name of the tasks' own profile, which also begins those of the others."`
}

// A Suggestion is the narrowest profiles that would have sufficed for some tasks.
type Suggestion struct {
	Profiles []SuggestedProfile `json:"profiles" doc:"Parents come before their children."`
	Denied   []Denial           `json:"denied" doc:"What was asked for and denied. It adds nothing to a profile."`
	YAML     string             `json:"yaml" doc:"All of this as a configuration file."`
	File     string             `json:"file,omitempty" doc:"Where it was saved, on the server's host."`
}

// A SuggestedProfile admits what one actor and its descendants were allowed to do.
type SuggestedProfile struct {
	Name          string            `json:"name"`
	Actor         string            `json:"actor"`
	Under         []string          `json:"under,omitempty" doc:"The actors above it, root first, if the actor needs a profile for each such chain."`
	AgentType     string            `json:"agent_type,omitempty" doc:"Set for a type of sub-agent. * is for those whose type was not known."`
	Params        []string          `json:"params,omitempty"`
	Allow         []string          `json:"allow"`
	Ask           []string          `json:"ask,omitempty" doc:"What passed only with an approval."`
	Budget        []string          `json:"budget,omitempty"`
	TTL           string            `json:"ttl,omitempty"`
	Subagents     map[string]string `json:"subagents,omitempty"`
	FullAuthority string            `json:"full_authority,omitempty"`
	Unused        []string          `json:"unused,omitempty" doc:"What the actor held, and neither it nor a descendant used."`
	Notes         []string          `json:"notes,omitempty" doc:"Where it admits more than was seen, or leaves something out."`
}

// A Denial counts like requests that one actor was denied.
type Denial struct {
	Actor    string `json:"actor"`
	Scope    string `json:"scope,omitempty"`
	Target   string `json:"target,omitempty"`
	Reason   string `json:"reason"`
	Needed   string `json:"needed,omitempty"`
	Count    int    `json:"count"`
	Admitted bool   `json:"admitted,omitempty" doc:"It lacked a permission that the profile has, since another grant of this actor held that."`
}

// Suggest learns profiles from recorded tasks.
func (c *Client) Suggest(ctx context.Context, tasks ...string) (*Suggestion, error) {
	return c.SuggestWith(ctx, SuggestQuery{Tasks: tasks})
}

// SuggestWith is Suggest with options.
func (c *Client) SuggestWith(ctx context.Context, q SuggestQuery) (*Suggestion, error) {
	query := url.Values{
		"task": q.Tasks, "name": {q.Name},
		"keep_reads": {strconv.FormatBool(q.KeepReads)}, "ask_rest": {strconv.FormatBool(q.AskRest)},
	}
	return call[Suggestion](ctx, c, "GET", "/v1/suggest?"+query.Encode(), nil)
}

// A SaveRequest learns profiles, and puts them in force.
type SaveRequest struct {
	SuggestQuery
	Replace bool `json:"replace,omitempty" doc:"Overwrite the profiles that were saved under this name before."`
}

// SaveSuggestion writes the suggested profiles to a file in the server's home, and reloads
// the configuration. If one of their names is taken, it writes nothing.
func (c *Client) SaveSuggestion(ctx context.Context, r SaveRequest) (*Suggestion, error) {
	return call[Suggestion](ctx, c, "POST", "/v1/profiles", r)
}

// A SimulateRequest asks how recorded tasks would have gone under other terms.
type SimulateRequest struct {
	Tasks     []string            `json:"tasks"`
	Profile   string              `json:"profile"`
	Subagents map[string]string   `json:"subagents,omitempty" doc:"Rules for sub-agents, in the place of the profile's."`
	Spawns    map[string]string   `json:"spawns,omitempty" doc:"The profile under which to spawn each actor, in the place of its recorded lists."`
	Params    map[string][]string `json:"params,omitempty" doc:"In the place of the tasks' own."`
}

// A Simulation says how recorded requests would have been decided.
type Simulation struct {
	Allowed       int       `json:"allowed"`
	Asked         int       `json:"asked" doc:"Those that would have needed an approval."`
	Denied        int       `json:"denied"`
	StillDenied   int       `json:"still_denied" doc:"Those of the denied that were denied too."`
	NewlyAllowed  int       `json:"newly_allowed" doc:"Those of the allowed that were denied."`
	RefusedSpawns int       `json:"refused_spawns" doc:"The actions of such a child count as denied."`
	Findings      []Finding `json:"findings" doc:"What would have been denied or have had to ask, and what is newly allowed, in order."`
	Notes         []string  `json:"notes,omitempty" doc:"What the answer leaves out."`
}

// A Finding is one request or spawn of a simulation.
type Finding struct {
	ID       string `json:"id" doc:"That of the recorded action or, for a spawn, of the grant."`
	Actor    string `json:"actor"`
	Decision string `json:"decision" enum:"allow,ask,deny"`
	Recorded string `json:"recorded" enum:"allow,deny" doc:"How it was really decided."`
	Reason   string `json:"reason,omitempty"`
	Detail   string `json:"detail,omitempty"`
	Needed   string `json:"needed,omitempty"`
	Scope    string `json:"scope,omitempty"`
	Method   string `json:"method,omitempty"`
	Target   string `json:"target,omitempty"`
	Path     string `json:"path,omitempty"`
	Unsure   bool   `json:"unsure,omitempty" doc:"The profile limits a field whose value was too long to record."`
}

// Simulate replays recorded tasks under a profile. It changes nothing.
func (c *Client) Simulate(ctx context.Context, r SimulateRequest) (*Simulation, error) {
	return call[Simulation](ctx, c, "POST", "/v1/simulate", r)
}
