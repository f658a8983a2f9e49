package zanjir_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/home"
	"github.com/zanjir/zanjir/internal/server"
)

// exampleServer starts a real server with the one service calendar, and returns a client with its owner's key.
func exampleServer() (owner *zanjir.Client, stop func()) {
	upstream := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	dir := home.Dir(must.Get(os.MkdirTemp("", "zanjir-example-")))
	config := fmt.Appendf(nil, `
services:
  calendar:
    url: https://calendar.example
    upstream: %s
    routes: [{match: "GET /{name}", scope: calendar.read}, {match: "POST /{name}", scope: calendar.write}]
`, upstream.URL)
	if err := os.WriteFile(filepath.Join(string(dir), "zanjir.yaml"), config, 0o600); err != nil {
		log.Fatal(err)
	}
	s := must.Get(server.Start(context.Background(), server.Options{Home: dir, Listen: "127.0.0.1:0"}))
	key := strings.TrimSpace(string(must.Get(os.ReadFile(dir.OwnerKey()))))
	return &zanjir.Client{URL: s.URL(), Credential: key}, func() {
		_ = s.Close()
		upstream.Close()
		_ = os.RemoveAll(string(dir))
	}
}
