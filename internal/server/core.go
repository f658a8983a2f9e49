package server

import (
	"cmp"
	"context"
	"crypto/rand"
	"net"
	"net/http"
	"os"
	"strings"
	"sync/atomic"

	"github.com/zanjir/zanjir/internal/authority"
	"github.com/zanjir/zanjir/internal/config"
	"github.com/zanjir/zanjir/internal/credential"
	"github.com/zanjir/zanjir/internal/gateway"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/identity/oidc"
	"github.com/zanjir/zanjir/internal/notary"
	"github.com/zanjir/zanjir/internal/query"
	"github.com/zanjir/zanjir/internal/server/alert"
	"github.com/zanjir/zanjir/internal/server/metrics"
)

// The core is what decides and answers.
type core struct {
	authority *authority.Authority
	admin     *authority.Admin
	query     *query.Reader
	identity  *identity.Authenticator
	gateway   *gateway.Gateway
	ownerKey  *ownerKeyFile
	notary    *notary.Notary
}

// coreParts are what the core is built on.
type coreParts struct {
	*listeners
	*storage
	config *atomic.Pointer[config.Config]
	meters *metrics.Metrics
	// rest serves the requests that are for no door.
	rest http.Handler
}

func newCore(ctx context.Context, o Options, p coreParts, cleanup *closers) (*core, error) {
	// All nodes share the key, so that an MCP session holds on any of them.
	sessionKey, err := p.vault.Ensure(ctx, "mcp-sessions", func() ([]byte, error) { return []byte(rand.Text()), nil })
	if err != nil {
		return nil, err
	}
	// Webhooks, OIDC and witnesses are reached by the gateway's transport, and the gateway needs those parts.
	var doors *gateway.Gateway
	transport := func() http.RoundTripper { return doors.Transport() }

	signer, err := notary.Open(ctx, p.ledger, p.vault, witnessOptions(o, p.config.Load, transport))
	if err != nil {
		return nil, err
	}
	// The notary starts before the writers, so that its last seal comes after them.
	cleanup.background(ctx, signer.Run)

	secrets := credential.NewResolver(p.vault, os.Environ())
	secrets.Now = o.Now
	cleanup.add(secrets.Close)
	hook := alert.New(alert.Options{
		Config: p.config.Load, Secrets: secrets, Transport: transport,
		Console: strings.TrimSuffix(cmp.Or(o.ConsoleURL, p.consoleURL), "/"), Log: o.Log,
	})
	cleanup.addFunc(hook.Close)

	ownerKey := &ownerKeyFile{home: o.Home, ledger: p.ledger, log: o.Log}
	writer := authority.New(p.ledger, p.config.Load, authority.Hooks{
		OwnerKey: ownerKey,
		Asked:    hook.Announce, Decided: p.meters.Decided, Finished: p.meters.Finished,
	})
	cleanup.addFunc(writer.Close)

	callers := identity.New(p.ledger, o.Log, identity.Parts{
		Recorder:  writer,
		Providers: func() oidc.Providers { return p.config.Load().OIDC },
		Verifier:  &oidc.Verifier{Transport: transport, Secret: secrets.SigningKey, Now: o.Now, Log: o.Log},
	})
	doors = gateway.New(gateway.Options{
		Config:      p.config.Load,
		Authority:   writer,
		Identity:    callers,
		Credentials: secrets,
		Quota:       p.quota,
		CA:          p.ca.Load,
		Signer:      signer.Signer,
		Listeners:   []net.Addr{p.listener.Addr(), p.consoleListener.Addr()},
		URL:         p.url,
		SessionKey:  sessionKey,
		Shared:      p.store.Shared(),
		Rest:        p.rest,
		Log:         o.Log,
	})
	cleanup.background(ctx, signer.Witnesses().Run)
	return &core{
		authority: writer, admin: authority.NewAdmin(writer, p.vault), query: query.New(p.ledger, p.config.Load),
		identity: callers, gateway: doors, ownerKey: ownerKey, notary: signer,
	}, nil
}
