package preset

import "slices"

var githubGit = Preset{
	Name: "github-git", Summary: "git fetch and push over HTTPS, by repository",
	URL: "https://github.com", Git: true, Shared: true,
	Secret: "github-token", Asks: "a GitHub token", BasicUser: "x-access-token",
	Names: []string{"owner", "repo"}, Optional: map[string]string{"repo": ".git"},
	Reads: []string{"fetch"}, ByRepository: []string{"fetch"},
	Routes: func() []Route {
		const repo = " /{owner}/{repo}/"
		return slices.Concat(
			[]Route{
				// Discovery has the scope of what it begins, so a push is denied before anything is packed.
				{Match: "GET" + repo + "info/refs", By: "query.service", Cases: map[string]string{"git-upload-pack": "fetch", "git-receive-pack": "push"}},
				{Match: "POST" + repo + "info/lfs/objects/batch", By: "body.operation", Cases: map[string]string{"download": "fetch", "upload": "push"}},
			},
			scoped("fetch", nil, "POST"+repo+"git-upload-pack", "GET"+repo+"archive/{rest...}"),
			// GitHub takes no token here, and answers a HEAD that has one with a link that fails.
			bare(scoped("fetch", nil, "GET"+repo+"releases/download/{rest...}", "GET"+repo+"releases/latest/download/{rest...}")),
			scoped("push", nil, "POST"+repo+"git-receive-pack", "*"+repo+"info/lfs/locks/{rest...}"),
		)
	},
}
