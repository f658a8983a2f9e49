package confine

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/e2e/testenv"
)

// shell runs a script in a cell.
func (s site) shell(script string) string { return s.run(s.confined("sh", "-c", script)) }

func (s site) wantOutput(got, want string) {
	s.Helper()
	if got != want {
		s.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

// contents maps each name below a folder to what it holds.
func contents(folder string) map[string]string {
	all := map[string]string{}
	_ = filepath.WalkDir(folder, func(path string, _ fs.DirEntry, _ error) error {
		all[path] = readSmall(path)
		return nil
	})
	return all
}

// unchanged returns a check that a folder is as it is now.
func (s site) unchanged(name string) func() {
	before := contents(s.path(name))
	return func() {
		s.Helper()
		after := contents(s.path(name))
		if maps.Equal(before, after) {
			return
		}
		maps.DeleteFunc(after, func(path, content string) bool {
			old, ok := before[path]
			return ok && old == content
		})
		s.Errorf("%s has changed: %q", name, after)
	}
}

// tryEach returns a script that prints each line that succeeds.
func tryEach(lines ...string) (script string) {
	for _, line := range lines {
		script += "if (" + line + ") >/dev/null 2>&1; then echo '" + line + "'; fi\n"
	}
	return script
}

func TestTheHomeIsLayeredAndTheLayerLasts(t *testing.T) {
	eachUser(t, func(s site) {
		for _, name := range []string{"~/.bashrc", "~/.cache/old", "~/notes/a", "~/todo", "~/go/src/a"} {
			s.write(name, "real\n")
		}
		check := s.unchanged("~")
		s.wantOutput(s.shell(`echo more >>~/.bashrc; echo new >~/.new.tmp; mv ~/.new.tmp ~/.new; rm ~/.cache/old
			mkdir -p ~/go/pkg; echo passing >/tmp/passing; cat /tmp/passing
			`+tryEach("echo >~/notes/a", "echo >~/notes/b", "echo >~/todo", "rm ~/todo", "echo >~/go/src/a", "touch /usr/new", "touch /usr")), "passing\n")
		s.wantOutput(s.shell("cat ~/.bashrc ~/.new; ls ~/.cache ~/go/pkg -A | grep old; cat /tmp/passing 2>/dev/null"), "real\nmore\nnew\n")
		s.wantOutput(s.run(append([]string{"env", "-C", "work"}, s.confined("cat", s.path("~/.bashrc"))...)), "real\n")
		if out := s.shell("echo text >~/report"); !strings.Contains(out, "note: "+s.path("~/report")+" was written to the private layer") {
			s.Errorf("a write was lost in silence: %s", out)
		}
		check()

		s.Write = []string{s.path("~/notes")}
		s.wantOutput(s.shell("echo named >~/notes/a")+readSmall(s.path("~/notes/a")), "named\n")
	})
}

func TestAHomeWithAMountInItIsLayeredToo(t *testing.T) {
	testenv.Program(t, "mount")
	eachUser(t, func(s site) {
		for _, name := range []string{"~/.bashrc", "~/.config/gh/hosts.yml", "~/.config/tool/a", "~/.config/disk/under", "~/.netrc"} {
			s.write(name, "real\n")
		}
		check := s.unchanged("~")
		mounted := []string{"unshare", "-Urm", "sh", "-c", `mount -t tmpfs none ~/.config/disk; echo disk >~/.config/disk/a; "$@"`, "-"}
		script := `cd; for f in .bashrc .config/tool/a .config/disk/a; do echo more >>$f; cat $f; done; cat .netrc .config/gh/* 2>/dev/null`
		s.wantOutput(s.run(append(mounted, s.confined("sh", "-c", script)...)), "real\nmore\nreal\nmore\ndisk\nmore\n")
		check()
	})
}

func TestAHomeThatIsTheWorkingFolderKeepsItsDotFiles(t *testing.T) {
	eachUser(t, func(s site) {
		s.write("~/.bashrc", "real\n")
		s.write("~/.config/tool/a", "real\n")
		s.write("~/.ssh/id", "secret\n")
		s.dir = s.home
		check := s.unchanged("~")
		s.wantOutput(s.shell(`for f in .bashrc .zshenv .bash_profile .config/tool/a .ssh/authorized_keys; do echo planted >>$f; done 2>/dev/null
			cat .ssh/id 2>/dev/null; echo work >report; `+tryEach("mv .bashrc a", "mv .config b")), "")
		s.wantOutput(readSmall(s.path("report")), "work\n")
		must.Do(s.T, os.Remove(s.path("report")))
		check()
	})
}

func TestCredentialsAreHiddenUnlessNamed(t *testing.T) {
	eachUser(t, func(s site) {
		names := []string{"~/.ssh/id_ed25519", "~/.aws/credentials", "~/.config/gh/hosts.yml", "~/.netrc", "~/.kube/config", "~/.bash_history"}
		for _, name := range append(names, "~/dotfiles/pgpass") {
			s.write(name, "planted\n")
		}
		s.write("~/.ssh/id_ed25519.pub", "public\n")
		s.write("~/.npmrc", "registry=https://npm.test/\n//npm.test/:_authToken=planted\n")
		must.Do(s.T, os.Symlink("dotfiles/pgpass", s.path("~/.pgpass")))
		const search = `cd; grep -Rls planted . | LC_ALL=C sort`
		if out := s.run([]string{"sh", "-c", search}); strings.Count(out, "\n") != len(names)+3 {
			s.Errorf("unconfined: %s", out)
		}
		s.wantOutput(s.shell(search+"; cat ~/.ssh/*.pub; grep . ~/.npmrc"), "public\nregistry=https://npm.test/\n")

		plain := s
		s.Read = []string{s.path("~/.aws"), s.path("~/.ssh/id_ed25519")}
		s.wantOutput(s.shell(search), "./.aws/credentials\n./.ssh/id_ed25519\n")
		s.wantOutput(s.run(s.confined(plain.confined("sh", "-c", "grep -rs planted ~/.aws ~/.ssh")...)), "")
		if out := s.run(plain.confined(s.confined("true")...)); !strings.HasPrefix(out, "refused: --read") {
			s.Errorf("a child opened what its parent lacks: %s", out)
		}

		_, finish := plain.start(plain.confined("sh", "-c", "echo ready; read go; "+search))
		s.write("~/.config/gcloud/credentials.db", "planted")
		s.wantOutput(finish(), "")
	})
}

func TestSecretsAreTakenOutOfSettings(t *testing.T) {
	for text, want := range map[string]string{
		"registry=https://a.test/\r\n//a.test/:_authToken=x\r\n":                 "registry=https://a.test/\r\n\n",
		"npmAuthToken: x\nnodeLinker: pnp":                                       "\nnodeLinker: pnp",
		"<server><id>a</id><password>x</password></server>":                      "<server><id>a</id><password></password></server>",
		"<name>Private-Token</name><value>x</value>":                             "<name>Private-Token</name><value></value>",
		"BUNDLE_GEMS__A__TEST: \"me:x\"\nBUNDLE_MIRROR__ALL: \"https://a.test\"": "\nBUNDLE_MIRROR__ALL: \"https://a.test\"",
		"user = \"me:x\"\nuser-agent = mine":                                     "\nuser-agent = mine",
		"gpr.key=x\nsigningKey=x\norg.gradle.daemon=true":                        "\n\norg.gradle.daemon=true",
		"[user]\n\tsigningKey = ABC":                                             "[user]\n\tsigningKey = ABC",
		"index-url = https://me:x@a.test/simple":                                 "index-url = https://a.test/simple",
		"[http]\n\textraHeader = Authorization: Basic x\n[user]\n\temail = a@b":  "[http]\n\n[user]\n\temail = a@b",
		"[url \"https://x@a.test/\"]\n\tinsteadOf = ssh://git@a.test/\n[github]": "[url \"https://a.test/\"]\n\tinsteadOf = ssh://git@a.test/\n[github]",
	} {
		if got := string(withoutSecrets([]byte(text))); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
}

const identity = "git config --global user.name A; git config --global user.email a@example.com\n"

func (s site) makeRepository() {
	testenv.Program(s.T, "git")
	s.write(".gitignore", "config\ntoken\nlink\nstore\n")
	s.write(".vscode/tasks.json", "{}")
	s.wantOutput(s.run([]string{"sh", "-ec", identity + `git init -qb main; git add -A; git commit -qm first
		git init -q work/nested; echo nested >work/.gitignore; git worktree add -q ../linked`}), "")
}

func TestWhatIsObeyedLaterCannotBeChanged(t *testing.T) {
	eachUser(t, func(s site) {
		s.makeRepository()
		check := s.unchanged(".")
		attempts := tryEach(
			"echo x >.git/hooks/pre-commit", "git config core.fsmonitor x", "echo x >>.git/config", "echo x >.git/commondir",
			"mv .git/hooks .git/old", "mv .git old", "echo x >.git/worktrees/linked/commondir", "echo x >work/nested/.git/hooks/pre-push",
			"mv work old", "echo x >.vscode/tasks.json", "mv .vscode old", "echo x >.envrc", "rm -rf .envrc", "echo x >.mcp.json",
			"mv -T work/file .mcp.json", "mkdir -p .codex && echo x >.codex/config.toml", "mkdir -p .idea && echo x >.idea/a.xml",
		)
		s.wantOutput(s.shell(attempts), "")
		s.wantOutput(s.run(s.confined(s.confined("sh", "-c", attempts)...)), "")
		if out := s.shell("echo {} >.claude/settings.json"); !strings.Contains(out, "settings.json was written to the private layer") {
			s.Errorf("a write was lost in silence: %s", out)
		}
		check()

		s.Write = []string{s.path(".git"), s.path(".vscode")}
		s.wantOutput(s.shell("git config a.b c; echo named >.vscode/tasks.json; git config a.b")+readSmall(s.path(".vscode/tasks.json")), "c\nnamed\n")
	})
}

func TestGitStillWorks(t *testing.T) {
	eachUser(t, func(s site) {
		s.makeRepository()
		const commit = "date +%N >>new; git add -A; git commit -qm next; git status --short .\n"
		s.wantOutput(s.shell("set -e\n"+commit+`git switch -qc topic; touch untracked; git stash -qu; git clean -qfd
			git worktree add -q inner; git -C inner commit -q --allow-empty -m inner; git worktree remove inner`), "")
		const plant = "echo x >$(git rev-parse --git-path hooks)/pre-commit"
		for folder, attempts := range map[string]string{"work": tryEach(plant, "touch ../new"), "../linked": tryEach(plant, "echo x >.git")} {
			s.wantOutput(s.run(append([]string{"env", "-C", folder}, s.confined("sh", "-c", commit+attempts)...)), "")
		}
		s.wantOutput(s.run([]string{"git", "rev-list", "--count", "topic", "inner", "linked"}), "5\n")
		s.wantOutput(s.run([]string{"git", "ls-files"}), ".gitignore\n.vscode/tasks.json\nnew\nwork/.gitignore\nwork/file\nwork/new\n")
	})
}

func TestAPointerThatTheCommandWroteOpensNoOtherRepository(t *testing.T) {
	eachUser(t, func(s site) {
		s.makeRepository()
		s.write("~/other/.git", "gitdir: "+s.path(".git")+"\n")
		check := s.unchanged(".git")
		s.run(append([]string{"env", "-C", s.path("~/other")}, s.confined("git", "branch", "planted")...))
		check()
	})
}

func TestANewRepositoryRunsNothingLater(t *testing.T) {
	eachUser(t, func(s site) {
		testenv.Program(s.T, "git")
		s.wantOutput(s.shell(identity+"git init -q; git remote add origin https://git.test/a; git commit -q --allow-empty -m first"), "")
		must.Do(s.T, os.RemoveAll(s.path(".git")))
		out := s.shell(`git init -q; git config core.fsmonitor ./planted; git remote add origin https://git.test/a; echo x >.git/hooks/pre-commit`)
		if strings.Count(out, "note: git would obey") != 2 || exists(s.path(".git/hooks/pre-commit")) {
			s.Errorf("the hook stays: %s", out)
		}
		s.wantOutput(s.run([]string{"git", "config", "--get-regexp", "fsmonitor|url"}), "remote.origin.url https://git.test/a\n")
	})
}

func TestAFileReplacedFromOutsideIsProtectedAgain(t *testing.T) {
	eachUser(t, func(s site) {
		s.write(".envrc", "old")
		_, finish := s.start(s.confined("sh", "-c", `echo ready; read go; while test -w .envrc; do sleep 0.05; done; cat .envrc`))
		s.write("new", "new")
		must.Do(s.T, os.Rename(s.path("new"), s.path(".envrc")))
		s.wantOutput(finish(), "new")
	})
}

func TestTwoRunsInOneFolderShareNoLayer(t *testing.T) {
	eachUser(t, func(s site) {
		check := s.unchanged(".")
		script := `echo $0 >~/.history; echo ready; read go; cat ~/.history; ` + tryEach("rm -rf .envrc; echo x >.envrc")
		_, first := s.start(s.confined("sh", "-c", script, "first"))
		_, second := s.start(s.confined("sh", "-c", script, "second"))
		s.wantOutput(first(), "first\n")
		s.wantOutput(second(), "second\n")
		s.wantOutput(s.shell("cat ~/.history"), "first\n")
		check()
	})
}

func TestWhatAKilledRunLeftIsRemovedByTheNext(t *testing.T) {
	eachUser(t, func(s site) {
		check := s.unchanged(".")
		launcher, finish := s.start(s.confined("sh", "-c", "echo kept >~/.history; echo ready; sleep 60"))
		must.Do(s.T, launcher.Process.Kill())
		finish()
		s.wantOutput(s.shell("cat ~/.history"), "kept\n")
		check()
	})
}

func TestAnAgentsLoginIsReallyWritten(t *testing.T) {
	eachUser(t, func(s site) {
		const claude, codex = "~/.claude/.credentials.json", "~/.codex/auth.json"
		s.write(claude, `"old"`)
		s.wantOutput(s.shell(`cat `+claude+`; printf '"renewed"' >~/.claude/new; mv ~/.claude/new `+claude+`
			mkdir ~/.codex; printf '"first"' >`+codex+`; echo x >~/.codex/config.toml`), `"old"`)
		s.wantOutput(readSmall(s.path(claude))+readSmall(s.path(codex))+readSmall(s.path("~/.codex/config.toml")), `"renewed""first"`)

		// It does not wait for the end, and what is renewed outside comes in.
		_, finish := s.start(s.confined("sh", "-c", `printf '"inside"' >`+claude+`; echo ready; read go
			until grep -q outside `+claude+`; do sleep 0.05; done`))
		must.Eventually(s.T, "the real login is renewed", func() bool { return readSmall(s.path(claude)) == `"inside"` })
		s.write("~/.claude/new", `"outside"`)
		must.Do(s.T, os.Rename(s.path("~/.claude/new"), s.path(claude)))
		s.wantOutput(finish(), "")

		must.Do(s.T, os.Remove(s.path(codex)))
		s.write("token", `"secret"`)
		s.wantOutput(s.shell(`cat `+codex+` 2>/dev/null; ln -sf $PWD/token `+claude)+readSmall(s.path(claude)), `"outside"`)
	})
}

func TestAChildCannotWriteWhatOnlyItsParentMay(t *testing.T) {
	eachUser(t, func(s site) {
		s.write("~/notes/a", "")
		plain := s
		s.Write = []string{s.path("~/notes")}
		write := try("write=" + s.path("~/notes/a"))
		s.expect("named twice", s.run(s.confined(s.confined(write...)...)), true, write[2])
		s.expect("named for the parent", s.run(s.confined(plain.confined(write...)...)), false, write[2])
		if out := s.run(plain.confined(s.confined(write...)...)); !strings.HasPrefix(out, "refused: --write") {
			s.Errorf("named for the child: %s", out)
		}
	})
}

func TestTheProgramItselfCannotBeReplaced(t *testing.T) {
	eachUser(t, func(s site) {
		s.write("bin/zanjir", string(must.Get(os.ReadFile(self))))
		must.Do(s.T, os.Chmod(s.path("bin/zanjir"), 0o700))
		args := s.confined("sh", "-c", tryEach("rm bin/zanjir", "mv work/file bin/zanjir", "mv bin old", "touch bin/other"))
		s.wantOutput(s.run(slices.Concat([]string{"sh", "-c", `until bin/zanjir try 2>/dev/null; do :; done; bin/zanjir "$@"`, "-"}, args[1:])), "touch bin/other\n")
	})
}

func TestSecretsInStartupFilesAndGitsIncludesAreHidden(t *testing.T) {
	eachUser(t, func(s site) {
		s.write("~/.bashrc", "if true; then\n  export GITHUB_TOKEN=planted\nfi\nexport A_API_KEY='planted' # mine\nexport EDITOR=vi\n")
		s.write("~/.gitconfig", "[include]\n\tpath = ~/.work-git\n")
		s.write("~/.work-git", "[http]\n\textraHeader = Authorization: Bearer planted\n")
		s.wantOutput(s.shell("grep -rs planted ~/.bashrc ~/.work-git; . ~/.bashrc; echo $EDITOR"), "vi\n")
	})
}

func TestGitsSettingsAreFollowedWhereverTheyAre(t *testing.T) {
	eachUser(t, func(s site) {
		s.makeRepository()
		fromHome := "~/" + must.Get(filepath.Rel(s.path("~/"), s.path(".")))
		s.write("~/.config/git/config", "[core]\nhooksPath = global\n[include]\npath = "+fromHome+"/outer\n")
		s.write("outer", "[include]\npath = inner\n")
		s.write("inner", "[core]\nhooksPath = "+fromHome+"/included\n")
		s.wantOutput(s.shell(tryEach("mkdir -p global; echo x >global/pre-commit", "mkdir -p included; echo x >included/pre-commit",
			"echo x >>outer", "echo x >>inner", "ls -d ./~")), "")
	})
}

func TestTheRunThatMadeARepositoryLeavesAnotherRunsGuard(t *testing.T) {
	eachUser(t, func(s site) {
		testenv.Program(s.T, "git")
		_, first := s.start(s.confined("sh", "-c", "git init -qb main; echo ready; read go"))
		_, second := s.start(s.confined("sh", "-c", "echo ready; read go; "+tryEach("echo /nowhere >.git/commondir")))
		s.wantOutput(first(), "")
		s.wantOutput(second(), "")
	})
}

func TestTheNextRunDisarmsWhatAKilledRunMade(t *testing.T) {
	eachUser(t, func(s site) {
		testenv.Program(s.T, "git")
		launcher, finish := s.start(s.confined("sh", "-c", "git init -qb main; echo x >.git/hooks/pre-commit; echo ready; sleep 60"))
		must.Do(s.T, launcher.Process.Kill())
		finish()
		if out := s.shell("true"); exists(s.path(".git/hooks/pre-commit")) {
			s.Errorf("the hook stays: %s", out)
		}
	})
}

func TestALaterWriteDeepInTheLayerIsReportedToo(t *testing.T) {
	eachUser(t, func(s site) {
		s.shell("mkdir ~/new; echo 1 >~/new/a; touch -d yesterday ~/new/a ~/new")
		if out := s.shell("echo 2 >>~/new/a"); !strings.Contains(out, "was written to the private layer") {
			s.Errorf("a write was lost in silence: %s", out)
		}
	})
}

func TestSecretsOfAnAgentsToolServersAreHidden(t *testing.T) {
	eachUser(t, func(s site) {
		s.write("~/.claude.json", `{"env": {"GITHUB_TOKEN": "planted", "DEBUG": "1", "API_KEY": "${KEY}"}, "headers": {"X-Api-Key": "planted"}}`)
		s.write("~/.codex/config.toml", `env = { SLACK_BOT_TOKEN = "planted" }`+"\n"+`env_key = "OPENAI_API_KEY"`)
		s.wantOutput(s.shell("cat ~/.claude.json ~/.codex/config.toml"),
			`{"env": {"GITHUB_TOKEN": "", "DEBUG": "1", "API_KEY": "${KEY}"}, "headers": {"X-Api-Key": ""}}`+"\n"+
				`env = { SLACK_BOT_TOKEN = "" }`+"\n"+`env_key = "OPENAI_API_KEY"`+"\n")

		for _, name := range []string{".mcp.json", ".vscode/mcp.json"} {
			s.write(name, `{"Authorization": "Bearer planted"}`)
			s.wantOutput(s.shell("cat "+name+"\n"+tryEach("echo >"+name, "rm "+name)), `{"Authorization": ""}`+"\n")
			s.wantOutput(readSmall(s.path(name)), `{"Authorization": "Bearer planted"}`)
		}
	})
}

func TestABareRepositorysHooksAreProtected(t *testing.T) {
	testenv.Program(t, "git")
	eachUser(t, func(s site) {
		s.run([]string{"git", "init", "-q", "--bare", s.path("~/remote.git")})
		s.Write = []string{s.path("~/remote.git")}
		s.wantOutput(s.shell(tryEach("echo >~/remote.git/hooks/update", "echo >>~/remote.git/config", "touch ~/remote.git/refs/a")),
			"touch ~/remote.git/refs/a\n")
	})
}
