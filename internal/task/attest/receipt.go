package attest

import (
	"crypto/ed25519"
	"encoding/base64"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/dunglas/httpsfv"

	"github.com/zanjir/zanjir/internal/task"
)

// A receipt is the header Attribution under the RFC 9421 signature Label.
const (
	Attribution = "Zanjir-Attribution"
	Label       = "zanjir"
	// Covered lists what the signature covers, in order. A receipt of version 1 has CoveredV1.
	Covered   = `("@method" "@authority" "@path" "@query" "zanjir-attribution")`
	CoveredV1 = `("@method" "@authority" "@path" "zanjir-attribution")`
)

// A Pair names the two headers of a signature.
type Pair struct{ Input, Signature string }

// A receipt goes Aside where adding to the Standard headers would break the client's own signature.
var (
	Standard = Pair{"Signature-Input", "Signature"}
	Aside    = Pair{"Zanjir-Signature-Input", "Zanjir-Signature"}
)

// A Claim is what a receipt says of an action.
type Claim struct {
	Principal string
	Task      task.ID
	Step      task.Ref
	Scope     string
	// Head is the chain at the action's own entry.
	Head task.Head
	Content
}

// appendTo writes the header's value. Names, ids and scopes hold nothing that a
// structured field must escape.
func (c *Claim) appendTo(b []byte) []byte {
	b = appendAll(b, `principal="`, c.Principal, `", task="`, string(c.Task), `", step="`)
	b = appendAll(c.Task.AppendName(b, task.StepPrefix, c.Step), `", scope="`, c.Scope, `", action="`)
	b = append(c.Task.AppendName(b, task.ActionPrefix, c.Head.Seq), `", seq=`...)
	b = append(strconv.AppendUint(b, c.Head.Seq, 10), `, head=:`...)
	b = append(base64.StdEncoding.AppendEncode(b, c.Head.Hash[:]), ':')
	if c.Salt != (task.Salt{}) {
		b = append(base64.StdEncoding.AppendEncode(append(b, ", salt=:"...), c.Salt[:]), ':')
	}
	if c.Body != (task.Hash{}) {
		b = append(base64.StdEncoding.AppendEncode(append(b, ", body=:"...), c.Body[:]), ':')
	}
	if c.Streamed {
		b = append(b, ", streamed"...)
	}
	return b
}

func appendAll(b []byte, parts ...string) []byte {
	for _, part := range parts {
		b = append(b, part...)
	}
	return b
}

const paramsLine = "\n\"@signature-params\": "

// A Request is what a receipt's signature covers of the request line and Host.
type Request struct {
	Method, Authority, Path string
	// Query begins with a question mark, even if there is no more. It is empty if it is not covered.
	Query string
}

func (r Request) appendTo(b []byte) []byte {
	b = appendAll(b, `"@method": `, r.Method, "\n\"@authority\": ", r.Authority, "\n\"@path\": ", r.Path)
	if r.Query != "" {
		b = appendAll(b, "\n\"@query\": ", r.Query)
	}
	return append(b, "\n\"zanjir-attribution\": "...)
}

// Base returns the bytes that a receipt signs.
func (r Request) Base(attribution, params string) []byte {
	return appendAll(r.appendTo(nil), attribution, paramsLine, params)
}

// Path returns the @path of a request's target, which may be a whole URL.
func Path(target string) string {
	target, _, _ = strings.Cut(target, "?")
	if strings.HasPrefix(target, "/") {
		return target
	}
	_, rest, _ := strings.Cut(target, "://")
	if i := strings.IndexByte(rest, '/'); i >= 0 {
		return rest[i:]
	}
	return "/"
}

// Authority returns the @authority of a Host header.
func Authority(scheme, host string) string {
	host = strings.ToLower(host)
	if scheme == "https" {
		return strings.TrimSuffix(host, ":443")
	}
	return strings.TrimSuffix(host, ":80")
}

var scratch = sync.Pool{New: func() any { return new([1024]byte) }}

// Attach puts a signed receipt on a request that is about to be sent. It is on
// every request's path, so the three values share one string.
func (s *Signer) Attach(out *http.Request, c *Claim, created task.Time) {
	host := out.Host
	path := out.URL.EscapedPath()
	if host == "" {
		host = out.URL.Host
	}
	if out.URL.Opaque != "" {
		path = out.URL.RequestURI()
	}
	buffer := scratch.Get().(*[1024]byte)
	defer scratch.Put(buffer)

	request := Request{out.Method, Authority(out.URL.Scheme, host), Path(path), "?" + out.URL.RawQuery}
	b := request.appendTo(buffer[:0])
	claimAt := len(b)
	b = c.appendTo(b)
	claimEnd := len(b)
	b = strconv.AppendInt(append(b, paramsLine+Covered+";created="...), created.UTC().Unix(), 10)
	b = appendAll(b, `;keyid="`, s.ID, `";alg="ed25519"`)
	signature := ed25519.Sign(s.private, b)

	// Now that the base is signed, the label takes the place of the name before the parameters.
	inputAt := claimEnd + len(paramsLine) - len(Label+"=")
	inputEnd := len(b)
	copy(b[inputAt:], Label+"=")
	b = append(base64.StdEncoding.AppendEncode(append(b, Label+"=:"...), signature), ':')
	text := string(b[claimAt:])
	values := []string{text[:claimEnd-claimAt], text[inputAt-claimAt : inputEnd-claimAt], text[inputEnd-claimAt:]}

	h := out.Header
	pair := Standard
	h[Attribution] = values[0:1:1]
	if len(h[pair.Input])+len(h[pair.Signature]) > 0 {
		if joinable(h) {
			// A line of its own leaves the client's bytes as they were.
			h[pair.Input] = append(slices.Clip(h[pair.Input]), values[1])
			h[pair.Signature] = append(slices.Clip(h[pair.Signature]), values[2])
			return
		}
		pair = Aside
	}
	h[pair.Input] = values[1:2:2]
	h[pair.Signature] = values[2:]
}

// joinable reports whether a client's signatures are of RFC 9421, leave Label
// free, and do not cover the very headers that would grow. Under the older
// drafts, Signature is one signature and not a dictionary of them. Verifiers of
// Web Bot Auth read only one signature, though the headers are dictionaries.
func joinable(h http.Header) bool {
	if len(h["Signature-Agent"]) > 0 {
		return false
	}
	for _, name := range []string{Standard.Input, Standard.Signature} {
		members, err := httpsfv.UnmarshalDictionary(h[name])
		if err != nil || len(members.Names()) == 0 || slices.Contains(members.Names(), Label) ||
			slices.Contains(h[name], "") {
			return false
		}
	}
	return !slices.ContainsFunc(h[Standard.Input], func(input string) bool {
		return strings.Contains(input, `"signature"`) || strings.Contains(input, `"signature-input"`) ||
			strings.Contains(input, `"web-bot-auth"`)
	})
}
