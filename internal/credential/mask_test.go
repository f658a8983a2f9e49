package credential

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"html"
	"io"
	"math/rand/v2"
	"net/url"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/zanjir/zanjir/internal/e2e/must"
)

func TestEveryEchoIsMasked(t *testing.T) {
	const secret = `k/e+y="<é>&0 123456`
	m := NewMasker(secret)
	encoded := must.Get(json.Marshal(secret))
	for _, echo := range []string{
		secret, url.QueryEscape(secret), url.PathEscape(secret), strings.ToLower(url.QueryEscape(secret)), html.EscapeString(secret),
		string(encoded[1 : len(encoded)-1]), `k\/e+y=\"<\u00e9>&0 123456`, `k/e\u002By=\"\u003C\u00E9\u003E\u00260 123456`,
	} {
		if got, ok := m.String("(" + echo + ")"); !ok || got != "("+strings.Repeat("*", len(echo))+")" {
			t.Errorf("%s is masked as %s", echo, got)
		}
	}
	for _, lead := range []string{"", "Bearer ", "Token:  "} {
		echo := base64.StdEncoding.EncodeToString([]byte(lead + secret + "\n"))
		if got, _ := m.String(echo); strings.Count(got, "*") < len(secret) {
			t.Errorf("%s is masked as %s", echo, got)
		}
	}
	if got, ok := m.String("k/e+y"); ok || got != "k/e+y" {
		t.Errorf("other text is masked as %s", got)
	}
}

// chunks gives one of its texts for each read, and counts the reads.
type chunks struct {
	texts []string
	reads int
}

func (c *chunks) Read(p []byte) (int, error) {
	if len(c.texts) == 0 {
		return 0, io.EOF
	}
	c.reads++
	n := copy(p, c.texts[0])
	if c.texts[0] = c.texts[0][n:]; c.texts[0] == "" {
		c.texts = c.texts[1:]
	}
	return n, nil
}

// Two letters make secrets that overlap themselves and each other.
func TestAStreamIsMaskedHoweverItIsDivided(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	word := func(most int) string {
		b := make([]byte, 1+random.IntN(most))
		for i := range b {
			b[i] = "ab"[random.IntN(2)]
		}
		return string(b)
	}
	for range 2000 {
		secrets := []string{word(6), word(6)}
		source := &chunks{texts: []string{word(8), word(3), word(1), word(8)}}
		text := strings.Join(source.texts, "")
		want := []byte(text)
		for i := range text {
			for _, secret := range secrets {
				if strings.HasPrefix(text[i:], secret) {
					copy(want[i:], strings.Repeat("*", len(secret)))
				}
			}
		}
		r := NewMasker(secrets...).Reader(source)
		var got bytes.Buffer
		_, err := io.CopyBuffer(struct{ io.Writer }{&got}, r, make([]byte, 1+random.IntN(12)))
		if err != nil || got.String() != string(want) || r.Masked() != (text != string(want)) {
			t.Fatalf("%v in %s: got %s, want %s, %v", secrets, text, &got, want, err)
		}
	}
}

func TestOnlyTheStartOfASecretIsHeldBack(t *testing.T) {
	source := &chunks{texts: []string{"data: 1\n\n", "data: s3c", "ond\n\n", "data: s3c", "r3t\n\n"}}
	r, p := NewMasker("s3cr3t").Reader(source), make([]byte, 64)
	for i, want := range []string{"data: 1\n\n", "data: ", "s3cond\n\n", "data: ", "******\n\n"} {
		if n, err := r.Read(p); err != nil || string(p[:n]) != want || source.reads != i+1 {
			t.Fatalf("read %d gave %q after %d reads of the source, %v", i, p[:n], source.reads, err)
		}
	}
}

func TestAStreamsErrorComesAfterItsData(t *testing.T) {
	got, err := io.ReadAll(NewMasker("s3cr3t").Reader(iotest.TimeoutReader(strings.NewReader("s3cr3t s3"))))
	if string(got) != "****** s3" || !errors.Is(err, iotest.ErrTimeout) {
		t.Errorf("got %q, %v", got, err)
	}
}

func BenchmarkMaskedReader(b *testing.B) {
	m := NewMasker("ghp_0123456789abcdefghijABCDEFGHIJ012345")
	text := strings.Repeat(`{"id": 1234, "login": "someone", "url": "https://api.example.com/users/someone"}`, 1<<14)
	b.SetBytes(int64(len(text)))
	b.ReportAllocs()
	for b.Loop() {
		must.Get(io.Copy(io.Discard, m.Reader(strings.NewReader(text))))
	}
}

// A tool's result is often JSON that is itself a text in a JSON message.
func TestASecretInJSONWithinJSON(t *testing.T) {
	for _, secret := range []string{"-----BEGIN KEY-----\nbWFkZSB1cA\n-----END KEY-----", `pass"word\4711`, "tom&jerry<4711>"} {
		text := secret
		for _, quote := range []string{`"`, `"\"`} {
			text = string(must.Get(json.Marshal(text)))
			masked, _ := NewMasker(secret).String(text)
			if want := text[:len(quote)] + strings.Repeat("*", len(text)-2*len(quote)) + text[len(text)-len(quote):]; masked != want {
				t.Errorf("got %s, want %s", masked, want)
			}
		}
	}
}
