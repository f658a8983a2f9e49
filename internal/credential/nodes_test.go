package credential

import (
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/zanjir/zanjir/internal/credential/oauthtest"
	"github.com/zanjir/zanjir/internal/credential/vault"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/ledger/postgres"
	"github.com/zanjir/zanjir/internal/ledger/postgres/pgtest"
)

func TestNodesOnOneDatabaseShareEachRefresh(t *testing.T) {
	database, keyFile := pgtest.Database(t), filepath.Join(t.TempDir(), "master.key")
	// A slow endpoint leaves time for every node to want the lease.
	issuer := &oauthtest.Issuer{Before: func() { time.Sleep(100 * time.Millisecond) }}
	endpoint := httptest.NewServer(issuer)
	defer endpoint.Close()
	values := values{oauthtest.ClientID, oauthtest.ClientSecret, oauthtest.FirstRefresh}
	spec := must.Get(OAuth2{TokenURL: endpoint.URL, ClientID: source(values.user), ClientSecret: source("env:CLIENT"), RefreshToken: source("env:REFRESH")}.Spec())
	var skew atomic.Int64
	var nodes []*Resolver
	for range 3 {
		l := ledger.New(must.Get(postgres.Open(t.Context(), database)), ledger.Options{})
		defer l.Close()
		r := NewResolver(must.Get(vault.Open(t.Context(), l, keyFile)), []string{"CLIENT=" + values.secret, "REFRESH=" + values.extra})
		defer r.Close()
		r.Now = func() time.Time { return time.Now().Add(time.Duration(skew.Load())) }
		nodes = append(nodes, r)
	}
	for round := range 4 {
		if round == 3 {
			// A node died with the lease, which has nearly run out.
			must.Get(0, nodes[0].newRenewer(spec, values).update(func(t *stored) bool {
				t.Lease, t.LeaseUntil = "dead", nodes[0].Now().Add(300*time.Millisecond)
				return true
			}))
		}
		var requests sync.WaitGroup
		for i := range 21 {
			requests.Go(func() {
				r, w := httptest.NewRequest("GET", "/", nil), httptest.NewRecorder()
				c, err := nodes[i%3].Resolve(t.Context(), spec, http.DefaultTransport)
				if err == nil {
					err = c.Apply(r)
				}
				if issuer.API(w, r); err != nil || w.Code != 200 {
					t.Errorf("round %d: %d, %v", round, w.Code, err)
				}
			})
		}
		if requests.Wait(); issuer.Calls() != round+1 {
			t.Fatalf("%d refreshes in %d rounds", issuer.Calls(), round+1)
		}
		issuer.Expire()
		skew.Add(int64(time.Hour))
	}
}
