package server_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/zanjir/zanjir"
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
