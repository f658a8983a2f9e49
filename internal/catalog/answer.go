package catalog

import (
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/zanjir/zanjir/internal/credential/mask"
)

// Masked names the members of the call's answer that hold a credential, by whatever name the call gives them.
func (call *Call) Masked() []string {
	names := slices.Clip(call.declaredMasks())
	for _, name := range names {
		field, onlyQuery := strings.CutSuffix(name, mask.QuerySuffix)
		for _, alias := range call.aliases[field] {
			if onlyQuery {
				alias += mask.QuerySuffix
			}
			names = append(names, alias)
		}
	}
	return names
}

// declaredMasks are those of the service and the route. A route whose scope
// must be named, as one that mints is, masks only what it lists itself.
func (call *Call) declaredMasks() []string {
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
