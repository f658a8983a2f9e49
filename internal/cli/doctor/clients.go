package doctor

import (
	"context"
	"os"
	"os/exec"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
)

// A client is a program, and the arguments with which it fetches the URL that is added to them.
type client struct {
	name    string
	command []string
	// needs are arguments with which the program succeeds if the client is installed.
	needs []string
	// remedy is for a client that goes round the gateway.
	remedy string
}

func python(module, call string) client {
	return client{
		name: "python " + module, command: []string{"python3", "-c", "import sys, " + module + "; " + module + "." + call + "(sys.argv[1])"},
		needs: []string{"-c", "import " + module},
	}
}

const newerNode = "it reads proxy variables from Node 24.5 on; before that, give it a service's base URL"

const ignoresProxy = "only a confinement leads it to the gateway"

// fetchInJava is the file Fetch.java.
const fetchInJava = `class Fetch {
	public static void main(String[] a) throws Exception { java.net.URI.create(a[0]).toURL().openStream(); }
}`

var clients = []client{
	{name: "curl", command: []string{"curl", "-sS"}, remedy: "look for a proxy setting in .curlrc"},
	{name: "git", command: []string{"git", "ls-remote"}, remedy: "unset http.proxy in git's configuration"},
	{name: "wget", command: []string{"wget", "-nv", "--tries=1", "-O-"}, remedy: "look for no_proxy in .wgetrc"},
	python("urllib.request", "urlopen"), python("requests", "get"), python("httpx", "get"),
	{name: "pip", command: []string{"python3", "-m", "pip", "download", "nothing", "--disable-pip-version-check", "--no-cache-dir", "--retries=0", "--no-index", "--find-links"},
		needs: []string{"-c", "import pip"}},
	{name: "node fetch", command: []string{"node", "-e", "fetch(process.argv[1])"}, remedy: newerNode},
	{name: "node https", command: []string{"node", "-e", "https.get(process.argv[1], r => r.resume())"}, remedy: newerNode},
	{name: "java", command: []string{"java", "Fetch.java"}, needs: []string{"--describe-module", "jdk.compiler"}, remedy: ignoresProxy},
	{name: "chromium", remedy: ignoresProxy, command: []string{
		"chromium", "--headless", "--no-sandbox", "--disable-background-networking", "--user-data-dir=chromium", "--dump-dom",
	}},
	{name: "npm", command: []string{"npm", "ping", "--no-update-notifier", "--fetch-retries=0", "--cache=npm", "--registry"}},
}

// Clients runs each installed client under `zanjir run`, and reports where its request went.
func Clients(ctx context.Context) ([]Check, error) {
	b, err := newBench(ctx)
	if err != nil {
		return nil, err
	}
	defer b.close()
	checks := make([]Check, len(clients))
	var g errgroup.Group
	g.SetLimit(4)
	for i, c := range clients {
		g.Go(func() (err error) {
			checks[i], err = b.try(ctx, i, c)
			return err
		})
	}
	if err := g.Wait(); err != nil {
		return nil, err
	}
	if hosts := bypassed(); hosts != "" {
		checks = append(checks, found("NO_PROXY", Warn, "with --confine=false, requests to these hosts go unrecorded: %s", hosts))
	}
	return checks, ctx.Err()
}

func bypassed() string {
	if os.Getenv("ZANJIR_TOKEN") != "" {
		return "" // A launch has set it, and has said this.
	}
	return strings.Trim(strings.Join(slices.Compact([]string{os.Getenv("NO_PROXY"), os.Getenv("no_proxy")}), ","), ",")
}

func (b *bench) try(ctx context.Context, i int, c client) (Check, error) {
	if _, err := exec.LookPath(c.command[0]); err != nil || c.needs != nil && b.command(ctx, c.command[0], c.needs...).Run() != nil {
		return found(c.name, Skipped, "not installed"), nil
	}
	said, err := b.run(ctx, i, c.command)
	switch {
	case err != nil:
		return Check{}, err
	case b.targets[i].direct.Load():
		return found(c.name, Warn, "%s", strings.TrimSuffix("goes round the gateway, unrecorded: "+c.remedy, ": ")), nil
	case b.targets[i].attributed.Load():
		return found(c.name, OK, "goes through the gateway"), nil
	}
	return found(c.name, Warn, "%s", strings.TrimSuffix("did not get through the gateway ("+said+"): "+c.remedy, ": ")), nil
}
