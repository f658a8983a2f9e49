package attest

import (
	"encoding/base64"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/zanjir/zanjir/internal/task"
)

func TestTargetsHaveOneForm(t *testing.T) {
	for got, want := range map[*string]string{
		new(Path("/a%2fb?c=/d")): "/a%2fb", new(Path("//a")): "//a", new(Path("")): "/",
		new(Path("http://h")): "/", new(Path("http://h?/a")): "/", new(Path("https://h:1//a|b?c")): "//a|b",
		new(Authority("https", "A.example:443")): "a.example", new(Authority("https", "a:80")): "a:80",
		new(Authority("http", "[::1]:80")): "[::1]", new(Authority("http", "a:8080")): "a:8080",
	} {
		if *got != want {
			t.Errorf("got %q, want %q", *got, want)
		}
	}
}

// The key and its thumbprint are the example of RFC 8037, appendix A.
func TestKeyIDIsTheJWKThumbprint(t *testing.T) {
	seed, _ := base64.RawURLEncoding.DecodeString("nWGxne_9WmC6hEr0kuwsxERJxWl7MmkZcDusAxyuf2A")
	if s, err := NewSigner("a", seed); err != nil || s.ID != "kPrK_qmxVWaYVA9wwBF6Iuo3vVzz7TxHCTwXBygrS4k" {
		t.Error(s, err)
	}
}

// Any client can make the gateway read these headers.
func FuzzJoinable(f *testing.F) {
	for _, seed := range []string{"", `a=("b");c=1`, "a=:AA==:", "a=@", `a=%"%`, "a=(", "a=1.", "zanjir"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if joinable(http.Header{"Signature": {text, "zanjir=:AA==:"}, "Signature-Input": {text}}) {
			t.Errorf("%q would get the label twice", text)
		}
	})
}

func BenchmarkAttach(b *testing.B) {
	s, _ := NewSigner("a", make([]byte, 32))
	r := httptest.NewRequest("GET", "https://external.example.gov/v1/calendars/team/events", nil)
	claim := Claim{"svc:reporting-agent", task.NewID(), 2, "calendar.read", task.Head{Seq: 17}, NewContent()}
	b.ReportAllocs()
	for b.Loop() {
		clear(r.Header)
		s.Attach(r, &claim, 1e15)
	}
}
