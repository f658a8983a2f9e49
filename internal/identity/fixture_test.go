package identity_test

import (
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/identity/identitytest"
)

type claims = identitytest.Claims

func errOf[T any](_ T, err error) error { return err }

func code(err error) string {
	if e, ok := errors.AsType[*zanjir.Error](err); ok {
		return e.Code
	} else if err != nil {
		return err.Error()
	}
	return "ok"
}

func want(t *testing.T, wanted string, err error, mentions ...string) {
	t.Helper()
	if code(err) != wanted {
		t.Fatalf("got %v, want %s", err, wanted)
	}
	for _, text := range mentions {
		if !strings.Contains(err.Error(), text) {
			t.Fatalf("%q does not mention %q", err, text)
		}
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// routes returns the method and a URL of each operation that the API describes.
func routes(server string) (all []string) {
	resp := must.Get(http.Get(server + "/v1/openapi.json"))
	defer resp.Body.Close()
	var described struct{ Paths map[string]map[string]any }
	must.Get(0, json.NewDecoder(resp.Body).Decode(&described))
	for path, methods := range described.Paths {
		for method := range methods {
			all = append(all, strings.ToUpper(method)+" "+server+strings.NewReplacer("{", "", "}", "").Replace(path))
		}
	}
	return all
}
