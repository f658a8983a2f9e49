package preset

import (
	"cmp"
	"slices"
	"strings"
)

var github = Preset{
	Name: "github", Summary: "GitHub's REST API under its own permission names, and GraphQL",
	URL: "https://api.github.com", Placeholders: []string{"GH_TOKEN", "GITHUB_TOKEN"},
	Secret: "github-token", Asks: "a GitHub token",
	Names:  []string{"owner", "repo", "org", "user"},
	Coding: []string{"downloads.read"}, AnyRepository: []string{"graphql.read"},
	ByRepository: []string{
		"metadata.read", "contents.read", "issues.read", "pull_requests.read", "checks.read", "statuses.read", "actions.read",
	},
	Mask: []string{
		"temp_clone_token", "tempCloneToken", "temp_download_token", "download_url?", "tarballUrl?", "zipballUrl?",
	},
	GitHubAPI: true,
	Reads:     []string{"metadata.read"}, Explicit: []string{"runner_tokens.write"},
	Routes: githubRoutes,
}

func githubRoutes() []Route {
	operations := map[string]string{"query": "graphql.read", "mutation": "graphql.write"}
	// The links to further pages name a repository or an organization by number.
	byNumber := slices.DeleteFunc(
		slices.Concat(under("/repositories/{repository_id}", repositoryFamilies), under("/organizations/{org_id}", organizationFamilies)),
		func(r Route) bool { return !strings.HasPrefix(r.Match, "GET ") })
	return slices.Concat(
		under("/repos/{owner}/{repo}", repositoryFamilies), under("/orgs/{org}", organizationFamilies), under("", otherFamilies), byNumber,
		[]Route{{Match: "POST /graphql", By: "graphql", Cases: operations}, {Match: "GET /graphql", By: "graphql", Cases: operations}},
		scoped("contents.read", nil, "GET https://raw.githubusercontent.com/{owner}/{repo}/{rest...}",
			"GET https://codeload.github.com/{owner}/{repo}/{rest...}"),
		scoped("contents.write", nil, "POST https://uploads.github.com/repos/{owner}/{repo}/releases/{id}/assets"),
		// These links are signed for one file, by an answer that was itself judged.
		bare(scoped("downloads.read", nil, "GET https://release-assets.githubusercontent.com/{rest...}",
			"GET https://objects.githubusercontent.com/{rest...}")),
	)
}

// A family gives one of GitHub's permissions to operations, which are parted by spaces.
//
// An operation is METHOD,METHOD:path, or a bare path for GET. "." is the root
// itself, and (a|b) stands for each alternative. A read that ends in + takes all
// below it too. A write never does, since what GitHub adds there may need another permission.
type family struct{ permission, reads, writes string }

// under returns the routes of families below a root.
func under(root string, families []family) (routes []Route) {
	add := func(scope, operations string) {
		for operation := range strings.FieldsSeq(operations) {
			methods, paths, named := strings.Cut(operation, ":")
			if !named {
				methods = "GET"
				paths = operation
			}
			for _, path := range alternatives(strings.Replace(paths, "+", "/{rest...}", 1)) {
				path = cmp.Or(strings.TrimSuffix(root+"/"+path, "/."), "/")
				for method := range strings.SplitSeq(methods, ",") {
					route := Route{Match: method + " " + path, Scope: scope}
					if strings.HasPrefix(scope, "secret_scanning_alerts.") {
						route.Mask = []string{"secret"}
					}
					routes = append(routes, route)
				}
			}
		}
	}
	for _, f := range families {
		add(f.permission+".read", f.reads)
		add(f.permission+".write", f.writes)
	}
	return routes
}

// alternatives expands each (a|b) in a text.
func alternatives(text string) (all []string) {
	before, rest, found := strings.Cut(text, "(")
	if !found {
		return []string{text}
	}
	choices, after, _ := strings.Cut(rest, ")")
	for choice := range strings.SplitSeq(choices, "|") {
		all = append(all, alternatives(before+choice+after)...)
	}
	return all
}
