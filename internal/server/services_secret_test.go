package server_test

import (
	"strings"
	"testing"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/server/servertest"
)

func TestAServiceWhoseSecretHasTwoLinesIsRefused(t *testing.T) {
	t.Parallel()
	s := servertest.New(t, "")
	must.Get(s.Owner.SetSecret(t.Context(), "key", "user\nplanted"))
	file := zanjir.ServiceFile{Config: `services: {a: {url: "https://a.test", credential: {bearer: "secret:key"}}}`}
	if _, err := s.Owner.AddService(t.Context(), "a", file); err == nil || !strings.Contains(err.Error(), "on one line") {
		t.Errorf("got %v", err)
	}
}
