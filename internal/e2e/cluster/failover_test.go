package cluster

import (
	"strings"
	"testing"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/ledger/postgres/pgtest"
	"github.com/zanjir/zanjir/internal/server"
	"github.com/zanjir/zanjir/internal/server/servertest"
)

func TestNoRevocationIsAcknowledgedBeforeTheStandbyHasIt(t *testing.T) {
	if testing.Short() {
		t.Skip("each refusal takes the 10 s of a statement's time-out")
	}
	t.Parallel()
	primary := pgtest.New(t)
	url := get(primary.Create(t.Context()))(t)
	must.Do(t, pgtest.Exec(t.Context(), url, "ALTER ROLE zanjir SET synchronous_commit = local"))
	standby := primary.Standby(t)
	s := servertest.New(t, newUpstream(t).config(), func(o *server.Options) {
		o.Database = strings.Replace(url, primary.Address, primary.Address+","+standby.Address, 1)
	})
	root := s.Open("shop.read")
	get(s.Owner.Checkpoint(t.Context()))(t)

	must.Do(t, standby.Crash())
	_, err := revoke(t, s.Owner, root.TaskID)
	equal(t, "the first revocation", result(err), unavailable)
	// A commit that stops waiting for the standby is visible on the primary all the same.
	must.Eventually(t, "the primary to show the revocation", func() bool {
		const cancel = "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
		must.Do(t, pgtest.Exec(t.Context(), url, cancel))
		_, err := s.Owner.As(root.Token).Self(t.Context())
		return result(err) == revoked
	})
	_, err = revoke(t, s.Owner, root.TaskID)
	equal(t, "the second revocation", result(err), unavailable)

	must.Do(t, standby.Resume())
	must.Eventually(t, "an acknowledgement", func() bool {
		_, err := revoke(t, s.Owner, root.TaskID)
		return err == nil
	})
	must.Do(t, primary.Crash())
	must.Do(t, standby.Promote())
	answer := unavailable
	must.Eventually(t, "the node to fail over", func() bool {
		answer = act(s.URL, root.Token, item())
		return answer != unavailable
	})
	equal(t, "the token after the failover", answer, revoked)
}

func TestANodeFarFromTheDatabasesClockOnlyRevokes(t *testing.T) {
	a, b, _ := pair(t)
	spared, ended := a.Open("shop.read"), a.Open("shop.read")
	for _, off := range []time.Duration{2 * time.Hour, -2 * time.Hour} {
		b.Misset(off)
		equal(t, "an action", act(b.URL, spared.Token, item()), unavailable)
		_, err := b.Owner.OpenTask(t.Context(), zanjir.TaskRequest{Purpose: "test"})
		equal(t, "an opening", result(err), unavailable)
		equal(t, "it is ready", b.Node.Ready(t.Context()) == nil, false)
		get(revoke(t, b.Owner, ended.TaskID))(t)
		b.Misset(0)
		equal(t, "the revoked task", act(a.URL, ended.Token, item()), revoked)
		equal(t, "the other task", act(b.URL, spared.Token, item()), "ok")
	}
}
