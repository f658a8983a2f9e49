// Package task holds the laws of delegation, and does no I/O.
//
// All that happens in a task is an Entry in that task's own sequence. A State
// is reduced from the entries (Apply), and whether an entry may come next is a
// pure function of that State (Check). The server decides by calling Check, and
// a verifier replays history through the same function:
//
//   - a grant is live only while it and all of its ancestors are;
//   - a child holds less than its parent or, with a stated reason, the same;
//   - a bound grant's children are bound, and no proof is spent twice;
//   - an allowed action lies within a live grant and every budget above it;
//   - an action's step belongs to its own grant.
//
// Each entry has one canonical encoding, which is what is stored and hashed.
// The numbers of kinds and fields are part of that format: add to them, but
// never change or reuse one.
package task

import (
	"github.com/zanjir/zanjir/internal/refusal"
)

// An Entry is one thing that happened.
type Entry struct {
	Seq Ref
	// Time never goes back within a sequence.
	Time Time
	Body Body
}

// A Body is what an entry says: a pointer to one of this package's entry types.
//
//sumtype:decl
type Body interface {
	Kind() Kind
	// fields passes each field to c, in order of number.
	fields(c *codec)
}

// Terms are what a grant holds. Its permissions are expanded.
type Terms struct {
	Actor    string   `json:"actor,omitempty"`
	Allow    []string `json:"allow,omitempty"`
	Ask      []string `json:"ask,omitempty"`
	Budget   []string `json:"budget,omitempty"`
	Expires  Time     `json:"expires,omitempty"`
	Token    Hash     `json:"token_sha256,omitzero"`
	Confined bool     `json:"confined,omitempty"`
	// Key is the thumbprint of the key that the grant is bound to, if it is.
	Key string `json:"dpop_jkt,omitempty"`
	// Subagents are TYPE=PROFILE, sorted: what the holder's own sub-agents hold.
	Subagents []string `json:"subagents,omitempty"`
	// Launcher is the hash of the key by which the holder's launcher reports its processes.
	Launcher Hash `json:"launcher_sha256,omitzero"`
	// Unconfined is set if a launcher started the holder without confinement.
	Unconfined bool `json:"unconfined,omitempty"`
	// Params are those that the grant was given, in the form of permission.Params.Record. It inherits the others.
	Params []string `json:"params,omitempty"`
}

// Terms take the numbers below 16.
func (t *Terms) fields(c *codec) {
	c.text(1, &t.Actor)
	c.texts(2, &t.Allow)
	c.texts(3, &t.Ask)
	c.texts(4, &t.Budget)
	c.time(5, &t.Expires)
	c.hash(6, &t.Token)
	c.flag(7, &t.Confined)
	c.text(8, &t.Key)
	c.texts(9, &t.Subagents)
	c.hash(10, &t.Launcher)
	c.flag(11, &t.Unconfined)
	c.texts(12, &t.Params)
}

// Opened begins a task and issues its root grant.
type Opened struct {
	Terms
	Principal string   `json:"principal,omitempty"`
	Pseudonym string   `json:"pseudonym,omitempty"`
	Ceiling   []string `json:"ceiling,omitempty"`
	Purpose   string   `json:"purpose,omitempty"`
	Resume    string   `json:"resume,omitempty"`
	// Labels are KEY=VALUE, sorted.
	Labels []string `json:"labels,omitempty"`
	// Issuer, Subject and Claims are set if a JWT proved the principal. Claims are
	// NAME=VALUE, sorted, and only those that its mapping looked at.
	Issuer  string   `json:"issuer,omitempty"`
	Subject string   `json:"subject,omitempty"`
	Claims  []string `json:"claims,omitempty"`
	// Seed is the secret that the salts of the task's entries come from. It is
	// stored, but neither hashed nor shown. SeedHash commits to it.
	Seed     Hash `json:"-"`
	SeedHash Hash `json:"seed_sha256,omitzero"`
	// Wildcards are the scopes that a task with a resume name asked for with a *.
	Wildcards []string `json:"wildcards,omitempty"`
}

func (o *Opened) fields(c *codec) {
	c.hash(0, &o.Seed)
	o.Terms.fields(c)
	c.text(16, &o.Principal)
	c.text(17, &o.Pseudonym)
	c.texts(18, &o.Ceiling)
	c.text(19, &o.Purpose)
	c.text(20, &o.Resume)
	c.texts(21, &o.Labels)
	c.text(22, &o.Issuer)
	c.text(23, &o.Subject)
	c.texts(24, &o.Claims)
	c.hash(25, &o.SeedHash)
	c.texts(26, &o.Wildcards)
}

// Granted issues a child of the grant that Step belongs to.
type Granted struct {
	Terms
	Parent        Ref    `json:"parent,omitempty"`
	Step          Ref    `json:"step,omitempty"`
	FullAuthority string `json:"full_authority,omitempty"`
	// ForAction is the call that a tool proxy's grant serves.
	ForAction Ref `json:"for_action,omitempty"`
	// AgentID is set for an agent's own sub-agent, which has no token. It is that agent's
	// id for it. AgentType is its type, and Host is the grant that the agent runs under.
	AgentID   string `json:"agent_id,omitempty"`
	AgentType string `json:"agent_type,omitempty"`
	Host      Ref    `json:"host,omitempty"`
	// Source is set if the gateway worked out the lists of a grant that has a token.
	Source Source `json:"source,omitempty"`
}

// A Source says where a child's lists came from, if its parent did not give them.
type Source string

// The sources.
const (
	// FromRule is the rule for sub-agents whose type is the child's actor.
	FromRule Source = "rule"
	// FromParent is all that the parent holds.
	FromParent Source = "parent"
	// FromService is what both the parent and the list of an MCP command's service allow.
	FromService Source = "service"
)

func (g *Granted) fields(c *codec) {
	g.Terms.fields(c)
	c.number(16, &g.Parent)
	c.number(17, &g.Step)
	c.text(18, &g.FullAuthority)
	c.number(19, &g.ForAction)
	c.text(20, &g.AgentID)
	c.text(21, &g.AgentType)
	c.number(22, &g.Host)
	c.text(23, (*string)(&g.Source))
}

// SpawnRefused records a child that was asked for and not issued.
type SpawnRefused struct {
	Grant  Ref          `json:"grant,omitempty"`
	Step   Ref          `json:"step,omitempty"`
	Actor  string       `json:"actor,omitempty"`
	Reason refusal.Code `json:"reason,omitempty"`
	Detail string       `json:"detail,omitempty"`
}

func (r *SpawnRefused) fields(c *codec) {
	c.number(1, &r.Grant)
	c.number(2, &r.Step)
	c.text(3, &r.Actor)
	c.text(4, (*string)(&r.Reason))
	c.text(5, &r.Detail)
}

// StepDeclared adds a step below another of the same grant.
type StepDeclared struct {
	Grant  Ref    `json:"grant,omitempty"`
	Parent Ref    `json:"parent,omitempty"`
	Name   string `json:"name,omitempty"`
	ToolCall
}

// A ToolCall is what a step stands for, if a model asked for it.
type ToolCall struct {
	Tool   string `json:"tool,omitempty"`
	CallID string `json:"call_id,omitempty"`
	// ModelAction is the model call whose answer asked for it.
	ModelAction Ref `json:"model_action,omitempty"`
}

func (s *StepDeclared) fields(c *codec) {
	c.number(1, &s.Grant)
	c.number(2, &s.Parent)
	c.text(3, &s.Name)
	c.text(4, &s.Tool)
	c.text(5, &s.CallID)
	c.number(6, &s.ModelAction)
}

// Ending names a grant that ends with its descendants. The root's end is the task's.
type Ending struct {
	Grant Ref `json:"grant,omitempty"`
	// By is a principal, or the id of a grant.
	By     string `json:"by,omitempty"`
	Reason string `json:"reason,omitempty"`
}

func (e *Ending) fields(c *codec) {
	c.number(1, &e.Grant)
	c.text(2, &e.By)
	c.text(3, &e.Reason)
}

// Closed ends a grant whose work is done.
type Closed struct{ Ending }

// Revoked ends a grant against its holder's will.
type Revoked struct{ Ending }

// Suspended voids the root's token and closes its descendants, but leaves the
// task open to be resumed.
type Suspended struct {
	By string `json:"by,omitempty"`
}

func (s *Suspended) fields(c *codec) { c.text(1, &s.By) }

// Resumed does what Suspended does, and then gives the root a new token.
type Resumed struct {
	Token    Hash `json:"token_sha256,omitzero"`
	Confined bool `json:"confined,omitempty"`
	// Key, if set, is what the root is bound to from now on. A binding is never undone.
	Key string `json:"dpop_jkt,omitempty"`
	// Issuer and Subject are set if a JWT proved the principal.
	Issuer  string `json:"issuer,omitempty"`
	Subject string `json:"subject,omitempty"`
	// Subagents and Launcher replace those of the root's Terms.
	Subagents  []string `json:"subagents,omitempty"`
	Launcher   Hash     `json:"launcher_sha256,omitzero"`
	Unconfined bool     `json:"unconfined,omitempty"`
}

func (r *Resumed) fields(c *codec) {
	c.hash(1, &r.Token)
	c.flag(2, &r.Confined)
	c.text(3, &r.Key)
	c.text(4, &r.Issuer)
	c.text(5, &r.Subject)
	c.texts(6, &r.Subagents)
	c.hash(7, &r.Launcher)
	c.flag(8, &r.Unconfined)
}

// Unlisted counts a grant's refusals past RefusalsPerSecond.
type Unlisted struct {
	Grant Ref    `json:"grant,omitempty"`
	Count uint64 `json:"count,omitempty"`
}

func (u *Unlisted) fields(c *codec) {
	c.number(1, &u.Grant)
	c.number(2, &u.Count)
}
