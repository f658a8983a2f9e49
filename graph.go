package zanjir

import "time"

// A Task is one unit of work.
type Task struct {
	ID        string              `json:"id"`
	Principal string              `json:"principal"`
	Login     *Login              `json:"login,omitempty"`
	Purpose   string              `json:"purpose"`
	Resume    string              `json:"resume,omitempty"`
	Labels    map[string]string   `json:"labels,omitempty"`
	State     string              `json:"state" enum:"open,closed,expired,revoked"`
	OpenedAt  time.Time           `json:"opened_at"`
	ExpiresAt time.Time           `json:"expires_at"`
	End       *End                `json:"end,omitempty"`
	RootGrant string              `json:"root_grant"`
	Grants    int                 `json:"grants"`
	Allowed   uint64              `json:"allowed"`
	Denied    uint64              `json:"denied" doc:"With refused spawns, and refusals too fast to list."`
	Params    map[string][]string `json:"params,omitempty"`
	Pruned    bool                `json:"pruned,omitempty" doc:"Only a tombstone is left; the history is in its archived bundle."`
}

// A Login is the JWT by which a principal opened a task.
type Login struct {
	Issuer  string   `json:"issuer"`
	Subject string   `json:"subject"`
	Claims  []string `json:"claims" doc:"Those that the issuer's rules looked at, as NAME=VALUE."`
}

// An End is the close or revocation that ended a task or a grant.
type End struct {
	ID      string    `json:"id" doc:"The entry that records it."`
	Subject string    `json:"subject" doc:"What was closed or revoked: this, or something above it."`
	Time    time.Time `json:"time"`
	By      string    `json:"by,omitempty"`
	Reason  string    `json:"reason,omitempty"`
}

// A Grant is the authority of one actor in one task.
type Grant struct {
	ID            string              `json:"id"`
	TaskID        string              `json:"task_id"`
	Parent        string              `json:"parent,omitempty" doc:"The grant that spawned it. A root grant has none."`
	ParentStep    string              `json:"parent_step,omitempty"`
	StepID        string              `json:"step_id" doc:"Its opening step."`
	Actor         string              `json:"actor"`
	Allow         []string            `json:"allow"`
	Ask           []string            `json:"ask,omitempty"`
	Budget        []Budget            `json:"budget,omitempty"`
	GaveUp        []string            `json:"gave_up,omitempty" doc:"The parent's permissions that it does not hold in full."`
	FullAuthority string              `json:"full_authority,omitempty" doc:"Why it holds all that its parent does."`
	ForAction     string              `json:"for_action,omitempty" doc:"For a tool proxy: the call that it serves."`
	Agent         string              `json:"agent,omitempty" doc:"The agent that made its model calls, with its version, if that is one whose sub-agents can be told apart."`
	AgentID       string              `json:"agent_id,omitempty" doc:"For an agent's own sub-agent: that agent's id for it."`
	AgentType     string              `json:"agent_type,omitempty" doc:"For an agent's own sub-agent: its type."`
	Subagents     map[string]string   `json:"subagents,omitempty" doc:"The profile for each type of its holder's own sub-agents."`
	Params        map[string][]string `json:"params,omitempty" doc:"Those that it was given. It inherits its parent's others."`
	Confined      bool                `json:"confined,omitempty"`
	Unconfined    bool                `json:"unconfined,omitempty" doc:"Its holder was started with --confine=false."`
	DPoPKey       string              `json:"dpop_jkt,omitempty" doc:"The thumbprint of the key that it is bound to."`
	State         string              `json:"state" enum:"live,suspended,closed,expired,revoked"`
	IssuedAt      time.Time           `json:"issued_at"`
	ExpiresAt     time.Time           `json:"expires_at"`
	End           *End                `json:"end,omitempty"`
	Unlisted      uint64              `json:"unlisted_refusals,omitempty" doc:"Refusals past 100 a second, which are counted but not listed."`
	// Usage is that of the grant's own model calls, without its descendants'.
	Usage
}

// Usage counts the tokens of model calls, as their answers gave them.
type Usage struct {
	InputTokens  uint64 `json:"input_tokens,omitempty" doc:"With those that were cached."`
	OutputTokens uint64 `json:"output_tokens,omitempty"`
	Partial      bool   `json:"usage_partial,omitempty" doc:"An answer gave no final count, so more may have been used."`
}

// A Budget is a limit and what has been charged to it.
type Budget struct {
	Limit string `json:"limit" doc:"As it was given, such as *=500."`
	Used  uint64 `json:"used" doc:"Allowed actions of the grant and its descendants."`
}

// A Step is a point in an actor's work.
type Step struct {
	ID          string    `json:"id"`
	TaskID      string    `json:"task_id"`
	GrantID     string    `json:"grant_id"`
	Parent      string    `json:"parent,omitempty" doc:"For an opening step, the step that spawned its grant."`
	Name        string    `json:"name" doc:"An opening step has its actor's name."`
	Time        time.Time `json:"time"`
	Tool        string    `json:"tool,omitempty" doc:"For a tool call: the tool's name."`
	CallID      string    `json:"call_id,omitempty" doc:"For a tool call: the id that the model gave it."`
	ModelAction string    `json:"model_action,omitempty" doc:"For a tool call: the model call that asked for it."`
	Twins       uint64    `json:"twins,omitempty" doc:"In a brief trace: how many like steps it stands for beside itself. Its counts include theirs."`
}

// A Target counts the like actions of one step on one host.
type Target struct {
	TaskID     string    `json:"task_id"`
	GrantID    string    `json:"grant_id"`
	StepID     string    `json:"step_id"`
	Target     string    `json:"target"`
	Scope      string    `json:"scope"`
	Decision   string    `json:"decision" enum:"allow,deny"`
	Reason     string    `json:"reason,omitempty"`
	Credential string    `json:"credential,omitempty"`
	Effect     string    `json:"effect" enum:"read,write"`
	Basis      string    `json:"basis" enum:"token,claimed,matched,unplaced"`
	Program    string    `json:"program,omitempty"`
	Count      uint64    `json:"count"`
	First      time.Time `json:"first"`
	Last       time.Time `json:"last"`
}

// A RefusedSpawn counts the like spawns that one step asked for in vain.
type RefusedSpawn struct {
	TaskID  string    `json:"task_id"`
	GrantID string    `json:"grant_id"`
	StepID  string    `json:"step_id"`
	Actor   string    `json:"actor"`
	Reason  string    `json:"reason"`
	Detail  string    `json:"detail"`
	Count   uint64    `json:"count"`
	Last    time.Time `json:"last"`
}

// Reach is what a grant could have done with one permission.
type Reach struct {
	GrantID    string `json:"grant_id"`
	Permission string `json:"permission"`
	Ask        bool   `json:"ask,omitempty" doc:"It needs an approval."`
	Host       string `json:"host" doc:"By today's catalog: a host, a pattern of hosts, or empty if the scope is gone."`
	Credential string `json:"credential,omitempty"`
}

// An Action is the record of one request, allowed or denied.
type Action struct {
	ID          string           `json:"id"`
	Time        time.Time        `json:"time"`
	Principal   string           `json:"principal"`
	TaskID      string           `json:"task_id"`
	ParentStep  string           `json:"parent_step"`
	Scope       string           `json:"scope"`
	Target      string           `json:"target"`
	Decision    string           `json:"decision" enum:"allow,deny"`
	Reason      string           `json:"reason,omitempty"`
	Needed      string           `json:"needed,omitempty"`
	GrantID     string           `json:"grant_id"`
	Actor       string           `json:"actor"`
	Method      string           `json:"method"`
	Path        string           `json:"path"`
	Fields      map[string][]any `json:"fields,omitempty" doc:"Each value is a string, null if absent, or {prefix, length, sha256} if long."`
	Credential  string           `json:"credential,omitempty"`
	Catalog     string           `json:"catalog,omitempty" doc:"The version of the catalog that classified it."`
	TraceID     string           `json:"trace_id,omitempty" doc:"As the caller claimed it."`
	ApprovalID  string           `json:"approval_id,omitempty"`
	Basis       string           `json:"basis" enum:"token,claimed,matched,unplaced" doc:"How it was placed on its grant and step."`
	Among       []string         `json:"among,omitempty" doc:"The other grants that an unplaced action may have come from."`
	Program     string           `json:"program,omitempty" doc:"The program that connected, where the launcher saw it."`
	Effect      string           `json:"effect" enum:"read,write"`
	Tool        string           `json:"tool,omitempty" doc:"If its step is a tool call: the tool's name."`
	CallID      string           `json:"call_id,omitempty" doc:"If its step is a tool call: the id that the model gave it."`
	ModelAction string           `json:"model_action,omitempty" doc:"If its step is a tool call: the model call that asked for it."`
	Node        string           `json:"node,omitempty" doc:"The node that decided."`
	Client      string           `json:"client,omitempty" doc:"The address that called that node."`
	Outcome     *Outcome         `json:"outcome,omitempty" doc:"Missing while the request runs, or if a crash lost it."`
}

// An Outcome is how an allowed request ended.
type Outcome struct {
	Status   int    `json:"status" doc:"0 if the upstream did not answer."`
	Sent     uint64 `json:"sent"`
	Received uint64 `json:"received"`
	MS       uint64 `json:"ms"`
	Error    string `json:"error,omitempty" doc:"Why it ended early, such as revoked or upstream_failed."`
	Local    string `json:"local,omitempty" doc:"The gateway's end of the connection upstream."`
	Remote   string `json:"remote,omitempty" doc:"Its other end, which may be the onward proxy."`
	Masked   bool   `json:"masked,omitempty" doc:"The upstream echoed the credential, and it was masked."`
	Usage
}

// A Chain leads from a principal to one step that reached a target.
type Chain struct {
	Principal string    `json:"principal"`
	Login     *Login    `json:"login,omitempty"`
	TaskID    string    `json:"task_id"`
	Purpose   string    `json:"purpose"`
	Grants    []Grant   `json:"grants" doc:"Root first."`
	Steps     []Step    `json:"steps" doc:"Root first."`
	Targets   []Target  `json:"targets" doc:"What the last step did there."`
	Allowed   uint64    `json:"allowed"`
	Denied    uint64    `json:"denied"`
	First     time.Time `json:"first"`
	Last      time.Time `json:"last"`
}
