package identity

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zanjir/zanjir/internal/agent/place"
	"github.com/zanjir/zanjir/internal/identity/oidc"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/token"
)

// An Authenticator turns keys and tokens into callers.
type Authenticator struct {
	Parts
	ledger *ledger.Ledger
	log    *slog.Logger

	trackers sync.Map // task.ID to *place.Tracker

	strangers  atomic.Uint64
	lastLogged atomic.Int64
}

// Parts are what an Authenticator needs beyond the ledger.
type Parts struct {
	Recorder  Recorder
	Providers func() oidc.Providers
	Verifier  *oidc.Verifier
}

// A Recorder writes what authenticating a caller changes. It is the authority.
type Recorder interface {
	Prove(context.Context, Holder) error
	Enrol(context.Context, oidc.Standing) error
}

// New returns an Authenticator that reads l.
func New(l *ledger.Ledger, log *slog.Logger, p Parts) *Authenticator {
	return &Authenticator{Parts: p, ledger: l, log: log}
}

// Authorization returns the credential in that header, of the scheme Bearer or, if proved, DPoP.
func Authorization(h http.Header) (credential string, proved bool) {
	scheme, credential, _ := strings.Cut(h.Get("Authorization"), " ")
	proved = strings.EqualFold(scheme, "DPoP")
	if !proved && !strings.EqualFold(scheme, "Bearer") {
		return "", false
	}
	return strings.TrimSpace(credential), proved
}

// Bearer returns the credential in an Authorization header.
func Bearer(h http.Header) string {
	credential, _ := Authorization(h)
	return credential
}

// Sender authenticates the key, JWT or token that came with a request to this
// server, and spends the proof that a bound token needs.
func (a *Authenticator) Sender(r *http.Request, credential string) (Caller, error) {
	if _, isToken := task.OfToken(credential); !isToken {
		return a.Caller(r.Context(), credential)
	}
	h, err := a.Holder(r.Context(), credential)
	if err == nil {
		h.Present(r, credential)
		a.Place(r.Context(), &h, &place.Request{})
		err = a.Recorder.Prove(r.Context(), h)
	}
	if why, ok := errors.AsType[*refusal.Error](err); ok && why.Code == refusal.InvalidProof {
		err = a.stranger(why)
	}
	return Caller{Principal: h.Principal, Holder: &h}, err
}

// Caller authenticates a key, a JWT or the token of a grant that is not bound.
func (a *Authenticator) Caller(ctx context.Context, credential string) (Caller, error) {
	if _, isToken := task.OfToken(credential); isToken {
		h, err := a.Holder(ctx, credential)
		if err == nil {
			err = a.Recorder.Prove(ctx, h)
		}
		return Caller{Principal: h.Principal, Holder: &h}, err
	} else if oidc.IsJWT(credential) {
		return a.byJWT(ctx, credential)
	}
	var c Caller
	var r *refusal.Error
	if token.IsKey(credential) {
		if err := a.ledger.ReadCurrent(ctx, task.SystemID, func(s *task.State) {
			if key := s.System.Keys[task.HashOf(credential)]; a.ledger.Now() < key.Until {
				c, r = CallerNamed(s.System, key.Principal)
				c.Key = task.HashOf(credential)
			}
		}); err != nil {
			return c, err
		}
	}
	if r != nil {
		return Caller{}, r
	} else if c.Principal == "" {
		return c, a.stranger(refusal.New(refusal.Unauthenticated, "this needs a current key (zk_…), JWT or token (zt_…) as Authorization: Bearer"))
	}
	return c, nil
}

// CallerNamed returns a principal, who has proved who it is, as it stands now.
func CallerNamed(s *task.System, name string) (Caller, *refusal.Error) {
	p := s.Principals[name]
	if p == nil {
		return Caller{}, refusal.New(refusal.Unauthenticated, "there is no principal %s", name)
	}
	if p.Name == s.Owner && !IsAdmin(p) && !HasAdmin(s) {
		return Caller{Principal: p.Name, Role: Admin}, nil
	}
	if p.Disabled {
		return Caller{}, Disabled(p)
	}
	return Caller{Principal: p.Name, Role: Role(p.Role)}, nil
}

// Disabled is the refusal of a revoked principal.
func Disabled(p *task.Principal) *refusal.Error {
	return refusal.New(refusal.Revoked, "%s was revoked: an admin can undo that with `zanjir principal enable %[1]s`", p.Name)
}

// Holder authenticates a token. A key is refused like any other stranger. A bound
// grant's holder is refused by the authority until it has presented a proof.
func (a *Authenticator) Holder(ctx context.Context, bearer string) (Holder, error) {
	id, ok := task.OfToken(bearer)
	if !ok {
		if token.IsKey(bearer) || oidc.IsJWT(bearer) {
			return Holder{}, a.stranger(refusal.New(refusal.Unauthenticated, "a principal's JWT or key passes no door: open a task with it, and use that task's token"))
		}
		return Holder{}, a.stranger(task.Unknown())
	}
	h := Holder{Task: id, Token: task.HashOf(bearer)}
	find := func(s *task.State) {
		if g := s.GrantOf(h.Token); g != nil {
			h.Grant = g.Ref
			h.Principal = s.Task.Principal
			h.Pseudonym = s.Task.Pseudonym
			h.Host = g.Ref
			h.Key = g.Key
			h.launcher = g.NearestLauncher()
			h.watched = g.Launcher != task.Hash{}
		}
	}
	err := a.ledger.ReadCached(ctx, id, find)
	if err == nil && h.Grant == 0 {
		// Another node may have issued it a moment ago.
		err = a.ledger.ReadCurrent(ctx, id, find)
	}
	if err == nil && h.Grant == 0 || refusal.CodeOf(err) == refusal.NotFound {
		return Holder{}, a.stranger(task.Unknown())
	}
	return h, err
}

// stranger counts a request that belongs to no task, and logs at most once in ten seconds.
func (a *Authenticator) stranger(r *refusal.Error) error {
	n := a.strangers.Add(1)
	if period := time.Now().Unix() / 10; a.lastLogged.Swap(period) != period {
		a.log.Warn("refused a request with no known key or token", "since_start", n)
	}
	return r
}

// Strangers counts the requests with no known key or token since the start.
func (a *Authenticator) Strangers() uint64 { return a.strangers.Load() }
