package credential

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/refusal"
)

type store map[string]string

func (s store) Secret(_ context.Context, name string) (string, error) {
	if value, ok := s[name]; ok {
		return value, nil
	}
	return "", refusal.New(refusal.NotFound, "no such secret")
}

func (store) Update(context.Context, string, func([]byte) ([]byte, error)) error {
	return errors.ErrUnsupported
}

func source(text string) Source { return must.Get(ParseSource(text, "")) }

func TestTheCredentialReplacesTheClients(t *testing.T) {
	const secret = "s3cr3t/+value"
	resolver := NewResolver(store{"k": secret + " "}, []string{"KEY=Token " + secret + "\r", "USER=ana"})
	for _, row := range []struct {
		spec                        *Spec
		header, value               string
		name, wantHeader, wantQuery string
	}{
		{must.Get(Bearer(source("secret:k"))), "Authorization", "bearer zt_1", "k", "map[Authorization:[Bearer " + secret + "]]", ""},
		{must.Get(Basic(source("env:USER"), source("secret:k"))), "Authorization", "Basic eDp6dF8x", "k", "map[Authorization:[Basic YW5hOnMzY3IzdC8rdmFsdWU=]]", ""},
		{must.Get(Basic(source("secret:k"), Source{})), "Authorization", "Basic enRfMTo=", "k", "map[Authorization:[Basic czNjcjN0Lyt2YWx1ZTo=]]", ""},
		{must.Get(Header("x-api-key", source("env:KEY"))), "X-Api-Key", "Token zt_1", "env:KEY", "map[X-Api-Key:[Token " + secret + "]]", ""},
		{must.Get(Query("key", source("secret:k"))), "Authorization", "own", "k", "map[]", "b=%zz;c&&a=+&key=s3cr3t%2F%2Bvalue"},
	} {
		const query = "b=%zz;c&%6bey=zt_1&&KEY=2&a=+"
		r := httptest.NewRequest("GET", "/?"+query, nil)
		r.Header.Set("Authorization", "own")
		r.Header.Set(row.header, row.value)
		if got := row.spec.Presented(r); got != "zt_1" || row.spec.Name() != row.name {
			t.Errorf("%s, named %s, presents %q", row.value, row.spec.Name(), got)
		}
		c := must.Get(resolver.Resolve(t.Context(), row.spec, nil))
		if row.wantQuery == "" {
			row.wantQuery = query
		}
		if err := c.Apply(r); err != nil || fmt.Sprint(r.Header) != row.wantHeader || r.URL.RawQuery != row.wantQuery {
			t.Errorf("%s: got %v ?%s, %v", row.value, r.Header, r.URL.RawQuery, err)
		}
		for _, echo := range []string{secret, fmt.Sprint(r.Header, r.URL)} {
			if masked, ok := c.Masker().String(echo); !ok || strings.Contains(masked, "s3cr3t") || strings.Contains(masked, "dmFs") {
				t.Errorf("%s is masked as %s", echo, masked)
			}
		}
		if printed := fmt.Sprintf("%v %+v %#v", c, c, c); strings.Contains(printed, secret) {
			t.Errorf("a credential prints as %s", printed)
		}
	}
}

func TestAFileIsReadAsItWasSavedAndEachTime(t *testing.T) {
	dir := t.TempDir()
	spec, resolver := must.Get(Bearer(must.Get(ParseSource("file:token", dir)))), NewResolver(nil, nil)
	for _, row := range [][2]string{{"a", "a"}, {"b\n", "b"}, {"\ufeffc \r\n", "c"}, {"\xff\xfed\x00\r\x00\n\x00", "d"}, {"Bearer e", "e"}} {
		if err := os.WriteFile(filepath.Join(dir, "token"), []byte(row[0]), 0o600); err != nil {
			t.Fatal(err)
		}
		if got := must.Get(resolver.Resolve(t.Context(), spec, nil)).wire; got != "Bearer "+row[1] {
			t.Errorf("%q gives %q", row[0], got)
		}
	}
}

func TestAnUnavailableCredentialNamesTheNextStep(t *testing.T) {
	resolver := NewResolver(store{"lines": "s3cr3t\r\nX-Other: 1", "blank": " \n", "long": strings.Repeat("s3cr3t", 20_000)}, nil)
	for text, want := range map[string]string{
		"secret:none": "zanjir secret set none", "env:NONE": "restart the server", "file:" + filepath.Join(t.TempDir(), "none"): "cannot be read",
		"secret:lines": "on one line", "secret:blank": "is empty", "secret:long": "over 64 KiB",
	} {
		_, err := resolver.Resolve(t.Context(), must.Get(Bearer(source(text))), nil)
		if refusal.FaultOf(err) != refusal.CredentialUnavailable || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cr3t") {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestSources(t *testing.T) {
	env, files := must.Get(Basic(source("env:U"), source("file:p"))).Sources()
	if got := fmt.Sprint(env, files); got != "[U] [p]" {
		t.Error(got)
	}
}

func BenchmarkResolve(b *testing.B) {
	spec, resolver := must.Get(Bearer(source("secret:k"))), NewResolver(store{"k": "s3cr3t-value"}, nil)
	b.ReportAllocs()
	for b.Loop() {
		must.Get(resolver.Resolve(b.Context(), spec, nil))
	}
}
