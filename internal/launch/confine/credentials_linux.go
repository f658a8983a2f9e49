package confine

import (
	"bytes"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// credentials are the well-known files and folders that hold nothing but a user's
// secrets. A name is in the home, or begins with a variable that names a path.
var credentials = slices.Concat(
	// SSH and GnuPG
	strings.Fields(`.ssh .gnupg $GNUPGHOME .config/age .config/sops`),
	// clouds and clusters
	strings.Fields(`.aws $AWS_SHARED_CREDENTIALS_FILE $AWS_WEB_IDENTITY_TOKEN_FILE .azure $AZURE_CONFIG_DIR
		.config/gcloud $CLOUDSDK_CONFIG $GOOGLE_APPLICATION_CREDENTIALS .boto .s3cfg .oci .aliyun .config/doctl
		.config/hcloud .fly .config/rclone .wrangler/config .config/.wrangler .config/netlify
		.local/share/com.vercel.cli .config/stripe .databrickscfg .vault-token .terraformrc
		.terraform.d/credentials.tfrc.json .pulumi/credentials.json .kube $KUBECONFIG .config/helm/registry
		.config/helm/repositories.yaml .docker/config.json $DOCKER_CONFIG/config.json .config/containers/auth.json
		/var/run/secrets /run/secrets`),
	// git and its hosts
	strings.Fields(`.netrc $NETRC .authinfo .git-credentials .config/git/credentials .git-credential-cache
		.config/gh $GH_CONFIG_DIR .config/hub .config/glab-cli .config/github-copilot`),
	// package registries and databases
	strings.Fields(`.pypirc .cargo/credentials .cargo/credentials.toml $CARGO_HOME/credentials.toml .gem/credentials
		.local/share/gem/credentials .config/pypoetry/auth.toml .local/share/uv/credentials .composer/auth.json
		.config/composer/auth.json .m2/settings-security.xml .cache/huggingface/token .cache/huggingface/stored_tokens
		.huggingface .kaggle .pgpass .my.cnf .mylogin.cnf`),
	// password stores
	strings.Fields(`.password-store $PASSWORD_STORE_DIR .local/share/keyrings .local/share/kwalletd
		.local/share/python_keyring .local/share/gopass .config/op .op .1password .config/1Password .config/Bitwarden
		.config/keepassxc .pki .local/share/pki .Xauthority $XAUTHORITY`),
	[]string{".config/Bitwarden CLI"},
	// browsers' profiles, and programs built on browsers
	strings.Fields(`.mozilla .config/mozilla .thunderbird .librewolf .config/google-chrome .config/google-chrome-beta
		.config/chromium .config/BraveSoftware .config/microsoft-edge .config/vivaldi .config/opera snap/firefox
		snap/chromium .var/app .config/Slack .config/discord .config/Signal .config/Code/User/globalStorage`),
	// histories, in which secrets get typed
	strings.Fields(`.bash_history .zsh_history .zhistory .histfile .sh_history $HISTFILE .local/share/fish/fish_history
		.local/share/atuin .python_history .node_repl_history .psql_history .mysql_history .sqlite_history
		.rediscli_history`),
	// the machine's own, which root could read
	strings.Fields(`/etc/shadow /etc/shadow- /etc/gshadow /etc/gshadow- /etc/ssl/private /etc/ssh/ssh_host_rsa_key
		/etc/ssh/ssh_host_ecdsa_key /etc/ssh/ssh_host_ed25519_key`),
)

// settings are files that tools need, and that may hold a secret beside the rest.
var settings = strings.Fields(`.npmrc $NPM_CONFIG_USERCONFIG .yarnrc .yarnrc.yml .bunfig.toml .config/pnpm/rc
	.m2/settings.xml .gradle/gradle.properties .config/pip/pip.conf .pip/pip.conf .config/uv/uv.toml .condarc
	.cargo/config.toml .bundle/config .nuget/NuGet/NuGet.Config .config/go/env .gitconfig .config/git/config
	.curlrc .wgetrc`)

// Where a secret stands in a file of settings. The first group is kept.
var secretSettings = []*regexp.Regexp{
	regexp.MustCompile(`(?i)(<(?:password|passphrase|privateKey)>)[^<]+`),
	regexp.MustCompile(`(?i)(key="(?:ClearText)?Password" value=")[^"]+`),
	regexp.MustCompile(`(?im)^()[^=\n<\[]*(?:_auth|AuthIdent|token|password|secret|api_?key)"?[ \t]*[=: ].*`),
	regexp.MustCompile(`(?im)^()[^\n<]*authorization:.*`),
	regexp.MustCompile(`(https?://)[^/@\s]+@`),
	// Maven's headers, Bundler's logins, curl's, and Gradle's keys.
	regexp.MustCompile(`(?i)(<name>[^<]*(?:token|authorization|key)</name>\s*<value>)[^<]+`),
	regexp.MustCompile(`(?m)^()BUNDLE_\w+__[A-Z]+: *"?[^\s"/:]+(?::[^\s/]\S*|\w{19}\S*).*`),
	regexp.MustCompile(`(?m)^()[ \t]*(?:-u|-U|(?:--)?(?:proxy-)?user|(?:--)?oauth2-bearer)[ \t=:]+"?\S+:\S.*`),
	regexp.MustCompile(`(?m)^()[\w.]*(?:\.key|[a-z]Key)=.*`),
}

func withoutSecrets(content []byte) []byte {
	for _, secret := range secretSettings {
		content = secret.ReplaceAll(content, []byte("$1"))
	}
	return content
}

// toolServerLists are where agents keep their MCP servers, each with the secrets that it is started with.
var toolServerLists = strings.Fields(`.claude.json $CLAUDE_CONFIG_DIR/.claude.json .codex/config.toml
	$CODEX_HOME/config.toml .gemini/settings.json .cursor/mcp.json .config/Code/User/mcp.json
	.codeium/windsurf/mcp_config.json .config/Claude/claude_desktop_config.json`)

// projectServerLists are the same in the working folder.
var projectServerLists = strings.Fields(`.mcp.json .cursor/mcp.json .vscode/mcp.json .codex/config.toml
	.gemini/settings.json`)

// serverSecret matches a variable or a header that holds a literal credential, in JSON or TOML.
var serverSecret = regexp.MustCompile(`(\b(?:(?:[A-Z0-9]+_)*(?:TOKEN|SECRET|PASSWORD|KEY|APIKEY|PAT)|(?i:authorization|[\w-]+-(?:key|token)))` +
	`"?[ \t]*[:=][ \t]*")[^"$\\\n]+"`)

func withoutServerSecrets(list []byte) []byte {
	return serverSecret.ReplaceAll(list, []byte(`$1"`))
}

// exportedSecret matches a line that only sets a credential's variable to a literal value.
var exportedSecret = regexp.MustCompile(`(?m)^([ \t]*)(?:export[ \t]+)?` +
	`(?:\w*_)?(?:TOKEN|SECRET|PASSWORD|PASSPHRASE|KEY|APIKEY|PAT)(?:_ID)?=` +
	`(?:"[^"$\n\x60\\]+"|'[^'\n]+'|[\w+/=.:@-]+)[ \t]*(?:#.*)?\r?$`)

// withoutExportedSecrets puts the command that does nothing in their place, so that no block is left empty.
func withoutExportedSecrets(script []byte) []byte {
	return exportedSecret.ReplaceAll(script, []byte("$1:"))
}

// expand returns the paths that a name in one of the lists stands for.
func (v *view) expand(name string) (paths []string) {
	if variable, ok := strings.CutPrefix(name, "$"); ok {
		variable, rest, _ := strings.Cut(variable, "/")
		for _, path := range filepath.SplitList(v.getenv(variable)) {
			if filepath.IsAbs(path) && !within(path, "/dev") {
				paths = append(paths, filepath.Join(path, rest))
			}
		}
		return paths
	}
	if filepath.IsAbs(name) {
		return []string{name}
	}
	if rest, ok := strings.CutPrefix(name, ".config/"); ok {
		paths = v.expand("$XDG_CONFIG_HOME/" + rest)
	}
	if v.home != "" {
		paths = append(paths, filepath.Join(v.home, name))
	}
	return paths
}

// hideCredentials hides each well-known credential that no option names.
func (v *view) hideCredentials() error {
	mounts, err := readMounts()
	if err != nil {
		return err
	}
	hide := func(name string, content []byte) {
		path := resolve(name)
		uncovered := withinAny(path, v.Read) || slices.Contains(v.Write, path) || path == v.Folder
		if uncovered || v.at(path).Access == hidden || within(v.home, path) {
			return
		}
		v.rules[path] = rule{Path: path, Access: hidden, Content: content}
		if !exists(path) {
			return
		}
		for _, place := range mounts.aliases(path) {
			v.rules[place] = rule{Path: place, Access: hidden, Content: content}
		}
		v.held = append(v.held, trail(name, maxLinks)...)
		if within(name, v.home) && readSmall(filepath.Join(path, ".gitignore")) != ignoreAll {
			v.withheld = append(v.withheld, name)
		}
	}
	for _, name := range slices.Concat(v.Hide, credentials) {
		for _, path := range v.expand(name) {
			// A layer can also leave out one that is made later.
			if _, err := os.Stat(path); err == nil || v.at(path).Access == layered {
				hide(path, nil)
			}
		}
	}
	v.keepPublicKeys()
	clean := func(names []string, without func([]byte) []byte) {
		for _, name := range names {
			for _, path := range v.expand(name) {
				content := []byte(readSmall(path))
				if rest := without(content); !bytes.Equal(rest, content) {
					hide(path, append(rest, '\n'))
				}
			}
		}
	}
	clean(slices.Concat(settings, v.included(v.usersGitConfigs()...)), withoutSecrets)
	clean(toolServerLists, withoutServerSecrets)
	for _, name := range projectServerLists {
		clean([]string{filepath.Join(v.Folder, name)}, withoutServerSecrets)
	}
	// A shell would give back the variables that were withheld.
	clean(slices.Sorted(maps.Keys(startupFiles)), withoutExportedSecrets)
	return nil
}

// keepPublicKeys leaves what git needs to sign through an agent, and ssh to know a host.
func (v *view) keepPublicKeys() {
	folder := resolve(filepath.Join(v.home, ".ssh"))
	if v.rules[folder].Access != hidden {
		return
	}
	for _, entry := range readSome(folder, 100) {
		name := entry.Name()
		if entry.Type().IsRegular() && (strings.HasSuffix(name, ".pub") || name == "known_hosts" || name == "allowed_signers") {
			v.set(filepath.Join(folder, name), readOnly)
		}
	}
}
