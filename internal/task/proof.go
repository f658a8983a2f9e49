package task

import (
	"time"

	"github.com/zanjir/zanjir/internal/refusal"
)

const (
	// ProofWindow is how far a proof's own time may lie from its entry's, either way.
	ProofWindow = time.Minute
	// ProofsPerSecond bounds a grant's proofs, each of which takes memory and an
	// entry even if its request is then refused.
	ProofsPerSecond = 1000
)

// Proved spends a DPoP proof. It is an entry because the task's sequence is the
// one thing that every node, and a restarted one, agrees on.
type Proved struct {
	Grant Ref `json:"grant,omitempty"`
	// Proof is a digest of the proof's key and id.
	Proof  string `json:"proof,omitempty"`
	Signed Time   `json:"signed,omitempty"`
}

// Kind implements Body.
func (*Proved) Kind() Kind { return KindProved }

func (p *Proved) fields(c *codec) {
	c.number(1, &p.Grant)
	c.text(2, &p.Proof)
	c.time(3, &p.Signed)
}

// Proofs holds the proofs that were spent and may still be within their window.
type Proofs struct {
	// Spent is in order of time.
	Spent []SpentProof
	// Forgotten is the time of the last proof that has left Spent.
	Forgotten Time
	known     map[string]struct{}
}

// A SpentProof is a proof's digest, and the time of its entry.
type SpentProof struct {
	Proof string
	Time  Time
}

func (p *Proofs) derive() {
	for _, spent := range p.Spent {
		p.know(spent.Proof)
	}
}

func (p *Proofs) setBack(now Time) {
	p.Forgotten = min(p.Forgotten, now)
	for i := range p.Spent {
		p.Spent[i].Time = min(p.Spent[i].Time, now)
	}
}

func (p *Proofs) know(proof string) {
	if p.known == nil {
		p.known = map[string]struct{}{}
	}
	p.known[proof] = struct{}{}
}

func (s *State) checkProved(p *Proved, now Time) error {
	g, r := s.acting(p.Grant, p.Grant, now)
	if r != nil {
		return r
	}
	if p.Signed < now.Add(-ProofWindow) || p.Signed > now.Add(ProofWindow) {
		return refusal.New(refusal.InvalidProof, "the DPoP proof's iat is %s, more than a minute from the server's %s: sign a proof for each request, and check the clock", p.Signed, now)
	}
	if _, spent := s.Proofs.known[p.Proof]; spent || p.Signed <= s.Proofs.Forgotten.Add(ProofWindow) {
		return refusal.New(refusal.InvalidProof, "the DPoP proof has been used before: sign one with a new jti for each request")
	}
	if g.Proofs >= ProofsPerSecond && now.Sub(g.ProofsSince) < time.Second {
		r := refusal.New(refusal.RateLimited, "the limit is %d DPoP proofs a second for a grant: slow down, or spread the work over children", ProofsPerSecond)
		r.RetryAfter = time.Second
		return r
	}
	return nil
}

func (s *State) reduceProved(e *Entry, proved *Proved) error {
	g := s.Grant(proved.Grant)
	if g == nil {
		return errNoGrant
	}
	if e.Time.Sub(g.ProofsSince) >= time.Second {
		g.Proofs = 0
		g.ProofsSince = e.Time
	}
	g.Proofs++
	s.keep(g)
	// A proof that was signed a window ahead is good for two. One that is forgotten
	// here is within its window again only if the clock is set back, and Forgotten then refuses it.
	p := &s.Proofs
	for len(p.Spent) > 0 && e.Time.Sub(p.Spent[0].Time) > 2*ProofWindow {
		delete(p.known, p.Spent[0].Proof)
		p.Forgotten = p.Spent[0].Time
		p.Spent = p.Spent[1:]
	}
	p.Spent = append(p.Spent, SpentProof{proved.Proof, e.Time})
	p.know(proved.Proof)
	return nil
}
