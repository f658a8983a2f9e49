package catalog

import (
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// Masked names the members of the call's answer that hold a credential. A route
// whose scope must be named, as one that mints is, masks only what it lists itself.
func (call *Call) Masked() []string {
	if call.Service == nil {
		return nil
	}
	var own []string
	if rt := call.route; rt != nil {
		own = rt.Mask
		if rt.Explicit || slices.Contains(rt.ExplicitScopes, call.Scope) && call.Unrouted == nil {
			return own
		}
	}
	if slices.Contains([]string{"sts", "iam", "cognito-identity", "eks-auth"}, call.Credential().SignsAs()) {
		return slices.Concat(own, call.Service.Mask, []string{"SecretAccessKey", "secretAccessKey", "SecretKey", "SessionToken", "sessionToken"})
	}
	return slices.Concat(own, call.Service.Mask)
}

// numberedPage matches a link to another page in which GitHub has put a number for a name.
var numberedPage = regexp.MustCompile(`<(https?://[^/>]+)(?:/api/v3)?/(?:repositories|organizations|user)/\d+/[^?>]*\?`)

// MendAnswer removes from an answer's headers the logins that would outlive the
// grant, and keeps its links to further pages within the grant's limits.
func (call *Call) MendAnswer(h http.Header) {
	if call.Service == nil {
		return
	}
	if call.Credential() != nil {
		h.Del("Set-Cookie")
	}
	if !call.Service.Preset.GitHubAPI {
		return
	}
	for i, link := range h["Link"] {
		h["Link"][i] = numberedPage.ReplaceAllString(link, "<${1}"+strings.ReplaceAll(call.Path, "$", "$$")+"?")
	}
	// The gateway puts the credential on that request, so it needs no token of its own.
	if u, err := url.Parse(h.Get("Location")); err == nil && u.Host == "codeload.github.com" && call.Credential() != nil {
		u.RawQuery = ""
		h.Set("Location", u.String())
	}
}
