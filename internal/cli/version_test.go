package cli

import (
	"os"
	"regexp"
	"runtime/debug"
	"testing"

	"github.com/zanjir/zanjir/internal/e2e/must"
)

func TestEachKindOfBuildNamesItsCommit(t *testing.T) {
	revision := debug.BuildSetting{Key: "vcs.revision", Value: "0123456789abcdef0123456789abcdef01234567"}
	for _, build := range []struct {
		version  string
		settings []debug.BuildSetting
		want     string
	}{
		{"v0.2.0", []debug.BuildSetting{revision, {Key: "vcs.modified", Value: "false"}}, "0123456789ab"},
		{"v0.2.0+dirty", []debug.BuildSetting{revision, {Key: "vcs.modified", Value: "true"}}, "0123456789ab.dirty"},
		{"v0.2.1-0.20260301093000-ba9876543210", nil, "ba9876543210"},
		{"v0.2.0", nil, ""},
		{"(devel)", nil, ""},
	} {
		info := &debug.BuildInfo{Main: debug.Module{Version: build.version}, Settings: build.settings}
		if got := commitOf(info); got != build.want {
			t.Errorf("%s: got %q, want %q", build.version, got, build.want)
		}
	}
}

func TestTheChangelogAndTheSDKsHaveThisRelease(t *testing.T) {
	for path, pattern := range map[string]string{
		"CHANGELOG.md":                `(?m)^## (\d\S*)`,
		"sdk/python/pyproject.toml":   `(?m)^version = "(.*)"`,
		"sdk/typescript/package.json": `"version": "(.*)"`,
	} {
		found := regexp.MustCompile(pattern).FindSubmatch(must.Get(os.ReadFile("../../" + path)))
		if found == nil || string(found[1]) != release {
			t.Errorf("%s has %q, and the program %s", path, found, release)
		}
	}
}
