// Package preset describes well-known APIs, so that nobody has to write their
// routes. It is data: the catalog checks a preset as it checks a user's file.
//
// A preset lists what it knows. Any other path has no route, and so is denied.
package preset

import "slices"

// A Preset is a service but for its name and its credential's value.
type Preset struct {
	Name, Summary string
	URL           string
	Placeholders  []string
	// Secret is the usual name of the stored credential, and Asks says what that is.
	Secret, Asks string
	// Header is where the credential goes. Without one, it is a bearer token.
	Header string
	// BasicUser, if set, is the user with which any token is sent as a Basic password.
	BasicUser string
	// Names are the path parameters that the API compares without regard to letter case.
	Names []string
	// Optional maps one of Names to an ending that makes no difference to it.
	Optional map[string]string
	// Reads lists the scopes that only read although their methods do not say so.
	Reads []string
	// Explicit lists the scopes that no wildcard includes.
	Explicit []string
	// Coding lists its scopes in the profile coding, and CodingWeb what an agent needs of other hosts.
	Coding, CodingWeb []string
	// Git is set for a host of repositories, whose SSH remotes a launcher turns into HTTPS ones.
	Git bool
	// OwnLogin is set if an agent that signs in by itself needs more than one with a key.
	OwnLogin *OwnLogin
	Routes   func() []Route
}

// OwnLogin is what a service without a credential needs, so that an agent's own goes through.
type OwnLogin struct {
	// CodingWeb is added to the preset's. It lets the agent renew its login.
	CodingWeb []string
	// Companion is the preset of another host, which the agent calls when it is signed in.
	Companion string
}

// A Route is as in the configuration, but its scopes lack the service's name.
type Route struct {
	Match, Scope string
	Fields       map[string]string
	// By and Cases choose the scope by a value in the request, in place of Scope.
	By    string
	Cases map[string]string
	// ModelAPI is set on a route whose answer is a model's.
	ModelAPI string
}

// All lists the presets.
func All() []Preset { return []Preset{github, githubGit, anthropic, openai, chatgpt} }

// Names lists the presets' names.
func Names() (names []string) {
	for _, p := range All() {
		names = append(names, p.Name)
	}
	return names
}

// Find returns the preset with a name.
func Find(name string) (Preset, bool) {
	if i := slices.Index(Names(), name); i >= 0 {
		return All()[i], true
	}
	return Preset{}, false
}

// scoped returns routes that share a scope and fields.
func scoped(scope string, fields map[string]string, matches ...string) (routes []Route) {
	for _, match := range matches {
		routes = append(routes, Route{Match: match, Scope: scope, Fields: fields})
	}
	return routes
}
