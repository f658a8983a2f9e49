package credential

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"time"
)

const (
	// mintTimeout bounds a call to a token endpoint, well within its lease.
	mintTimeout = 15 * time.Second
	leaseLife   = 2 * mintTimeout
	poll        = 100 * time.Millisecond
	// pause keeps failures and rejections from becoming a flood at the token endpoint.
	pause = 5 * time.Second
	// usualLife is that of a token that does not state its own.
	usualLife = time.Hour
)

// A minted token is what a token endpoint gave.
type minted struct {
	access, refresh string
	// expiry is by the real clock, or zero.
	expiry time.Time
}

// A stored token is shared by all nodes. Only the holder of its lease calls the
// token endpoint, so a single-use refresh token is used once.
type stored struct {
	Access, Refresh string
	// Previous may still be good, so it is still masked.
	Previous        string
	Minted, RenewAt time.Time
	Lease           string
	LeaseUntil      time.Time
}

// A renewer keeps one token current on this node.
type renewer struct {
	*Resolver
	spec   *Spec
	values values
	// name is the stored token's, and id is what this renewer signs its lease with.
	name, id string

	mu       sync.Mutex
	current  *Credential
	token    stored
	rejected string
	failure  error
	failedAt time.Time
	// renewing is closed when the renewal under way ends.
	renewing chan struct{}
}

func (r *Resolver) newRenewer(s *Spec, v values) *renewer {
	identity := []any{s.endpoint, v.user, v.secret, s.scopes, s.audience, s.app, s.installation}
	if s.resource != "" {
		identity = append(identity, s.resource)
	}
	if v.extra != "" {
		// A chain of refresh tokens is known by its first, and outlives a change of the client's secret.
		identity = []any{v.user, v.extra}
	}
	text, _ := json.Marshal(identity)
	return &renewer{Resolver: r, spec: s, values: v, name: fmt.Sprintf("token/%x", sha256.Sum256(text)), id: rand.Text()}
}

// credential returns the token in force, waiting for a new one if need be.
func (n *renewer) credential(ctx context.Context, via http.RoundTripper) (*Credential, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.good(n.token, n.rejected) {
		return n.current, nil
	}
	if n.renewing == nil {
		if n.failure != nil && n.Now().Sub(n.failedAt) < pause {
			return nil, n.failure
		}
		n.renewing = make(chan struct{})
		// It outlives this request: an answer that nobody waits for still holds the only refresh token.
		rejected := n.rejected
		n.renewals.Go(func() { n.finish(n.renew(via, rejected)) })
	}
	done := n.renewing
	n.mu.Unlock()
	var err error
	select {
	case <-done:
	case <-ctx.Done():
		err = context.Cause(ctx)
	case <-time.After(leaseLife + mintTimeout):
		err = unavailable("the credential %s is still being renewed: try again", n.spec.Name())
	}
	n.mu.Lock()
	if err = cmp.Or(err, n.failure); err != nil {
		return nil, err
	}
	return n.current, nil
}

func (n *renewer) good(t stored, rejected string) bool {
	return t.Access != "" && t.Access != rejected && n.Now().Before(t.RenewAt)
}

func (n *renewer) finish(t stored, err error) {
	c := &Credential{spec: n.spec}
	if n.spec.kind == oauth {
		c.carry(t.Access, t.Previous, t.Refresh, n.values.secret)
	} else {
		c.carry(t.Access, t.Previous)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.failure = err
	n.failedAt = n.Now()
	if err == nil {
		n.current = c
		n.token = t
		c.reject = func() {
			n.mu.Lock()
			defer n.mu.Unlock()
			if n.current == c && n.Now().Sub(t.Minted) > pause {
				n.rejected = t.Access
			}
		}
	}
	close(n.renewing)
	n.renewing = nil
}

// renew returns a good token: another node's, or else a new one.
func (n *renewer) renew(via http.RoundTripper, rejected string) (old stored, err error) {
	for leased := false; !leased; {
		// A crash after this write leaves a lease, which others wait out.
		err = n.update(func(t *stored) bool {
			leased = !n.good(*t, rejected) && (t.Lease == n.id || !n.Now().Before(t.LeaseUntil))
			if leased {
				t.Lease = n.id
				t.LeaseUntil = n.Now().Add(leaseLife)
			}
			old = *t
			return leased
		})
		if err != nil || !leased && n.good(old, rejected) {
			return old, err
		} else if !leased && !n.wait() {
			return old, unavailable("the server is stopping")
		}
	}

	ctx, cancel := context.WithTimeout(context.Background(), mintTimeout)
	defer cancel()
	m, failure := n.spec.mint(ctx, via, values{n.values.user, n.values.secret, cmp.Or(old.Refresh, n.values.extra)})
	next := old
	if failure == nil {
		life := usualLife
		if !m.expiry.IsZero() {
			life = time.Until(m.expiry)
		}
		next = stored{Access: m.access, Refresh: m.refresh, Previous: old.Access, Minted: n.Now()}
		next.RenewAt = next.Minted.Add(life - min(life/4, time.Minute))
	}
	next.Lease = ""
	next.LeaseUntil = time.Time{}
	// A crash before this write loses a single-use refresh token, and the user must
	// store another. A store that is down does not: the write is tried until it holds.
	for last := false; ; last = !n.wait() {
		err = n.update(func(t *stored) bool {
			// If the lease ran out meanwhile, a success still counts unless another came after it.
			ours := t.Lease == n.id || failure == nil && t.Access == old.Access
			*t = next
			return ours
		})
		if err == nil || failure != nil || last {
			return next, cmp.Or(failure, err)
		}
	}
}

// update changes the stored token if change returns true. No other node's update overlaps it.
func (n *renewer) update(change func(*stored) bool) error {
	return n.secrets.Update(context.Background(), n.name, func(value []byte) ([]byte, error) {
		var t stored
		if value != nil {
			if err := json.Unmarshal(value, &t); err != nil {
				return nil, err
			}
		}
		if !change(&t) {
			return nil, nil
		}
		return json.Marshal(t)
	})
}

// wait pauses, and reports whether the server is still running.
func (r *Resolver) wait() bool {
	select {
	case <-r.closing:
		return false
	case <-time.After(poll):
		return true
	}
}
