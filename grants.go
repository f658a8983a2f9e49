package zanjir

import (
	"context"
	"net/url"
	"time"
)

// Terms say what a new grant may do, and for how long.
type Terms struct {
	Actor   string              `json:"actor,omitempty" doc:"Who holds the grant, such as planner."`
	Allow   []string            `json:"allow,omitempty" doc:"Permissions usable outright. None means nothing."`
	Ask     []string            `json:"ask,omitempty" doc:"Permissions that need an approval for each call."`
	Budget  []string            `json:"budget,omitempty" doc:"SCOPE=N in total, or SCOPE=N/1m as a rate."`
	Profile string              `json:"profile,omitempty" doc:"A configured profile, to which the lists here are added."`
	Params  map[string][]string `json:"params,omitempty" doc:"The values of the profile's parameters, each literal text. They are recorded, and children inherit them."`
	TTL     string              `json:"ttl,omitempty" doc:"The grant's life, such as 15m. The default is the profile's, or else 1h."`
	// DefaultTTL lets a launcher ask for a longer life without overriding a profile's.
	DefaultTTL string            `json:"default_ttl,omitempty" doc:"The life to use if neither ttl nor the profile gives one."`
	Confined   bool              `json:"confined,omitempty" doc:"The launcher states that it confines the holder to the gateway."`
	Subagents  map[string]string `json:"subagents,omitempty" doc:"The profile for each type of the holder's own sub-agents. A type may be *, and a profile may be inherit."`
	Launcher   string            `json:"launcher_sha256,omitempty" doc:"The hash, in hex, of the key by which a launcher reports the holder's processes."`
	Unconfined bool              `json:"unconfined,omitempty" doc:"The launcher states that it starts the holder without confinement."`
	DPoPKey    string            `json:"dpop_jkt,omitempty" doc:"The RFC 7638 thumbprint of a key to bind the grant to. The default is its parent's."`
}

// A TaskRequest opens a task, or resumes one.
type TaskRequest struct {
	Purpose string            `json:"purpose" doc:"What the task is for."`
	Resume  string            `json:"resume,omitempty" doc:"A name under which the task outlives its process."`
	Labels  map[string]string `json:"labels,omitempty"`
	Terms
}

// A GrantRequest delegates part of the caller's authority.
type GrantRequest struct {
	ParentStep    string `json:"parent_step,omitempty" doc:"A step of the caller's grant. The default is its opening step."`
	FullAuthority string `json:"full_authority,omitempty" doc:"Why the child needs all that its parent holds."`
	Derive        bool   `json:"derive,omitempty" doc:"Hold what a sub-agent would whose type is actor: by its rule or, with none, the parent's reads outright and its writes under ask."`
	Terms
}

// A StepRequest declares a step of the caller's grant.
type StepRequest struct {
	Name       string `json:"name"`
	ParentStep string `json:"parent_step,omitempty" doc:"The default is the grant's opening step."`
	Tool       string `json:"tool,omitempty" doc:"If the step is a tool call: the tool's name."`
	CallID     string `json:"call_id,omitempty" doc:"If the step is a tool call: the id that the model gave it."`
}

// Issued is a new grant. Its token is shown only here.
type Issued struct {
	TaskID    string    `json:"task_id"`
	GrantID   string    `json:"grant_id"`
	StepID    string    `json:"step_id"`
	Token     string    `json:"token"`
	ExpiresAt time.Time `json:"expires_at"`
}

// Declared is a new step.
type Declared struct {
	StepID string `json:"step_id"`
}

// A RevokeRequest stops a task, a grant with its descendants, or a principal.
type RevokeRequest struct {
	Subject string `json:"subject" doc:"A task id, a grant id or a principal."`
	Reason  string `json:"reason,omitempty" doc:"Required unless dry_run is set."`
	DryRun  bool   `json:"dry_run,omitempty"`
}

// Ended says what a revocation or a close stopped.
type Ended struct {
	Subject string   `json:"subject"`
	Grants  int      `json:"grants" doc:"The number of live grants ended."`
	Tasks   []string `json:"tasks,omitempty" doc:"The tasks that those grants belong to."`
	DryRun  bool     `json:"dry_run,omitempty"`
}

// Self describes the caller: a principal, or a grant in one of its tasks.
type Self struct {
	Principal string   `json:"principal"`
	Role      string   `json:"role,omitempty"`
	Ceiling   []string `json:"ceiling,omitempty"`
	Task      *Task    `json:"task,omitempty"`
	Grant     *Grant   `json:"grant,omitempty"`
}

// A CheckRequest is a request that is judged but neither sent nor recorded.
type CheckRequest struct {
	Method      string `json:"method"`
	URL         string `json:"url"`
	Body        string `json:"body,omitempty"`
	ContentType string `json:"content_type,omitempty" doc:"The default, with a body, is application/json."`
}

// A Verdict says whether a request would pass: under the caller's grant or,
// for a key, under the principal's ceiling.
type Verdict struct {
	Decision string           `json:"decision" enum:"allow,deny"`
	Reason   string           `json:"reason,omitempty"`
	Detail   string           `json:"detail,omitempty"`
	Scope    string           `json:"scope,omitempty"`
	Target   string           `json:"target,omitempty"`
	Fields   map[string][]any `json:"fields,omitempty"`
	Needed   string           `json:"needed,omitempty" doc:"A permission that admits the request."`
}

// OpenTask opens or resumes a task. It needs a key.
func (c *Client) OpenTask(ctx context.Context, r TaskRequest) (*Issued, error) {
	return call[Issued](ctx, c, "POST", "/v1/tasks", r)
}

// Spawn issues a narrower grant under the caller's. It needs a token.
func (c *Client) Spawn(ctx context.Context, r GrantRequest) (*Issued, error) {
	return call[Issued](ctx, c, "POST", "/v1/grants", r)
}

// Step declares a step of the caller's grant. It needs a token.
func (c *Client) Step(ctx context.Context, r StepRequest) (*Declared, error) {
	return call[Declared](ctx, c, "POST", "/v1/steps", r)
}

// CloseTask ends a task for good.
func (c *Client) CloseTask(ctx context.Context, id string) (*Ended, error) {
	return call[Ended](ctx, c, "POST", "/v1/tasks/"+url.PathEscape(id)+"/close", nil)
}

// CloseGrant ends a grant and its descendants. Closing a root grant closes the
// task, unless the task has a resume name: then it waits to be resumed.
func (c *Client) CloseGrant(ctx context.Context, id string) (*Ended, error) {
	return call[Ended](ctx, c, "POST", "/v1/grants/"+url.PathEscape(id)+"/close", nil)
}

// Revoke stops a subject. Once it returns, no action under it is allowed.
func (c *Client) Revoke(ctx context.Context, r RevokeRequest) (*Ended, error) {
	return call[Ended](ctx, c, "POST", "/v1/revocations", r)
}

// Self describes the caller.
func (c *Client) Self(ctx context.Context) (*Self, error) {
	return call[Self](ctx, c, "GET", "/v1/self", nil)
}

// Check judges a request without sending or recording it.
func (c *Client) Check(ctx context.Context, r CheckRequest) (*Verdict, error) {
	return call[Verdict](ctx, c, "POST", "/v1/check", r)
}

// An Approval is a question about one request that a grant holds only in its ask list.
type Approval struct {
	ID        string           `json:"id"`
	State     string           `json:"state" enum:"pending,approved,used,refused,expired"`
	Principal string           `json:"principal"`
	TaskID    string           `json:"task_id"`
	Purpose   string           `json:"purpose"`
	GrantID   string           `json:"grant_id"`
	Actor     string           `json:"actor"`
	Scope     string           `json:"scope"`
	Target    string           `json:"target"`
	Method    string           `json:"method"`
	Path      string           `json:"path"`
	Fields    map[string][]any `json:"fields,omitempty"`
	Needed    string           `json:"needed" doc:"A permission to give as for_grant, which admits this request and those like it."`
	Grants    []Grant          `json:"grants" doc:"The chain that leads to it, root first."`
	Steps     []Step           `json:"steps" doc:"Root first."`
	AskedAt   time.Time        `json:"asked_at"`
	ExpiresAt time.Time        `json:"expires_at" doc:"When the question or, once there is one, its answer lapses."`
	By        string           `json:"by,omitempty" doc:"Who answered."`
	ForGrant  []string         `json:"for_grant,omitempty" doc:"What was approved for the rest of the grant's life."`

	Unlimited    []string `json:"unlimited,omitempty" doc:"The request's fields that needed leaves free."`
	ForGrantOnly bool     `json:"for_grant_only,omitempty" doc:"The request cannot be told from others, so it cannot be approved once."`
	Warnings     []string `json:"warnings,omitempty" doc:"What the approver cannot see."`
	Sent         uint64   `json:"sent,omitempty" doc:"The requests that have passed under it."`
	// Waiting is never stored, and is left out for a caller who only audits.
	Waiting      []WaitingRequest `json:"waiting,omitempty" doc:"The first of the requests that wait on it now, at the node that answers."`
	WaitingCount int              `json:"waiting_count,omitempty"`
	Outcome      string           `json:"outcome,omitempty" doc:"What has come or will come of it, in words."`
	Released     []string         `json:"released,omitempty" doc:"After an answer for the grant: the other approvals that it answered."`
}

// A WaitingRequest is one that is being held for an approval. Known secrets in it are masked.
type WaitingRequest struct {
	Method   string    `json:"method"`
	Path     string    `json:"path"`
	Query    string    `json:"query,omitempty"`
	QueryCut bool      `json:"query_cut,omitempty" doc:"The query goes on."`
	Body     string    `json:"body,omitempty" doc:"Decompressed. For a tool call, its params."`
	BodyCut  bool      `json:"body_cut,omitempty" doc:"The body goes on."`
	Other    bool      `json:"other,omitempty" doc:"It is not the request that is asked about. Only an answer for the grant applies to it."`
	Until    time.Time `json:"until" doc:"When it will be denied as approval_pending."`
}

// An ApprovalQuery selects approvals.
type ApprovalQuery struct {
	Task string `query:"task" doc:"Lists all of this task's approvals, not only the pending ones."`
	Page
}

// Approvals is a page of approvals, oldest first.
type Approvals struct {
	Approvals []Approval `json:"approvals"`
	Next      string     `json:"next,omitempty"`
}

// An ApprovalAnswer approves or refuses.
type ApprovalAnswer struct {
	Approve  bool   `json:"approve"`
	ForGrant string `json:"for_grant,omitempty" doc:"A permission within the grant's ask. Without one, only the request shown passes, once."`
}

// Approvals lists those that are pending: for a token, its descendants'.
func (c *Client) Approvals(ctx context.Context, q ApprovalQuery) (*Approvals, error) {
	return call[Approvals](ctx, c, "GET", "/v1/approvals"+q.encode("task", q.Task), nil)
}

// Answer approves or refuses. It needs a key, or the token of an ancestor that
// may make the same request outright.
func (c *Client) Answer(ctx context.Context, id string, a ApprovalAnswer) (*Approval, error) {
	return call[Approval](ctx, c, "POST", "/v1/approvals/"+url.PathEscape(id), a)
}
