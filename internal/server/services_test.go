package server_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/server/servertest"
)

func TestWhoMayAddWhichService(t *testing.T) {
	s := servertest.New(t, "")
	as := func(role string) *zanjir.Client {
		p, err := s.Owner.AddPrincipal(t.Context(), zanjir.PrincipalRequest{Name: "svc:" + role, Role: role})
		if err != nil {
			t.Fatal(err)
		}
		return s.Owner.As(p.Key)
	}
	admin := as("admin")
	service := func(source string) string {
		return `services: {a: {url: "https://a.test", credential: {bearer: "` + source + `"}}}`
	}
	for i, row := range []struct {
		by                 *zanjir.Client
		name, config, want string
	}{
		{as("responder"), "a", service("secret:a"), "forbidden"},
		{admin, "a", service("file:a.txt"), "forbidden"},
		{admin, "a", service("env:A"), "forbidden"},
		{admin, "a", "services: {a: {mcp: {command: [cat]}}}", "forbidden"},
		{admin, "a", service("secret:a") + "\nnetwork: {allow_private: [10.0.0.0/8]}", "invalid_request"},
		{admin, "b", service("secret:a"), "invalid_request"},
		{admin, "a", "", "invalid_request"},
		{admin, "../a", service("secret:a"), "invalid_request"},
		{admin, "a", service("secret:a"), ""},
		{s.Owner, "a", service("env:A"), ""},
	} {
		if row.want == "forbidden" {
			_, err := row.by.Tools(t.Context(), row.name, zanjir.ServiceFile{Config: row.config})
			if refused, _ := errors.AsType[*zanjir.Error](err); refused == nil || refused.Code != row.want {
				t.Errorf("row %d: listing its tools got %v", i, err)
			}
		}
		_, err := row.by.AddService(t.Context(), row.name, zanjir.ServiceFile{Config: row.config, Replace: true})
		if refused, _ := errors.AsType[*zanjir.Error](err); (err == nil) != (row.want == "") || refused != nil && refused.Code != row.want {
			t.Errorf("row %d: got %v, want %q", i, err, row.want)
		}
		if files, _ := os.ReadDir(filepath.Join(string(s.Home), "services")); (len(files) == 1) != (row.want == "") {
			t.Errorf("row %d left %v", i, files)
		}
	}
}

// With the owner's key, an admin could have the server run a command.
func TestOnlyTheOwnerGetsTheOwnersKey(t *testing.T) {
	s := servertest.New(t, "")
	admin, err := s.Owner.AddPrincipal(t.Context(), zanjir.PrincipalRequest{Name: "svc:admin", Role: "admin"})
	if err != nil {
		t.Fatal(err)
	}
	self, err := s.Owner.Self(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	_, err = s.Owner.As(admin.Key).RotateKey(t.Context(), self.Principal, zanjir.KeyRotation{Overlap: "1h"})
	if refused, _ := errors.AsType[*zanjir.Error](err); refused == nil || refused.Code != "forbidden" {
		t.Errorf("another admin got %v, want forbidden", err)
	}
	if _, err := s.Owner.RotateKey(t.Context(), self.Principal, zanjir.KeyRotation{}); err != nil {
		t.Errorf("the owner got %v", err)
	}
}

func TestAServiceIsInForceOnEveryNode(t *testing.T) {
	t.Parallel()
	a := servertest.New(t, "", servertest.OnPostgres(t))
	b := a.Join()
	has := func(s *servertest.Server, name string) bool {
		_, err := s.Owner.Scopes(t.Context(), name)
		return err == nil
	}
	add := func(name string) error {
		_, err := a.Owner.AddService(t.Context(), name, zanjir.ServiceFile{Config: oneRoute(name)})
		return err
	}
	must.Do(t, add("billing"))
	if !has(a, "billing") || !has(b, "billing") || add("billing") == nil {
		t.Error("the service is not on both nodes, or was overwritten")
	}
	later := a.Join()
	if !has(later, "billing") {
		t.Error("a later node lacks it")
	}
	must.Get(b.Owner.RemoveService(t.Context(), "billing"))
	if has(a, "billing") || has(later, "billing") {
		t.Error("it outlives its removal")
	}
	b.WriteConfig(oneRoute("clash"))
	if err := add("clash"); err == nil || !strings.Contains(err.Error(), "undone") || has(a, "clash") {
		t.Errorf("with a node that cannot load it: %v", err)
	}
}

func oneRoute(name string) string {
	return strings.ReplaceAll(`services: {NAME: {url: "https://NAME.test", routes: [{match: GET /, scope: NAME.read}]}}`, "NAME", name)
}
