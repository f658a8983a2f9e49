package gateway

import (
	"encoding/base64"
	"net/http"
	"strings"

	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/token"
)

// dropOwnHeaders removes Zanjir-* headers, which only the gateway may send. Some
// servers read an underscore as a dash.
func dropOwnHeaders(h http.Header) {
	for name := range h {
		if len(name) > 7 && strings.EqualFold(name[:6], "Zanjir") && (name[6] == '-' || name[6] == '_') {
			delete(h, name)
		}
	}
}

const advice = " holds a zanjir token or key, which must not go upstream: send the token only as the door asks"

// leak refuses a request that would carry a token or a key upstream.
func leak(r *http.Request) *refusal.Error {
	if token.In(r.URL.Host) || token.In(r.URL.Path) || token.In(r.URL.RawQuery) || token.In(r.Method) {
		return refusal.New(refusal.TokenLeak, "the URL"+advice)
	}
	return leakIn(r.Header)
}

func leakIn(h http.Header) *refusal.Error {
	for name, values := range h {
		for _, v := range values {
			if token.In(v) || len(name) > 32 && token.In(strings.ToLower(name)) || token.In(decodeBasic(v)) {
				return refusal.New(refusal.TokenLeak, "the header %s"+advice, token.Mask(strings.ToLower(name)))
			}
		}
	}
	return nil
}

func decodeBasic(value string) string {
	const scheme = "Basic "
	if len(value) <= len(scheme) || !strings.EqualFold(value[:len(scheme)], scheme) {
		return ""
	}
	decoded, _ := base64.StdEncoding.DecodeString(strings.TrimSpace(value[len(scheme):]))
	return string(decoded)
}

// checkHopByHop refuses a request whose body would go upstream without the
// headers by which it was read here.
func checkHopByHop(h http.Header) *refusal.Error {
	for _, value := range h["Connection"] {
		for name := range strings.SplitSeq(value, ",") {
			name = strings.TrimSpace(name)
			if strings.EqualFold(name, "Content-Type") || strings.EqualFold(name, "Content-Encoding") {
				return refusal.New(refusal.AmbiguousRequest, "Connection names %s, so the upstream would read the body without it: leave it out of Connection", name)
			}
		}
	}
	return nil
}
