package zanjir

import (
	"context"
	"encoding/json"
	"net/url"
	"strconv"
	"time"
)

// A Page bounds an answer in time and size. Its zero value is the first page of all time.
type Page struct {
	Since  time.Time `query:"since" doc:"From this time on."`
	Until  time.Time `query:"until" doc:"Before this time."`
	Limit  int       `query:"limit" minimum:"0" maximum:"1000" doc:"The default is 100."`
	Cursor string    `query:"cursor" doc:"The next of the page before."`
}

// encode returns the query string for p and more parameters, given as name and value in turn.
func (p Page) encode(pairs ...string) string {
	pairs = append(pairs, "cursor", p.Cursor)
	if !p.Since.IsZero() {
		pairs = append(pairs, "since", p.Since.UTC().Format(time.RFC3339Nano))
	}
	if !p.Until.IsZero() {
		pairs = append(pairs, "until", p.Until.UTC().Format(time.RFC3339Nano))
	}
	if p.Limit != 0 {
		pairs = append(pairs, "limit", strconv.Itoa(p.Limit))
	}
	q := url.Values{}
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			q.Add(pairs[i], pairs[i+1])
		}
	}
	return "?" + q.Encode()
}

// A TaskQuery selects tasks. A span of time selects those that were open in it.
type TaskQuery struct {
	Principal string   `query:"principal"`
	State     string   `query:"state" enum:"open,closed,expired,revoked"`
	Labels    []string `query:"label,explode" doc:"KEY=VALUE; a task must have them all."`
	Page
}

// Tasks is a page of tasks, newest first.
type Tasks struct {
	Tasks []Task `json:"tasks"`
	Next  string `json:"next,omitempty"`
}

// An ActionQuery selects actions.
type ActionQuery struct {
	Task       string `query:"task"`
	Grant      string `query:"grant"`
	Principal  string `query:"principal"`
	Target     string `query:"target" doc:"A host, or a URL whose path the action's must lie under."`
	Scope      string `query:"scope" doc:"May end in *."`
	Decision   string `query:"decision" enum:"allow,deny"`
	Credential string `query:"credential"`
	Effect     string `query:"effect" enum:"read,write"`
	Page
}

// Actions is a page of actions, oldest first.
type Actions struct {
	Actions []Action `json:"actions"`
	Notes   []string `json:"notes,omitempty" doc:"What the answer leaves out, or why it may be empty."`
	Next    string   `json:"next,omitempty"`
}

// A TraceQuery asks what a subject did. Its limit counts tasks.
type TraceQuery struct {
	Subject string `path:"subject" doc:"A principal or its pseudonym, or the id of a task, grant or step."`
	Reach   bool   `query:"reach" doc:"Also list what each grant could have done."`
	Brief   bool   `query:"brief" doc:"In a task of over 10,000 steps, let one step stand for many like it."`
	Page
}

// A Trace is the graph below a subject. Parents come before their children.
// Below a grant or a step, it also holds the grants and steps that lead there.
type Trace struct {
	Tasks   []Task         `json:"tasks"`
	Grants  []Grant        `json:"grants"`
	Steps   []Step         `json:"steps"`
	Targets []Target       `json:"targets"`
	Refused []RefusedSpawn `json:"refused,omitempty"`
	Reach   []Reach        `json:"reach,omitempty"`
	Next    string         `json:"next,omitempty"`
}

// A WhyQuery asks how a target was reached.
type WhyQuery struct {
	Target     string `query:"target" doc:"A host (on any port, unless one is given), *.HOST, a URL, an IP address, an action's id or a Zanjir-Attribution header."`
	Credential string `query:"credential" doc:"Only the actions that used the credential of this name. It may stand alone."`
	Latest     bool   `query:"latest" doc:"List the chains by task, latest task first. The limit then counts tasks."`
	Page
}

// Chains is a page of chains, one for each step that reached the target.
type Chains struct {
	Chains []Chain      `json:"chains"`
	Pruned []PrunedHost `json:"pruned,omitempty" doc:"What pruned tasks did there, latest first. Only on the first page."`
	Action *Action      `json:"action,omitempty" doc:"The action, if one was asked about."`
	Notes  []string     `json:"notes,omitempty" doc:"What the answer leaves out, or why it may be empty."`
	Next   string       `json:"next,omitempty"`
}

// A HostQuery selects the hosts that have an action in a span of time.
type HostQuery struct {
	Since time.Time `query:"since" doc:"From this time on."`
	Until time.Time `query:"until" doc:"Before this time."`
	New   bool      `query:"new" doc:"Only those with no action before since, whose default is then a day ago."`
}

// Hosts lists hosts, the most recently first seen first.
type Hosts struct {
	Hosts []Host    `json:"hosts"`
	Since time.Time `json:"since,omitzero" doc:"Where the span began."`
	Notes []string  `json:"notes,omitempty" doc:"What the answer leaves out."`
}

// A Host counts the actions on one target.
type Host struct {
	Target string    `json:"target" doc:"With its port, unless that is the default."`
	First  time.Time `json:"first"`
	Last   time.Time `json:"last"`
	Tasks  int       `json:"tasks"`
	Reads  uint64    `json:"reads" doc:"That were allowed."`
	Writes uint64    `json:"writes" doc:"That were allowed."`
	Denied uint64    `json:"denied"`
}

// A PrunedHost is what stays of one pruned task's actions on one target.
type PrunedHost struct {
	TaskID      string   `json:"task_id"`
	Principal   string   `json:"principal"`
	Credentials []string `json:"credentials,omitempty"`
	Host
}

// Hosts lists the hosts that tasks reached or tried to reach.
func (c *Client) Hosts(ctx context.Context, q HostQuery) (*Hosts, error) {
	query := Page{Since: q.Since, Until: q.Until}.encode("new", strconv.FormatBool(q.New))
	return call[Hosts](ctx, c, "GET", "/v1/hosts"+query, nil)
}

// Tasks lists tasks.
func (c *Client) Tasks(ctx context.Context, q TaskQuery) (*Tasks, error) {
	pairs := []string{"principal", q.Principal, "state", q.State}
	for _, label := range q.Labels {
		pairs = append(pairs, "label", label)
	}
	return call[Tasks](ctx, c, "GET", "/v1/tasks"+q.encode(pairs...), nil)
}

// Task returns one task.
func (c *Client) Task(ctx context.Context, id string) (*Task, error) {
	return call[Task](ctx, c, "GET", "/v1/tasks/"+url.PathEscape(id), nil)
}

// Actions lists actions.
func (c *Client) Actions(ctx context.Context, q ActionQuery) (*Actions, error) {
	return call[Actions](ctx, c, "GET", "/v1/actions"+q.encode("task", q.Task, "grant", q.Grant, "principal", q.Principal,
		"target", q.Target, "scope", q.Scope, "decision", q.Decision, "credential", q.Credential, "effect", q.Effect), nil)
}

// Trace follows the graph forward: what did the subject do?
func (c *Client) Trace(ctx context.Context, q TraceQuery) (*Trace, error) {
	brief := ""
	if q.Brief {
		brief = "true"
	}
	query := q.encode("reach", strconv.FormatBool(q.Reach), "brief", brief)
	return call[Trace](ctx, c, "GET", "/v1/trace/"+url.PathEscape(q.Subject)+query, nil)
}

// Why follows the graph backward: how was the target reached?
func (c *Client) Why(ctx context.Context, q WhyQuery) (*Chains, error) {
	query := q.encode("target", q.Target, "credential", q.Credential, "latest", strconv.FormatBool(q.Latest))
	return call[Chains](ctx, c, "GET", "/v1/why"+query, nil)
}

// An EventQuery asks for the feed from a place on.
type EventQuery struct {
	Cursor string `query:"cursor" doc:"The next of an earlier page. Without one, the feed begins with all that has not been pruned."`
	Limit  int    `query:"limit" minimum:"0" maximum:"1000" doc:"The default is 100."`
}

// Events is a page of the feed.
type Events struct {
	Events []Event `json:"events"`
	Next   string  `json:"next" doc:"Always given. It holds on any node, and never skips an entry."`
	More   bool    `json:"more" doc:"False if this page reached the present."`
}

// An Event is one entry of a task or of the system. It never changes.
type Event struct {
	ID         string          `json:"id"`
	Time       time.Time       `json:"time"`
	Kind       string          `json:"kind" doc:"Such as opened, action, outcome or revoked. Later releases may add kinds."`
	Seq        uint64          `json:"seq" doc:"Its position in its task, or among the system's entries, from 1."`
	Principal  string          `json:"principal,omitempty" doc:"Whose task it is."`
	TaskID     string          `json:"task_id,omitempty" doc:"Absent from the system's entries."`
	GrantID    string          `json:"grant_id,omitempty" doc:"The grant that acted, or that was issued or ended."`
	Actor      string          `json:"actor,omitempty" doc:"The holder of that grant."`
	ParentStep string          `json:"parent_step,omitempty"`
	ActionID   string          `json:"action_id,omitempty"`
	ApprovalID string          `json:"approval_id,omitempty"`
	Decision   string          `json:"decision,omitempty" enum:"allow,deny"`
	Body       json.RawMessage `json:"body" doc:"The entry's own fields, as in a bundle."`
}

// Events reads the feed of all the entries that the caller may see.
func (c *Client) Events(ctx context.Context, q EventQuery) (*Events, error) {
	return call[Events](ctx, c, "GET", "/v1/events"+Page{Cursor: q.Cursor, Limit: q.Limit}.encode(), nil)
}
