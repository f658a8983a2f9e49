package evidence

import (
	"cmp"
	"crypto/ed25519"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/dunglas/httpsfv"

	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/attest"
)

// A Receipt is the gateway's word on one request. It is no proof that whoever shows it is the agent.
type Receipt struct {
	// Principal may be a pseudonym.
	Principal, Task, Step, Scope, Action string
	// Seq is the action's position in its task, and Head the hash of the task's history through it.
	Seq  uint64
	Head [32]byte

	// Signed is false only from ParseReceipt, given no signature. The fields below are then empty,
	// but for a Method that was given.
	Signed                  bool
	Method, Authority, Path string
	Created                 time.Time

	// target is the request's path and query. An unsigned receipt may have it too.
	target      string
	coversQuery bool
	content     attest.Content
	text        string
}

// String returns the receipt in the form to keep, which [ParseReceipt] and
// `zanjir verify --receipt` read. It holds no other header of the request,
// but it holds the path and the query, with any credential that the gateway put there.
func (r *Receipt) String() string { return r.text }

const (
	maxAge = 5 * time.Minute
	// maxHeaders is the gateway's own limit on a request, with room for what it adds.
	maxHeaders = 128 << 10
	// maxCreated is thousands of years away, in seconds, and well within a task.Time.
	maxCreated = 1 << 37
)

// VerifyRequest returns the signed receipt on a request that has just arrived,
// no more than five minutes from its making. A rejection is an [*Error].
//
// The request must have the host, the path and the query that the gateway sent. Check that
// Authority is your own, and refuse a repeated Action if a replay would matter.
func VerifyRequest(r *http.Request, keys Keys) (*Receipt, error) {
	// RequestURI survives http.StripPrefix, and keeps the path's bytes.
	in := request{r.Method, r.Host, cmp.Or(r.RequestURI, r.URL.RequestURI()), r.Header}
	receipt, err := verifyReceipt(in, keys, time.Now())
	switch {
	case err != nil:
		return nil, err
	case !receipt.Signed:
		return nil, reject(noReceipt, 0, "the request has the header %s, but no signature on it", attest.Attribution)
	case time.Since(receipt.Created).Abs() > maxAge:
		return nil, reject(staleReceipt, 0, "the receipt was made at %s: the request is a replay, or a clock is wrong",
			receipt.Created.Format(time.RFC3339))
	}
	return receipt, nil
}

// A request is what its receiver saw or logged. Any part may be missing.
type request struct {
	method, host, target string
	header               http.Header
}

// authority prefers the host of a target that is a whole URL, as a server does.
func (r request) authority() string {
	if u, err := url.Parse(r.target); err == nil && u.IsAbs() {
		return u.Host
	}
	return r.host
}

func queryOf(target string) string {
	_, query, _ := strings.Cut(target, "?")
	return query
}

// A signature is the member zanjir of a request's two headers of signatures.
type signature struct {
	params      string
	value       []byte
	key         attest.Key
	created     time.Time
	coversQuery bool
}

// readSignature returns nil if there is none.
func readSignature(h http.Header, keys Keys) (*signature, error) {
	pair := attest.Standard
	if h.Get(attest.Aside.Input) != "" {
		pair = attest.Aside
	}
	both := slices.Concat(h.Values(pair.Input), h.Values(pair.Signature))
	if !strings.Contains(strings.Join(both, ","), attest.Label+"=") {
		return nil, nil
	}
	input, _ := member(dictionary(h.Values(pair.Input)), attest.Label).(httpsfv.InnerList)
	value, _ := item[[]byte](dictionary(h.Values(pair.Signature)), attest.Label)
	if input.Params == nil || len(value) != ed25519.SignatureSize {
		return nil, reject(malformed, 0, "the receipt's signature is not whole: it needs both %s and %s, "+
			"each with the member %s", pair.Input, pair.Signature, attest.Label)
	}
	params, _ := httpsfv.Marshal(httpsfv.List{input})
	created, dated := param[int64](input, "created")
	id, _ := param[string](input, "keyid")
	key := slices.IndexFunc(keys.list, func(k attest.Key) bool { return k.ID == id })
	coversQuery := strings.HasPrefix(params, attest.Covered+";")
	known := coversQuery || strings.HasPrefix(params, attest.CoveredV1+";")
	switch {
	case !known && len(input.Items) > len(strings.Fields(attest.Covered)):
		return nil, reject(unknownVersion, 0, "the receipt's signature covers more than %s: %s", attest.Covered, upgrade)
	case !known || !dated || created < 0 || created > maxCreated:
		return nil, reject(malformed, 0, "the receipt's signature must have created, and cover %s", attest.Covered)
	case key < 0:
		return nil, reject(unknownKey, 0, "the receipt is signed by the key with the id %.60q, %s", id, askForKeys)
	}
	return &signature{params, value, keys.list[key], time.Unix(created, 0).UTC(), coversQuery}, nil
}

// verifyReceipt checks a request that arrived at the given time, which is zero if it is not known.
func verifyReceipt(in request, keys Keys, arrived time.Time) (*Receipt, error) {
	r, err := readAttribution(in.header.Values(attest.Attribution))
	if err != nil {
		return nil, err
	}
	attribution := strings.TrimSpace(in.header.Get(attest.Attribution))
	r.text = attest.Attribution + ": " + attribution + "\n"
	sig, err := readSignature(in.header, keys)
	if err != nil {
		return nil, err
	}
	if sig == nil {
		r.target = strings.TrimSpace(in.target)
		if r.target != "" {
			r.text = ":path: " + r.target + "\n" + r.text
		}
		// A log may call something else a method.
		if slices.Contains(strings.Fields("GET HEAD POST PUT PATCH DELETE OPTIONS"), in.method) {
			r.Method = in.method
			r.text = ":method: " + r.Method + "\n" + r.text
		}
		return r, nil
	}
	covered, err := sig.verify(in, attribution)
	if err != nil {
		return nil, err
	}
	// A thief can date a receipt back, but not its arrival.
	if err := trusted("the receipt", sig.key, max(task.At(sig.created), task.At(arrived))); err != nil {
		return nil, err
	}
	r.Signed = true
	r.Method = covered.Method
	r.Authority = covered.Authority
	r.Path = covered.Path
	r.Created = sig.created
	r.coversQuery = sig.coversQuery
	r.target = covered.Path
	if covered.Query != "?" {
		r.target += covered.Query
	}
	value, _ := httpsfv.Marshal(httpsfv.NewItem(sig.value))
	r.text = r.Method + " " + r.target + " HTTP/1.1\nHost: " + r.Authority + "\n" + r.text +
		"Signature-Input: " + attest.Label + "=" + sig.params + "\nSignature: " + attest.Label + "=" + value + "\n"
	return r, nil
}

// verify returns what the signature covers of the request.
func (s *signature) verify(in request, attribution string) (attest.Request, error) {
	covered := attest.Request{Method: in.method, Path: attest.Path(in.target)}
	if in.method == "" || in.host == "" {
		return covered, reject(malformed, 0, "the receipt's signature covers the request line and Host, "+
			"so give those too, or give only %s for an unsigned check", attest.Attribution)
	}
	if s.coversQuery {
		covered.Query = "?" + queryOf(in.target)
	}
	// A log does not say which scheme was used, and so which port was the default.
	for _, scheme := range []string{"https", "http"} {
		covered.Authority = attest.Authority(scheme, in.host)
		if ed25519.Verify(s.key.Public, covered.Base(attribution, s.params), s.value) {
			return covered, nil
		}
	}
	// The path and the query are not repeated, since either may hold a credential.
	return covered, reject(badSignature, 0, "the receipt was not signed for %.20s %.100s with this path, query and "+
		"attribution: one of them was changed, perhaps by a proxy in front of the receiver or by its log",
		covered.Method, covered.Authority)
}

func readAttribution(values []string) (*Receipt, error) {
	if len(values) == 0 {
		return nil, reject(noReceipt, 0, "there is no header %s", attest.Attribution)
	} else if len(values) > 1 {
		return nil, reject(malformed, 0, "there are %d headers %s: give the headers of one request", len(values),
			attest.Attribution)
	}
	d := dictionary(values)
	r := &Receipt{}
	whole := true
	for name, field := range map[string]*string{
		"principal": &r.Principal, "task": &r.Task, "step": &r.Step, "scope": &r.Scope, "action": &r.Action,
	} {
		*field, _ = item[string](d, name)
		whole = whole && *field != ""
	}
	seq, _ := item[int64](d, "seq")
	head, _ := item[[]byte](d, "head")
	id, ref, ok := task.Parse(task.ActionPrefix, r.Action)
	r.Seq = uint64(seq)
	if !whole || !ok || string(id) != r.Task || ref != r.Seq || len(head) != len(r.Head) {
		return nil, reject(malformed, 0, "the header %s is not whole: it has principal, task, step, scope, action, "+
			"seq and head, on one line", attest.Attribution)
	}
	r.Head = [32]byte(head)
	salt, salted := item[[]byte](d, "salt")
	body, digested := item[[]byte](d, "body")
	if salted && len(salt) != len(r.content.Salt) || digested && len(body) != len(r.content.Body) {
		return nil, reject(malformed, 0, "the header %s is not whole: its salt or body is cut short", attest.Attribution)
	}
	copy(r.content.Salt[:], salt)
	copy(r.content.Body[:], body)
	r.content.Streamed, _ = item[bool](d, "streamed")
	return r, nil
}

// dictionary returns an empty one for a header that is malformed or too long.
func dictionary(values []string) *httpsfv.Dictionary {
	if text := strings.Join(values, ", "); len(text) <= maxHeaders {
		if d, err := httpsfv.UnmarshalDictionary([]string{text}); err == nil {
			return d
		}
	}
	return httpsfv.NewDictionary()
}

func member(d *httpsfv.Dictionary, name string) httpsfv.Member {
	m, _ := d.Get(name)
	return m
}

func item[T any](d *httpsfv.Dictionary, name string) (T, bool) {
	i, _ := member(d, name).(httpsfv.Item)
	value, ok := i.Value.(T)
	return value, ok
}

func param[T any](list httpsfv.InnerList, name string) (T, bool) {
	p, _ := list.Params.Get(name)
	value, ok := p.(T)
	return value, ok
}
