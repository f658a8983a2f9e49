package task

import (
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/zanjir/zanjir/internal/refusal"
)

// BlockPrefix begins the id of a block. The rest is random.
const BlockPrefix = "blk_"

// Blocked holds requests back until it is lifted or expires.
type Blocked struct {
	ID string `json:"id,omitempty"`
	// Subject is HOST, HOST:PORT, *.HOST, a task's or a grant's id, a principal, or *.
	// It is empty if Credential names one instead.
	Subject    string `json:"subject,omitempty"`
	Credential string `json:"credential,omitempty"`
	// Principal is the subject itself, or the one whose task or grant that is.
	Principal string `json:"principal,omitempty"`
	// Writes lets reads pass.
	Writes bool `json:"writes,omitempty"`
	// Expires is zero for a block that must be lifted.
	Expires Time   `json:"expires,omitempty"`
	By      string `json:"by,omitempty"`
	Reason  string `json:"reason,omitempty"`
}

func (b *Blocked) fields(c *codec) {
	c.text(1, &b.ID)
	c.text(2, &b.Subject)
	c.text(3, &b.Credential)
	c.text(4, &b.Principal)
	c.flag(5, &b.Writes)
	c.time(6, &b.Expires)
	c.text(7, &b.By)
	c.text(8, &b.Reason)
}

// Kind implements Body.
func (*Blocked) Kind() Kind { return KindBlocked }

// Unblocked lifts a block.
type Unblocked struct {
	ID string `json:"id,omitempty"`
	By string `json:"by,omitempty"`
}

func (u *Unblocked) fields(c *codec) {
	c.text(1, &u.ID)
	c.text(2, &u.By)
}

// Kind implements Body.
func (*Unblocked) Kind() Kind { return KindUnblocked }

// A Block is a Blocked entry that has not been lifted.
type Block struct {
	Blocked
	Time Time
}

// InForce reports whether the block has not expired.
func (b *Block) InForce(now Time) bool { return b.Expires == 0 || now < b.Expires }

// credentialMark keeps a credential's key apart from any subject.
const credentialMark = "credential "

// Key says what is blocked.
func (b *Blocked) Key() string {
	if b.Credential != "" {
		return credentialMark + b.Credential
	}
	return b.Subject
}

// Refusal is the denial of a request that the block covers.
func (b *Block) Refusal() *refusal.Error {
	what := "requests"
	if b.Writes {
		what = "writes"
	}
	end := "it is lifted"
	if b.Expires != 0 {
		end = b.Expires.String()
	}
	return refusal.New(refusal.Blocked, "%s blocked %s for %s, as %s, until %s: %s", b.By, what, b.Key(), b.ID,
		end, b.Reason)
}

// Blocks holds blocks by their Key. No list in it is ever changed in place, so a shallow copy is a whole one.
type Blocks map[string][]*Block

// Add adds a block.
func (all Blocks) Add(b *Block) { all[b.Key()] = append(slices.Clip(all[b.Key()]), b) }

// All yields every block, in no order.
func (all Blocks) All() iter.Seq[*Block] {
	return func(yield func(*Block) bool) {
		for _, list := range all {
			for _, b := range list {
				if !yield(b) {
					return
				}
			}
		}
	}
}

// Find returns the block with an id, or nil.
func (all Blocks) Find(id string) *Block {
	for b := range all.All() {
		if b.ID == id {
			return b
		}
	}
	return nil
}

func (all Blocks) remove(b *Block) {
	rest := slices.DeleteFunc(slices.Clone(all[b.Key()]), func(other *Block) bool { return other == b })
	if len(rest) == 0 {
		delete(all, b.Key())
	} else {
		all[b.Key()] = rest
	}
}

func (all Blocks) lift(id string) {
	if b := all.Find(id); b != nil {
		all.remove(b)
	}
}

// sweepEvery is how many of the system's entries may pass before expired blocks are dropped.
const sweepEvery = 256

func (all Blocks) sweep(e *Entry) {
	if e.Seq%sweepEvery != 0 {
		return
	}
	for b := range all.All() {
		// A day's grace keeps a clock that was ahead for a while from ending a block early.
		if !b.InForce(e.Time.Add(-24 * time.Hour)) {
			all.remove(b)
		}
	}
}

// An Attempt is what blocks are matched against. Any of its members may be empty.
type Attempt struct {
	Task      ID
	Principal string
	// Grants are all that may have sent it. They are read only for their ancestry, which never changes.
	Grants             []*Grant
	Target, Credential string
	Writes             bool
}

// Attempt describes an action of this task.
func (s *State) Attempt(a *Action) *Attempt {
	grants := []*Grant{s.Grant(a.Grant)}
	for _, ref := range a.Among {
		grants = append(grants, s.Grant(ref))
	}
	return &Attempt{s.ID, s.Task.Principal, grants, a.Target, a.Credential, a.Writes}
}

// Check returns the denial of an attempt that a block covers, or nil.
func (all Blocks) Check(a *Attempt, now Time) *refusal.Error {
	if len(all) == 0 {
		return nil
	}
	for b := range all.Covering(a, now) {
		return b.Refusal()
	}
	return nil
}

// Covering yields the blocks in force that cover an attempt. Its cost does not grow with their number.
func (all Blocks) Covering(a *Attempt, now Time) iter.Seq[*Block] {
	return func(yield func(*Block) bool) {
		more := true
		a.eachKey(func(key []byte) {
			for _, b := range all[string(key)] {
				if more && b.InForce(now) && (a.Writes || !b.Writes) {
					more = yield(b)
				}
			}
		})
	}
}

// eachKey visits the Key of every block that could cover the attempt.
func (a *Attempt) eachKey(visit func(key []byte)) {
	buffer := make([]byte, 0, 128)
	key := func(parts ...string) {
		buffer = buffer[:0]
		for _, part := range parts {
			buffer = append(buffer, part...)
		}
		visit(buffer)
	}
	key("*")
	key(string(a.Task))
	key(a.Principal)
	for name := range CredentialNames(a.Credential) {
		key(credentialMark, name)
	}
	for _, g := range a.Grants {
		for ; g != nil; g = g.parent {
			visit(a.Task.AppendName(buffer[:0], GrantPrefix, g.Ref))
		}
	}
	host, port := SplitTarget(a.Target)
	ports := []string{"", port}
	if port == "" {
		ports = []string{"", ":443", ":80"} // A target does not say which default it has.
	}
	for _, port := range ports {
		key(host, port)
		for domain := host; domain != ""; _, domain, _ = strings.Cut(domain, ".") {
			key("*.", domain, port)
		}
	}
}

// SplitTarget cuts a recorded target before the colon of its port, if it has one.
func SplitTarget(target string) (host, port string) {
	colon := strings.LastIndexByte(target, ':')
	if colon <= strings.LastIndexByte(target, ']') || strings.HasPrefix(target, "mcp:") {
		return target, ""
	}
	return target[:colon], target[colon:]
}

// CredentialNames yields the names in an action's Credential, which may join several.
func CredentialNames(recorded string) iter.Seq[string] {
	return strings.FieldsFuncSeq(recorded, func(r rune) bool { return r == ',' })
}
