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
	// Coding lists its scopes in the profile coding. That has ByRepository too, which it can
	// hold to one repository, and AnyRepository, which it can only leave out.
	Coding, ByRepository, AnyRepository []string
	// Mask names the members of its answers that hold a credential.
	Mask []string
	// Shared leaves the other pages under URL to the built-in scopes.
	Shared bool
	// Git is set for a host of repositories, whose SSH remotes a launcher turns into HTTPS ones.
	Git bool
	// GitHubAPI says that its answers have GitHub's links and redirects.
	GitHubAPI bool
	Routes    func() []Route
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
	// ModelRequest is set on any other route that takes a model's request.
	ModelRequest bool
	// Uploads lets such a route take a multipart form too.
	Uploads bool
	// Bare sends it without the credential. OwnLogin leaves it out of a service that has one.
	Bare, OwnLogin bool
	// Region, if set, leaves it out in any other.
	Region string
	Mask   []string
}

// bare returns routes that are sent without the service's credential.
func bare(routes []Route) []Route {
	for i := range routes {
		routes[i].Bare = true
	}
	return routes
}

// ownLogin returns routes that only an agent which signs in by itself needs.
func ownLogin(lists ...[]Route) []Route {
	routes := bare(slices.Concat(lists...))
	for i := range routes {
		routes[i].OwnLogin = true
	}
	return routes
}

// All lists the presets.
func All() []Preset { return []Preset{github, githubGit, anthropic, openai, gemini, aws} }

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
