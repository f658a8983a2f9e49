package identity

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/zanjir/zanjir/internal/identity/oidc"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/token"
)

// How long a sign-in link waits to be used, and how long a session lasts.
const (
	LinkLife    = 10 * time.Minute
	SessionLife = 12 * time.Hour
)

// A pass lets a browser stand for a principal. It is kept in the store under its
// secret's hash, so every node honours it and none can give it away.
type pass struct {
	Principal string
	// Key is the one that it came from, if any, and Changed is the principal's as
	// it was then. So a pass ends with its key, and enabling a principal revives none.
	Key     task.Hash
	Changed task.Time
	// Login is the one that it came from, if any. The rules of the day give its role.
	Login *oidc.Login `json:",omitempty"`
}

// A passKind is a folder of records, which sort by expiry.
type passKind string

const (
	link    passKind = "link"
	session passKind = "session"
)

func (k passKind) from(expires task.Time) string { return fmt.Sprintf("%s/%019d/", k, expires) }

// record returns the key of the record that a secret names, and the expiry that it claims.
func (k passKind) record(text string) (string, task.Time) {
	claimed, _, _ := strings.Cut(text, "-")
	expires, _ := strconv.ParseInt(claimed, 36, 64)
	return k.from(task.Time(expires)) + task.HashOf(text).String(), task.Time(expires)
}

// NewLink returns the code of a sign-in link for a principal, and when it lapses.
func (a *Authenticator) NewLink(ctx context.Context, c Caller) (string, time.Time, error) {
	return a.issue(ctx, link, c, LinkLife)
}

// UseLink returns the caller that a link was made for, once.
func (a *Authenticator) UseLink(ctx context.Context, code string) (c Caller, err error) {
	// A stranger's guess takes no lock.
	if _, err := a.redeem(ctx, link, code); err != nil {
		return c, err
	}
	err = a.ledger.Transact(ctx, func(tx *ledger.Tx, system *ledger.Writer) error {
		p, err := a.read(ctx, link, code)
		if err != nil {
			return err
		}
		key, _ := link.record(code)
		tx.Put(key, nil)
		c, err = p.caller(system.State.System, a.Providers(), system.Now)
		return err
	})
	return c, err
}

// NewSession returns the secret of a session for a principal who has proved who it is.
func (a *Authenticator) NewSession(ctx context.Context, c Caller) (string, error) {
	text, _, err := a.issue(ctx, session, c, SessionLife)
	return text, err
}

// Session returns the caller that a session stands for, as it stands now.
func (a *Authenticator) Session(ctx context.Context, text string) (Caller, error) {
	return a.redeem(ctx, session, text)
}

// EndSession ends a session on every node.
func (a *Authenticator) EndSession(ctx context.Context, text string) error {
	return a.ledger.Transact(ctx, func(tx *ledger.Tx, _ *ledger.Writer) error {
		key, _ := session.record(text)
		tx.Put(key, nil)
		return nil
	})
}

func (a *Authenticator) issue(ctx context.Context, k passKind, c Caller, life time.Duration) (string, time.Time, error) {
	if err := c.Require(Member); err != nil {
		return "", time.Time{}, err
	}
	expires := a.ledger.Now().Add(life)
	text := strconv.FormatInt(int64(expires), 36) + "-" + token.Random(32)
	return text, expires.Shown(), a.ledger.Transact(ctx, func(tx *ledger.Tx, system *ledger.Writer) error {
		if _, r := CallerNamed(system.State.System, c.Principal); r != nil {
			return r
		}
		lapsed, unread := a.ledger.RecordsBetween(ctx, k.from(0), k.from(system.Now))
		for key := range lapsed {
			tx.Put(key, nil)
		}
		key, _ := k.record(text)
		p := pass{Principal: c.Principal, Key: c.Key, Changed: system.State.System.Principals[c.Principal].Changed}
		if c.Login != nil {
			p.Login = &c.Login.Login
		}
		value, err := json.Marshal(p)
		tx.Put(key, value)
		return cmp.Or(a.ledger.Unavailable(unread), err)
	})
}

func (a *Authenticator) read(ctx context.Context, k passKind, text string) (p pass, err error) {
	var value []byte
	if key, expires := k.record(text); a.ledger.Now() < expires {
		if value, err = a.ledger.Record(ctx, key); err != nil {
			return p, err
		}
	}
	switch {
	case value != nil:
		return p, json.Unmarshal(value, &p)
	case k == link:
		return p, refusal.New(refusal.Unauthenticated, "this link has been used, or is more than %.0f minutes old", LinkLife.Minutes())
	default:
		return p, refusal.New(refusal.Unauthenticated, "your session has ended")
	}
}

func (a *Authenticator) redeem(ctx context.Context, k passKind, text string) (c Caller, err error) {
	p, err := a.read(ctx, k, text)
	if err != nil {
		return c, err
	}
	unread := a.ledger.ReadCurrent(ctx, task.SystemID, func(s *task.State) { c, err = p.caller(s.System, a.Providers(), a.ledger.Now()) })
	return c, cmp.Or(unread, err)
}

func (p pass) caller(s *task.System, providers oidc.Providers, now task.Time) (Caller, error) {
	c, r := CallerNamed(s, p.Principal)
	switch c.Key = p.Key; {
	case r != nil:
		return Caller{}, refusal.New(refusal.Unauthenticated, "%v", r)
	case s.Principals[p.Principal].Changed != p.Changed:
		return Caller{}, refusal.New(refusal.Unauthenticated, "%s has been revoked or changed since this sign-in", p.Principal)
	case c.Key != task.Hash{} && now >= s.Keys[c.Key].Until:
		return Caller{}, refusal.New(refusal.Unauthenticated, "the key behind this sign-in has been rotated")
	case p.Login != nil:
		standing, err := providers.Map(*p.Login)
		if err != nil || standing.Principal != p.Principal {
			return Caller{}, refusal.New(refusal.Unauthenticated, "the rules under oidc have changed since this sign-in")
		}
		return loggedIn(*p.Login, standing), nil
	}
	return c, nil
}
