package preset

import (
	"slices"
	"strings"
)

var github = Preset{
	Name: "github", Summary: "GitHub's REST API under its own permission names, and GraphQL",
	URL: "https://api.github.com", Placeholders: []string{"GH_TOKEN", "GITHUB_TOKEN"},
	Secret: "github-token", Asks: "a GitHub token",
	Names: []string{"owner", "repo", "org", "user"},
	Coding: []string{
		"metadata.read", "contents.read", "issues.read", "pull_requests.read",
		"checks.read", "statuses.read", "actions.read", "graphql.read",
	},
	Routes: githubRoutes,
}

// A family gives one of GitHub's permissions to paths, which are parted by
// spaces. GET on a path is the permission's read, and any other method its write.
// A path that ends in + stands for all below it too, and "." for the root itself.
// METHOD:path names one method, with ! after it where a GET takes the write
// permission, and ? where a POST changes nothing. The most specific path wins.
type family struct{ permission, paths string }

var repositoryFamilies = []family{
	{"metadata", `GET:. GET:collaborators+ GET:comments+ GET:commits/{ref}/comments GET:contributors GET:events GET:forks
		GET:languages GET:license GET:rules/branches+ GET:rulesets GET:rulesets/{id} GET:stargazers GET:stats+
		GET:subscribers GET:tags GET:topics GET:private-vulnerability-reporting`},
	{"administration", `. collaborators+ POST:forks topics rulesets+ GET:rulesets/rule-suites private-vulnerability-reporting
		actions/permissions+ actions/runners+ autolinks+ automated-security-fixes branches/{branch}/protection+
		code-scanning/default-setup interaction-limits invitations+ keys+ tags/protection+ teams traffic+ transfer
		vulnerability-alerts environments/{environment} environments/{environment}/deployment-branch-policies+
		environments/{environment}/deployment_protection_rules+ POST:generate
		GET!:branches/{branch}/protection/restrictions/apps`},
	{"contents", `contents/{path...} GET:readme+ git+ GET:commits GET:commits/{ref} GET:commits/{ref}/branches-where-head
		GET:compare+ GET:branches GET:branches/{branch} POST:branches/{branch}/rename POST:merges POST:merge-upstream
		PUT:pulls/{number}/merge releases+ GET:tarball+ GET:zipball+ POST:dispatches comments+ commits/{ref}/comments
		GET:activity GET:codeowners/errors GET:community/profile dependency-graph+ import+`},
	{"issues", `issues issues/{number}+ issues/comments+ GET:issues/events+ labels+ milestones+ GET:assignees+`},
	{"pull_requests", `pulls pulls/{number}+ pulls/comments+ GET:commits/{ref}/pulls`},
	{"checks", `check-runs+ check-suites+ GET:commits/{ref}/check-runs GET:commits/{ref}/check-suites`},
	{"statuses", `statuses+ GET:commits/{ref}/status GET:commits/{ref}/statuses`},
	{"actions", `actions/artifacts+ actions/cache+ actions/caches+ actions/jobs+ actions/runs+ actions/workflows+ actions/oidc+
		GET:environments GET:environments/{environment}`},
	{"deployments", `deployments+ POST:actions/runs/{id}/pending_deployments POST:actions/runs/{id}/deployment_protection_rule`},
	{"secrets", `actions/secrets+ GET!:actions/secrets/{secret} GET:actions/secrets/public-key GET:actions/organization-secrets`},
	{"actions_variables", `actions/variables+ GET:actions/organization-variables`},
	{"environments", `environments/{environment}/secrets+ environments/{environment}/variables+`},
	{"pages", `pages+ GET!:pages/health`},
	{"repository_hooks", `hooks+`},
	{"repository_projects", `projects`},
	{"repository_advisories", `security-advisories+`},
	{"repository_custom_properties", `properties/values`},
	{"attestations", `attestations+`},
	{"security_events", `code-scanning/alerts+ code-scanning/analyses+ code-scanning/sarifs+`},
	{"secret_scanning_alerts", `secret-scanning+`},
	{"vulnerability_alerts", `dependabot/alerts+`},
	{"dependabot_secrets", `dependabot/secrets+`},
	{"notifications", `notifications`},
	{"watching", `subscription`},
}

var organizationFamilies = []family{
	{"metadata", `GET:. GET:repos GET:events`},
	{"administration", `POST:repos`},
	{"members", `members+ memberships+ public_members+ outside_collaborators+ invitations+ GET:failed_invitations teams+ team/{team_id}+
		GET!:team-sync+ GET!:teams/{team}/team-sync+ GET!:team/{team_id}/team-sync+`},
	{"team_discussions", `teams/{team}/discussions+ team/{team_id}/discussions+`},
	{"organization_administration", `. actions/permissions+ actions/cache+ GET:installations interaction-limits rulesets+ GET:settings/billing+`},
	{"organization_hooks", `hooks+`},
	{"organization_projects", `projects`},
	{"organization_secrets", `actions/secrets+`},
	{"organization_actions_variables", `actions/variables+`},
	{"organization_dependabot_secrets", `dependabot/secrets+`},
	{"organization_self_hosted_runners", `actions/runners+ actions/runner-groups+`},
	{"organization_user_blocking", `blocks+`},
	{"security_events", `GET:code-scanning/alerts`},
	{"secret_scanning_alerts", `GET:secret-scanning/alerts`},
	{"vulnerability_alerts", `GET:dependabot/alerts`},
}

var otherFamilies = []family{
	{"metadata", `GET:. GET:codes_of_conduct+ GET:emojis GET:events GET:feeds GET:gitignore/templates+ GET:licenses+ GET:meta
		GET:octocat GET:rate_limit GET:versions GET:zen POST?:markdown POST?:markdown/raw GET:organizations GET:repositories
		GET:installation/repositories GET:user GET:user/repos GET:user/orgs GET:users GET:users/{user} GET:users/{user}/repos
		GET:users/{user}/orgs GET:users/{user}/followers GET:users/{user}/following+ GET:users/{user}/keys
		GET:users/{user}/gpg_keys GET:users/{user}/starred GET:users/{user}/subscriptions GET:users/{user}/events+
		GET:users/{user}/received_events+ GET:networks/{owner}/{repo}/events`},
	// GitHub asks no permission for these, yet they find the code and issues of any repository that the token can read.
	{"search", `GET:search+`},
	{"issues", `GET:issues GET:user/issues`},
	{"administration", `POST:user/repos user/repository_invitations+`},
	{"members", `teams/{team_id}+ GET!:teams/{team_id}/team-sync+ user/memberships/orgs+ GET:user/teams`},
	{"team_discussions", `teams/{team_id}/discussions+`},
	{"repository_projects", `projects+`},
	{"profile", `PATCH:user user/social_accounts`},
	{"emails", `user/emails user/email/visibility GET:user/public_emails`},
	{"followers", `GET:user/followers user/following+`},
	{"keys", `user/keys+`},
	{"gpg_keys", `user/gpg_keys+`},
	{"blocking", `user/blocks+`},
	{"starring", `GET:user/starred user/starred/{owner}/{repo}`},
	{"watching", `GET:user/subscriptions`},
	{"notifications", `notifications+`},
	{"gists", `gists+`},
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
	)
}

// under returns the routes of families below a root. A rule that names its
// method takes that method from a rule for the same path that does not.
func under(root string, families []family) (routes []Route) {
	index := map[string]int{}
	add := func(match, scope string, named bool) {
		if i, ok := index[match]; !ok {
			index[match] = len(routes)
			routes = append(routes, Route{Match: match, Scope: scope})
		} else if named {
			routes[i].Scope = scope
		}
	}
	for _, f := range families {
		read := f.permission + ".read"
		write := f.permission + ".write"
		for rule := range strings.FieldsSeq(f.paths) {
			method, path, named := strings.Cut(rule, ":")
			if !named {
				path = rule
			}
			path = root + "/" + strings.Replace(path, "+", "/{rest...}", 1)
			if path == "/." {
				path = "/"
			}
			path = " " + strings.TrimSuffix(path, "/.")
			switch {
			case !named:
				add("GET"+path, read, false)
				add("*"+path, write, false)
			case method == "GET" || method == "POST?":
				add(strings.TrimSuffix(method, "?")+path, read, true)
			default:
				add(strings.TrimSuffix(method, "!")+path, write, true)
			}
		}
	}
	return routes
}
