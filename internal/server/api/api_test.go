package api_test

import (
	"encoding/json"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/server/servertest"
)

// send returns the answer's body and, if it is a refusal, that as well.
func send(t *testing.T, s *servertest.Server, credential, method, path, body string) (string, zanjir.Error) {
	t.Helper()
	req, err := http.NewRequest(method, s.URL+path, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	if credential != "" {
		req.Header.Set("Authorization", "Bearer "+credential)
	}
	resp, err := s.Owner.HTTP.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	text, _ := io.ReadAll(resp.Body)
	var refused zanjir.Error
	if resp.StatusCode >= 400 {
		err := json.Unmarshal(text, &refused)
		if err != nil || refused.Status != resp.StatusCode || refused.Code != resp.Header.Get("Zanjir-Error") ||
			refused.Detail == "" || resp.Header.Get("Content-Type") != "application/problem+json" {
			t.Errorf("%s %s: not a problem document: %v %s", method, path, resp.Header, text)
		}
	}
	return string(text), refused
}

func TestEveryRouteStatesAndEnforcesWhoMayCallIt(t *testing.T) {
	s := servertest.New(t, "")
	roles := []string{"member", "auditor", "responder", "admin"}
	keys := map[string]string{}
	for _, role := range roles {
		p, err := s.Owner.AddPrincipal(t.Context(), zanjir.PrincipalRequest{Name: "user:" + role, Role: role})
		if err != nil {
			t.Fatal(err)
		}
		keys[role] = p.Key
	}
	token := s.Open().Token
	var description struct {
		Paths map[string]map[string]struct{ Security []map[string][]string }
	}
	text, _ := send(t, s, "", "GET", "/v1/openapi.json", "")
	if err := json.Unmarshal([]byte(text), &description); err != nil || len(description.Paths) < 20 {
		t.Fatalf("%v: %.200s", err, text)
	}
	// Only these change nothing beyond the caller's own tasks.
	forMembers := regexp.MustCompile(`^/v1/(tasks|grants|revocations|blocks|check|approvals|suggest|simulate|console|fsck)`)
	for path, operations := range description.Paths {
		for method, operation := range operations {
			method = strings.ToUpper(method)
			refused := map[string]string{"": "unauthenticated", token[:len(token)-8] + "aaaaaaaa": "unauthenticated", token: "forbidden"}
			least := len(roles)
			for _, rule := range operation.Security {
				if role, ok := rule["key"]; ok {
					least = slices.Index(roles, role[0])
				} else {
					delete(refused, token)
				}
			}
			if len(operation.Security) == 0 || method != "GET" && least < 3 && !forMembers.MatchString(path) {
				t.Errorf("%s %s is open to %v", method, path, operation.Security)
			}
			for _, role := range roles[:least] {
				refused[keys[role]] = "forbidden"
			}
			for credential, want := range refused {
				if _, got := send(t, s, credential, method, strings.NewReplacer("{", "", "}", "").Replace(path), "{}"); got.Code != want {
					t.Errorf("%s %s as %.3q: got %q, want %s", method, path, credential, got.Code, want)
				}
			}
		}
	}
}

func TestBadRequestsNameTheirCauseAndChangeNothing(t *testing.T) {
	s := servertest.New(t, "")
	key := s.Owner.Credential
	for _, test := range []struct{ method, path, body, code, mentions string }{
		{"POST", "/v1/tasks", `{"purpose":`, "invalid_request", "body"},
		{"POST", "/v1/tasks", ``, "invalid_request", "body"},
		{"POST", "/v1/tasks", `{"purpose":"p","alow":["web.read"]}`, "invalid_request", "alow"},
		{"POST", "/v1/tasks", `{"purpose":"p","allow":"web.read"}`, "invalid_request", "allow"},
		{"POST", "/v1/tasks", `{"purpose":"p","allow":["web.raed"]}`, "invalid_request", "web.read"},
		{"POST", "/v1/tasks", `{"purpose":"p","ttl":"soon"}`, "invalid_request", "soon"},
		{"POST", "/v1/tasks", `{"purpose":"p","` + key + `":1}`, "invalid_request", "[masked]"},
		{"POST", "/v1/tasks", `{"purpose":"` + strings.Repeat("x", 1<<20) + `"}`, "too_large", "1 MiB"},
		{"GET", "/v1/actions?limit=1001", ``, "invalid_request", "limit"},
		{"GET", "/v1/actions?tsak=x", ``, "invalid_request", "tsak"},
		{"GET", "/v1/actions?since=yesterday", ``, "invalid_request", "since"},
		{"GET", "/v1/actions?cursor=x", ``, "invalid_request", "cursor"},
		{"GET", "/v1/why", ``, "invalid_request", "target"},
		{"DELETE", "/v1/tasks", ``, "not_found", "openapi.json"},
	} {
		text, got := send(t, s, key, test.method, test.path, test.body)
		if got.Code != test.code || !strings.Contains(got.Detail, test.mentions) || strings.Contains(text, key[3:30]) {
			t.Errorf("%s %s %.50s: got %.300s, want %s and %q", test.method, test.path, test.body, text, test.code, test.mentions)
		}
	}
	if text, _ := send(t, s, key, "GET", "/v1/tasks", ""); strings.TrimSpace(text) != `{"tasks":[]}` {
		t.Errorf("tasks: %s", text)
	}
	exact := `{"purpose":"p"}`
	if _, got := send(t, s, key, "POST", "/v1/tasks", exact+strings.Repeat(" ", 1<<20-len(exact))); got.Code != "" {
		t.Errorf("a body of exactly 1 MiB: %+v", got)
	}
}

func TestABodySavedOnWindowsReadsTheSame(t *testing.T) {
	s := servertest.New(t, "")
	if text, _ := send(t, s, s.Owner.Credential, "POST", "/v1/tasks", "\ufeff{\r\n\"purpose\": \"p\"\r\n}\r\n"); !strings.Contains(text, `"task_id"`) {
		t.Error(text)
	}
}
