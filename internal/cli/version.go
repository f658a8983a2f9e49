package cli

import (
	"cmp"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
	"golang.org/x/mod/module"
)

// release is the latest version in CHANGELOG.md. GoReleaser sets it to the tag that it builds.
var release = "0.2.0"

// version names this build: the release, and the commit if that is known.
func version() string {
	if commit := builtFrom(); commit != "" {
		return release + "+" + commit
	}
	return release
}

func builtFrom() string {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return ""
	}
	return commitOf(info)
}

// commitOf finds the commit that Go stamped. A build in a clone has it as a setting,
// and `go install …@main` as the end of the module's version. `go run` has none.
func commitOf(info *debug.BuildInfo) string {
	const digits = 12
	commit, _ := module.PseudoVersionRev(info.Main.Version) // A tag names no commit.
	var dirty string
	for _, s := range info.Settings {
		switch {
		case s.Key == "vcs.revision":
			commit = s.Value[:min(digits, len(s.Value))]
		case s.Key == "vcs.modified" && s.Value == "true":
			dirty = ".dirty"
		}
	}
	return commit + dirty
}

func versionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "version",
		Short:   "Print this program's version and commit",
		Example: "  zanjir version",
		Args:    takes(),
	}
	out := jsonFlag(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		platform := runtime.GOOS + "/" + runtime.GOARCH
		commit := builtFrom()
		build := map[string]string{"version": release, "commit": commit, "go": runtime.Version(), "platform": platform}
		return out.print(build, func() error {
			return printf("zanjir %s (commit %s) %s %s", release, cmp.Or(commit, "unknown"), runtime.Version(), platform)
		})
	}
	return cmd
}
