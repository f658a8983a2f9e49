package preset

// These writes are the same for a repository and an organization.
const (
	secretWrites   = `PUT,DELETE:actions/secrets/{secret}`
	variableWrites = `POST:actions/variables PATCH,DELETE:actions/variables/{variable}`
	hookWrites     = `POST:hooks PATCH,DELETE:hooks/{id} PATCH:hooks/{id}/config
		POST:hooks/{id}/(pings|tests|deliveries/{delivery}/attempts)`
	runnerWrites = `DELETE:actions/runners/{id}(|/labels/{label}) POST,PUT,DELETE:actions/runners/{id}/labels`
	// runnerTokens mint a credential, which outlives the grant.
	runnerTokens  = `POST:actions/runners/(registration-token|remove-token|generate-jitconfig)`
	rulesetWrites = `POST:rulesets PUT,DELETE:rulesets/{id}`
	limitWrites   = `PUT,DELETE:interaction-limits(|/pulls/bypass-list) PATCH:interaction-limits/pulls/creation-cap`
	policyWrites  = `PUT:actions/permissions(|/workflow|/selected-actions|/artifact-and-log-retention)
		PUT:actions/permissions/fork-pr-(contributor-approval|workflows-private-repos)`
)

// reactions returns the writes to the reactions on something.
func reactions(path string) string {
	return " POST:" + path + "/reactions DELETE:" + path + "/reactions/{reaction} "
}

var repositoryFamilies = []family{
	{"metadata", `. collaborators+ comments+ commits/{ref...}/comments contributors events forks languages license
		rules/branches+ rulesets rulesets/{id} stargazers+ stats+ subscribers tags topics private-vulnerability-reporting
		hash-algorithm issue-types`, ``},
	{"administration", `rulesets/rule-suites+ rulesets/{id}/history+ actions/(permissions|runners|policies)+ autolinks+
		automated-security-fixes branches/{branch...}/protection(|/enforce_admins|/restrictions)
		branches/{branch...}/protection/required_(pull_request_reviews|signatures|status_checks|status_checks/contexts)
		branches/{branch...}/protection/restrictions/(teams|users) code-scanning/(default-setup|ai-scan)
		code-quality/setup code-security-configuration copilot/cloud-agent/configuration immutable-releases
		interaction-limits+ invitations+ keys+ tags/protection+ teams traffic+ vulnerability-alerts
		environments/{environment}/(deployment-branch-policies|deployment_protection_rules)+`,
		`PATCH,DELETE:. PUT,DELETE:collaborators/{user} POST:(forks|transfer|generate) PUT:topics
		PUT,DELETE:(private-vulnerability-reporting|automated-security-fixes|vulnerability-alerts|immutable-releases)
		PUT:actions/permissions/access POST:actions/policies PUT,DELETE:actions/policies/{id}
		PUT:actions/cache/(retention|storage)-limit
		POST:(autolinks|keys|tags/protection) DELETE:(autolinks|keys|tags/protection)/{id} PATCH,DELETE:invitations/{id}
		PUT,DELETE:branches/{branch...}/protection DELETE:branches/{branch...}/protection/restrictions
		POST,DELETE:branches/{branch...}/protection/(enforce_admins|required_signatures)
		PATCH,DELETE:branches/{branch...}/protection/required_(pull_request_reviews|status_checks)
		POST,PUT,DELETE:branches/{branch...}/protection/required_status_checks/contexts
		POST,PUT,DELETE:branches/{branch...}/protection/restrictions/(apps|teams|users)
		GET:branches/{branch...}/protection/restrictions/apps
		PATCH:(code-scanning/default-setup|code-scanning/ai-scan|code-quality/setup) PUT,DELETE:environments/{environment}
		POST:environments/{environment}/(deployment-branch-policies|deployment_protection_rules)
		PUT,DELETE:environments/{environment}/deployment-branch-policies/{id}
		DELETE:environments/{environment}/deployment_protection_rules/{id} ` +
			runnerWrites + " " + rulesetWrites + " " + limitWrites + " " + policyWrites},
	{"runner_tokens", ``, runnerTokens},
	{"contents", `contents/{path...} readme+ git+ commits commits/{ref...}(|/branches-where-head) compare+ branches
		branches/{branch...} releases+ tarball+ zipball+ activity codeowners/errors community/profile dependency-graph+ import+`,
		`PUT,DELETE:contents/{path...} POST:git/(blobs|commits|refs|tags|trees) PATCH,DELETE:git/refs/{ref...}
		POST:(branches/{branch...}/rename|merges|merge-upstream|dispatches|dependency-graph/snapshots)
		PUT:pulls/{number}/merge(|-async) POST:releases(|/generate-notes|/{id}/assets) PATCH,DELETE:releases(|/assets)/{id}
		PATCH,DELETE:comments/{id} POST:commits/{ref...}/comments PUT,PATCH,DELETE:import PATCH:import/(lfs|authors/{id})
		POST:code-scanning/alerts/{number}/autofix/commits` + reactions("(comments|releases)/{id}")},
	{"issues", `issues issues/{number}+ issues/comments+ issues/events+ labels+ milestones+ assignees+`,
		`POST:(issues|labels|milestones) PATCH:issues/{number}(|/sub_issues/priority)
		PATCH,DELETE:(issues/comments/{id}|labels/{label}|milestones/{id})
		PUT,DELETE:issues/(comments/{id}/pin|{number}/lock) POST,DELETE:issues/{number}/assignees
		POST:issues/{number}/(comments|sub_issues|relates_to|dependencies/blocked_by)
		POST:issues/{number}/suggestions/{id}/(approve|dismiss)
		POST,PUT,DELETE:issues/{number}/labels POST,PUT:issues/{number}/issue-field-values
		DELETE:issues/{number}/(sub_issue|labels/{label})
		DELETE:issues/{number}/(relates_to|dependencies/blocked_by|issue-field-values)/{id}` +
			reactions("issues/({number}|comments/{id})")},
	{"pull_requests", `pulls pulls/{number}+ pulls/comments+ commits/{ref...}/pulls stacks+`,
		`POST:pulls PATCH:pulls/{number} PATCH,DELETE:pulls/comments/{id} POST,DELETE:pulls/{number}/requested_reviewers
		POST:pulls/{number}/(comments|comments/{id}/replies|reviews|reviews/{id}/events|requested_reviewers/rerequest)
		PUT,DELETE:pulls/{number}/reviews/{id} PUT:pulls/{number}/(reviews/{id}/dismissals|update-branch)
		POST:stacks(|/{id}/add|/{id}/unstack)` + reactions("pulls/comments/{id}")},
	{"checks", `check-runs+ check-suites+ commits/{ref...}/check-(runs|suites)`,
		`POST:check-(runs|suites)(|/{id}/rerequest) PATCH:check-(runs/{id}|suites/preferences)`},
	{"statuses", `statuses+ commits/{ref...}/(status|statuses)`, `POST:statuses/{ref}`},
	{"actions", `actions/(artifacts|cache|caches|concurrency_groups|jobs|runs|workflows|oidc)+ environments(|/{environment})`,
		`DELETE:actions/(artifacts/{id}|caches|caches/{id}|runs/{id}|runs/{id}/logs) PUT:actions/oidc/customization/sub
		POST:actions/jobs/{id}/rerun POST:actions/runs/{id}/(approve|cancel|force-cancel|rerun|rerun-failed-jobs)
		PUT:actions/workflows/{workflow}/(enable|disable) POST:actions/workflows/{workflow}/dispatches`},
	{"deployments", `deployments+`, `POST:deployments(|/{id}/statuses) DELETE:deployments/{id}
		POST:actions/runs/{id}/(pending_deployments|deployment_protection_rule)`},
	{"secrets", `actions/secrets(|/public-key) actions/organization-secrets`, `GET:actions/secrets/{secret} ` + secretWrites},
	{"actions_variables", `actions/variables+ actions/organization-variables`, variableWrites},
	{"agent_secrets", `agents/secrets+ agents/organization-secrets`, `PUT,DELETE:agents/secrets/{secret}`},
	{"agent_variables", `agents/variables+ agents/organization-variables`,
		`POST:agents/variables PATCH,DELETE:agents/variables/{variable}`},
	{"codespaces", `codespaces(|/devcontainers|/machines|/new|/permissions_check)`, `POST:(|pulls/{number}/)codespaces`},
	{"codespaces_secrets", `codespaces/secrets+`, `PUT,DELETE:codespaces/secrets/{secret}`},
	{"environments", `environments/{environment}/(secrets|variables)+`, `PUT,DELETE:environments/{environment}/secrets/{secret}
		POST:environments/{environment}/variables PATCH,DELETE:environments/{environment}/variables/{variable}`},
	{"pages", `pages+`, `GET:pages/health POST,PUT,DELETE:pages POST:pages/(builds|deployments|deployments/{id}/cancel)`},
	{"repository_hooks", `hooks+`, hookWrites},
	{"repository_projects", `projects`, `POST:projects`},
	{"repository_advisories", `security-advisories+`,
		`POST:security-advisories(|/reports|/{id}/cve|/{id}/forks) PATCH:security-advisories/{id}`},
	{"repository_custom_properties", `properties/values`, `PATCH:properties/values`},
	{"attestations", `attestations+`, `POST:attestations`},
	{"security_events", `code-scanning/(alerts|analyses|sarifs|codeql/databases)+ code-quality/findings+`,
		`PATCH:code-scanning/alerts/{number} POST:code-scanning/(sarifs|alerts/{number}/autofix)
		DELETE:code-scanning/(analyses|codeql/databases)/{id}`},
	{"secret_scanning_alerts", `secret-scanning+`, `PATCH:secret-scanning/(alerts|custom-patterns)/{id}
		POST,DELETE:secret-scanning/custom-patterns POST:secret-scanning/push-protection-bypasses`},
	{"vulnerability_alerts", `dependabot/alerts+`, `PATCH:dependabot/alerts/{number}`},
	{"dependabot_secrets", `dependabot/secrets+`, `PUT,DELETE:dependabot/secrets/{secret}`},
	{"notifications", `notifications`, `PUT:notifications`},
	{"watching", `subscription`, `PUT,DELETE:subscription`},
}

// teamWrites returns the writes to a team at a path.
func teamWrites(team string) string {
	return " PATCH,DELETE:" + team + " PUT,DELETE:" + team + "/(members/{user}|memberships/{user}|projects/{id})" +
		" PUT,DELETE:" + team + "/repos/{owner}/{repo} GET:" + team + "/team-sync+ "
}

// selected returns the writes to the repositories that may use an organization's secret, variable or group.
func selected(path string) string {
	return " PUT:" + path + "/repositories PUT,DELETE:" + path + "/repositories/{repository} "
}

var organizationFamilies = []family{
	{"metadata", `. repos events`, ``},
	{"administration", ``, `POST:repos`},
	{"members", `(members|memberships|public_members|outside_collaborators|invitations|teams|team/{team_id})+ failed_invitations`,
		`POST:(invitations|teams) DELETE:(invitations/{id}|members/{user}) GET:team-sync+
		PUT,DELETE:(memberships|public_members|outside_collaborators)/{user}` + teamWrites("(teams/{team}|team/{team_id})")},
	{"team_discussions", `(teams/{team}|team/{team_id})/discussions+`, ``},
	{"organization_administration", `actions/(permissions|cache)+ installations interaction-limits+ rulesets+ settings/billing+`,
		`PATCH,DELETE:. PUT:actions/permissions/self-hosted-runners ` + rulesetWrites + " " + limitWrites + " " + policyWrites +
			selected("actions/permissions(|/self-hosted-runners)")},
	{"organization_hooks", `hooks+`, hookWrites},
	{"organization_projects", `projects`, `POST:projects`},
	{"organization_secrets", `actions/secrets+`, secretWrites + selected("actions/secrets/{secret}")},
	{"organization_actions_variables", `actions/variables+`, variableWrites + selected("actions/variables/{variable}")},
	{"organization_dependabot_secrets", `dependabot/secrets+`,
		`PUT,DELETE:dependabot/secrets/{secret}` + selected("dependabot/secrets/{secret}")},
	{"organization_self_hosted_runners", `actions/(runners|runner-groups)+`, `POST:actions/runner-groups
		PATCH,DELETE:actions/runner-groups/{id} PUT:actions/runner-groups/{id}/runners
		PUT,DELETE:actions/runner-groups/{id}/runners/{runner} ` + runnerWrites + selected("actions/runner-groups/{id}")},
	{"runner_tokens", ``, runnerTokens},
	{"organization_user_blocking", `blocks+`, `PUT,DELETE:blocks/{user}`},
	{"security_events", `code-scanning/alerts`, ``},
	{"secret_scanning_alerts", `secret-scanning/alerts`, ``},
	{"vulnerability_alerts", `dependabot/alerts`, ``},
}

var otherFamilies = []family{
	{"metadata", `. codes_of_conduct+ emojis events feeds gitignore/templates+ licenses+ meta octocat rate_limit versions zen
		POST:markdown(|/raw) organizations repositories installation/repositories user(|/repos|/orgs) users users/{user}
		users/{user}/(repos|orgs|followers|keys|gpg_keys|starred|subscriptions)
		users/{user}/(following|events|received_events)+ networks/{owner}/{repo}/events`, ``},
	// GitHub asks no permission for these, yet they find the code and issues of any repository that the token can read.
	{"search", `search+`, ``},
	{"issues", `issues user/issues`, ``},
	{"administration", `user/repository_invitations+`, `POST:user/repos PATCH,DELETE:user/repository_invitations/{id}`},
	{"members", `teams/{team_id}+ user/memberships/orgs+ user/teams`,
		`PATCH:user/memberships/orgs/{org}` + teamWrites("teams/{team_id}")},
	{"team_discussions", `teams/{team_id}/discussions+`, ``},
	{"repository_projects", `projects+`, ``},
	{"profile", `user/social_accounts`, `PATCH:user POST,DELETE:user/social_accounts`},
	{"emails", `user/(emails|public_emails)`, `POST,DELETE:user/emails PATCH:user/email/visibility`},
	{"followers", `user/followers user/following+`, `PUT,DELETE:user/following/{user}`},
	{"keys", `user/keys+`, `POST:user/keys DELETE:user/keys/{id}`},
	{"gpg_keys", `user/gpg_keys+`, `POST:user/gpg_keys DELETE:user/gpg_keys/{id}`},
	{"blocking", `user/blocks+`, `PUT,DELETE:user/blocks/{user}`},
	{"starring", `user/starred(|/{owner}/{repo})`, `PUT,DELETE:user/starred/{owner}/{repo}`},
	{"watching", `user/subscriptions`, ``},
	{"notifications", `notifications+`,
		`PUT:notifications PATCH,DELETE:notifications/threads/{id} PUT,DELETE:notifications/threads/{id}/subscription`},
	{"gists", `gists+`, `POST:gists(|/{id}/comments|/{id}/forks) PATCH,DELETE:gists/{id}(|/comments/{comment})
		PUT,DELETE:gists/{id}/star`},
}
