package task

import (
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task/permission"
)

// Action is one request, allowed or denied.
type Action struct {
	Grant      Ref               `json:"grant,omitempty"`
	Step       Ref               `json:"step,omitempty"`
	Target     string            `json:"target,omitempty"`
	Scope      string            `json:"scope,omitempty"`
	Credential string            `json:"credential,omitempty"`
	Catalog    string            `json:"catalog,omitempty"`
	Method     string            `json:"method,omitempty"`
	Path       string            `json:"path,omitempty"`
	Fields     permission.Fields `json:"fields,omitempty"`
	Reason     refusal.Code      `json:"reason,omitempty"`
	Needed     string            `json:"needed,omitempty"`
	TraceID    string            `json:"trace_id,omitempty"`
	// Approval is the one that served the request, or that it waited for, and
	// Request is then the hash of its query and body.
	Approval Ref  `json:"approval,omitempty"`
	Request  Hash `json:"request_sha256,omitzero"`
	// Basis says how the action was placed on its step. Among lists the other grants
	// that an unplaced one may have come from, each of which must admit it too.
	Basis Basis `json:"basis,omitempty"`
	Among []Ref `json:"among,omitempty"`
	// Program is the name of the program that connected, where the launcher saw it.
	Program string `json:"program,omitempty"`
	// Reader marks a model call whose answer may ask for tool calls. It is a random
	// number that stands for the memory of the node which read that answer.
	Reader uint64 `json:"reader,omitempty"`
	// Agent is the name and version of the agent that made a model call, if it is
	// known and the grant's earlier actions do not say the same.
	Agent string `json:"agent,omitempty"`
	// Writes says that the request may change something, by the catalog that classified it.
	Writes bool `json:"writes,omitempty"`
	// Node is the one that decided, and Client is the address that called it.
	Node   string `json:"node,omitempty"`
	Client string `json:"client,omitempty"`
	// SpanID goes with TraceID. Both are as the caller claimed them.
	SpanID string `json:"span_id,omitempty"`
	// AlsoScope and AlsoFields are what the request does besides, such as read the object that it copies.
	AlsoScope  string            `json:"also_scope,omitempty"`
	AlsoFields permission.Fields `json:"also_fields,omitempty"`
}

// A Basis says how an action was placed on its grant and step.
type Basis string

// The bases. The first is the zero value, and so takes no room in an entry.
const (
	// ByToken is its own grant's token.
	ByToken Basis = ""
	// Claimed is an id that the request or its process carried.
	Claimed Basis = "claimed"
	// Matched is its content, which agrees with exactly one open tool call.
	Matched Basis = "matched"
	// Unplaced is nothing certain. The action is on the nearest grant that is certain.
	Unplaced Basis = "unplaced"
)

func (b Basis) String() string {
	if b == ByToken {
		return "token"
	}
	return string(b)
}

// Allowed reports whether the action was allowed. A denial has a Reason.
func (a *Action) Allowed() bool { return a.Reason == "" }

// leadingFields are those that an index reads without the rest.
func (a *Action) leadingFields(c *codec) {
	c.number(1, &a.Grant)
	c.number(2, &a.Step)
	c.text(3, &a.Target)
}

func (a *Action) fields(c *codec) {
	a.leadingFields(c)
	c.text(4, &a.Scope)
	c.text(5, &a.Credential)
	c.text(6, &a.Catalog)
	c.text(7, &a.Method)
	c.text(8, &a.Path)
	c.values(9, &a.Fields)
	c.text(10, (*string)(&a.Reason))
	c.text(11, &a.Needed)
	c.text(12, &a.TraceID)
	c.number(13, &a.Approval)
	c.hash(14, &a.Request)
	c.text(15, (*string)(&a.Basis))
	c.numbers(16, &a.Among)
	c.text(17, &a.Program)
	c.number(18, &a.Reader)
	c.text(19, &a.Agent)
	c.flag(20, &a.Writes)
	c.text(21, &a.Node)
	c.text(22, &a.Client)
	c.text(23, &a.SpanID)
	c.text(24, &a.AlsoScope)
	c.values(25, &a.AlsoFields)
}

// Outcome says how an allowed action ended.
type Outcome struct {
	Action   Ref    `json:"action,omitempty"`
	Status   uint64 `json:"status,omitempty"`
	Sent     uint64 `json:"sent,omitempty"`
	Received uint64 `json:"received,omitempty"`
	MS       uint64 `json:"ms,omitempty"`
	Error    string `json:"error,omitempty"`
	Masked   bool   `json:"masked,omitempty"`
	// Grant is the action's, and is set with Usage so that a grant's can be added up.
	Grant Ref `json:"grant,omitempty"`
	Usage
	// QueryDigest and BodyDigest are of what was sent, under the salt in the request's receipt.
	QueryDigest Hash `json:"query_digest,omitzero"`
	BodyDigest  Hash `json:"body_digest,omitzero"`
	// Local and Remote are the two ends of the connection upstream, or to the onward proxy.
	Local  string `json:"local,omitempty"`
	Remote string `json:"remote,omitempty"`
}

// Usage counts the tokens of model calls, as their answers gave them.
type Usage struct {
	// InputTokens includes those that were cached.
	InputTokens  uint64 `json:"input_tokens,omitempty"`
	OutputTokens uint64 `json:"output_tokens,omitempty"`
	// Partial says that an answer gave no final count, so more may have been used.
	Partial bool `json:"usage_partial,omitempty"`
}

// Add adds more to u.
func (u *Usage) Add(more Usage) {
	u.InputTokens += more.InputTokens
	u.OutputTokens += more.OutputTokens
	u.Partial = u.Partial || more.Partial
}

func (o *Outcome) fields(c *codec) {
	c.number(1, &o.Action)
	c.number(2, &o.Status)
	c.number(3, &o.Sent)
	c.number(4, &o.Received)
	c.number(5, &o.MS)
	c.text(6, &o.Error)
	c.flag(7, &o.Masked)
	c.number(8, &o.Grant)
	c.number(9, &o.InputTokens)
	c.number(10, &o.OutputTokens)
	c.flag(11, &o.Partial)
	c.hash(12, &o.QueryDigest)
	c.hash(13, &o.BodyDigest)
	c.text(14, &o.Local)
	c.text(15, &o.Remote)
}
