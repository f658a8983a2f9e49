package evidence

import (
	"cmp"
	"crypto/ed25519"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/dunglas/httpsfv"

	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/attest"
)

// A Receipt is the gateway's word on one request. It covers neither the query
// nor the body, and is no proof that whoever shows it is the agent.
type Receipt struct {
	// Principal may be a pseudonym.
	Principal, Task, Step, Scope, Action string
	// Seq is the action's position in its task, and Head the hash of the task's history through it.
	Seq  uint64
	Head [32]byte

	// Signed is false only from ParseReceipt, given no signature. The fields below are then empty.
	Signed                  bool
	Method, Authority, Path string
	Created                 time.Time

	text string
}

// String returns the receipt in the form to keep, which [ParseReceipt] and
// `zanjir verify --receipt` read. It holds no other header of the request.
func (r *Receipt) String() string { return r.text }

const (
	maxAge = 5 * time.Minute
	// maxHeaders is the gateway's own limit on a request, with room for what it adds.
	maxHeaders = 128 << 10
)

// VerifyRequest returns the signed receipt on a request that has just arrived,
// no more than five minutes from its making. A rejection is an [*Error].
//
// The request must have the host and the path that the gateway sent. Check that
// Authority is your own, and refuse a repeated Action if a replay would matter.
func VerifyRequest(r *http.Request, keys Keys) (*Receipt, error) {
	// RequestURI survives http.StripPrefix, and keeps the path's bytes.
	receipt, err := verifyReceipt(r.Method, r.Host, cmp.Or(r.RequestURI, r.URL.RequestURI()), r.Header, keys)
	switch {
	case err != nil:
		return nil, err
	case !receipt.Signed:
		return nil, reject(noReceipt, 0, "the request has the header %s, but no signature on it", attest.Attribution)
	case time.Since(receipt.Created).Abs() > maxAge:
		return nil, reject(staleReceipt, 0, "the receipt was made at %s: the request is a replay, or a clock is wrong", receipt.Created.Format(time.RFC3339))
	}
	return receipt, nil
}

func verifyReceipt(method, host, target string, h http.Header, keys Keys) (*Receipt, error) {
	r, err := readAttribution(h.Values(attest.Attribution))
	if err != nil {
		return nil, err
	}
	attribution := strings.TrimSpace(h.Get(attest.Attribution))
	r.text = attest.Attribution + ": " + attribution + "\n"
	pair := attest.Standard
	if h.Get(attest.Aside.Input) != "" {
		pair = attest.Aside
	}
	if !strings.Contains(strings.Join(slices.Concat(h.Values(pair.Input), h.Values(pair.Signature)), ","), attest.Label+"=") {
		return r, nil
	}
	input, _ := member(dictionary(h.Values(pair.Input)), attest.Label).(httpsfv.InnerList)
	signature, _ := item[[]byte](dictionary(h.Values(pair.Signature)), attest.Label)
	if input.Params == nil || len(signature) != ed25519.SignatureSize {
		return nil, reject(malformed, 0, "the receipt's signature is not whole: it needs both %s and %s, each with the member %s", pair.Input, pair.Signature, attest.Label)
	}
	params, _ := httpsfv.Marshal(httpsfv.List{input})
	created, dated := param[int64](input, "created")
	id, _ := param[string](input, "keyid")
	key := slices.IndexFunc(keys.list, func(k attest.Key) bool { return k.ID == id })
	switch {
	case !dated || !strings.HasPrefix(params, attest.Covered+";"):
		return nil, reject(malformed, 0, "the receipt's signature must have created, and cover %s", attest.Covered)
	case method == "" || host == "":
		return nil, reject(malformed, 0, "the receipt's signature covers the request line and Host, so give those too, or give only %s for an unsigned check", attest.Attribution)
	case key < 0:
		return nil, reject(unknownKey, 0, "the receipt is signed by the key with the id %.60q, %s", id, askForKeys)
	}
	r.Signed = true
	r.Method = method
	r.Path = attest.Path(target)
	r.Created = time.Unix(created, 0).UTC()
	// A log does not say which scheme was used, and so which port was the default.
	for _, scheme := range []string{"https", "http"} {
		r.Authority = attest.Authority(scheme, host)
		if ed25519.Verify(keys.list[key].Public, attest.Base(r.Method, r.Authority, r.Path, attribution, params), signature) {
			value, _ := httpsfv.Marshal(httpsfv.NewItem(signature))
			r.text = r.Method + " " + r.Path + " HTTP/1.1\nHost: " + r.Authority + "\n" + r.text +
				"Signature-Input: " + attest.Label + "=" + params + "\nSignature: " + attest.Label + "=" + value + "\n"
			return r, nil
		}
	}
	return nil, reject(badSignature, 0, "the receipt was not signed for %.20s %.100s%.200s with this attribution: "+
		"one of them was changed, perhaps by a proxy in front of the receiver", r.Method, r.Authority, r.Path)
}

func readAttribution(values []string) (*Receipt, error) {
	if len(values) == 0 {
		return nil, reject(noReceipt, 0, "there is no header %s", attest.Attribution)
	} else if len(values) > 1 {
		return nil, reject(malformed, 0, "there are %d headers %s: give the headers of one request", len(values), attest.Attribution)
	}
	d := dictionary(values)
	r := &Receipt{}
	whole := true
	for name, field := range map[string]*string{"principal": &r.Principal, "task": &r.Task, "step": &r.Step, "scope": &r.Scope, "action": &r.Action} {
		*field, _ = item[string](d, name)
		whole = whole && *field != ""
	}
	seq, _ := item[int64](d, "seq")
	head, _ := item[[]byte](d, "head")
	id, ref, ok := task.Parse(task.ActionPrefix, r.Action)
	r.Seq = uint64(seq)
	if !whole || !ok || string(id) != r.Task || ref != r.Seq || len(head) != len(r.Head) {
		return nil, reject(malformed, 0, "the header %s is not whole: it has principal, task, step, scope, action, seq and head, on one line", attest.Attribution)
	}
	r.Head = [32]byte(head)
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
