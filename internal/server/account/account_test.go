package account_test

import (
	"log/slog"
	"testing"

	"github.com/zanjir/zanjir/internal/gateway/quota"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/server/account"
	"github.com/zanjir/zanjir/internal/task"
)

// Any token, even a dead one, can hold a close open by not sending its body.
func TestTasksTogetherCannotFillTheReserveThatPrincipalsRevokeWith(t *testing.T) {
	node := quota.New(quota.Options{Descriptors: 4096, Log: slog.New(slog.DiscardHandler)})
	for range 20 {
		holder := identity.Caller{Principal: "svc:agent", Holder: &identity.Holder{Task: task.NewID()}}
		for range 256 {
			_, _ = account.Open(t.Context(), node, holder, true)
		}
	}
	for range 8 {
		if _, err := account.Open(t.Context(), node, identity.Caller{Principal: "user:ana"}, true); err != nil {
			t.Fatalf("a revocation is refused: %v", err)
		}
	}
}
