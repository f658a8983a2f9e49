package doctor

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/launch"
	"github.com/zanjir/zanjir/internal/launch/confine"
)

// Confinement builds a cell, as run would in this folder, and takes it down.
func Confinement(needs *zanjir.Environment) Check {
	const name = "confinement"
	err := launch.CanConfine(".", needs)
	switch {
	case err == nil && os.Geteuid() == 0:
		return found(name, Warn, "it works, but %s", confine.AsRoot)
	case err == nil:
		return found(name, OK, "it works")
	}
	check := found(name, Warn, "run needs --confine=false here: %v", cmp.Or(errors.Unwrap(err), err))
	if errors.Is(err, confine.ErrNoNamespaces) {
		program, _ := os.Executable()
		check.Remedy = allowNamespaces(sysctl, program)
	}
	return check
}

func sysctl(name string) string {
	value, _ := os.ReadFile("/proc/sys/" + strings.ReplaceAll(name, ".", "/")) // Each kernel has only some.
	return strings.TrimSpace(string(value))
}

// allowNamespaces returns the commands that let a program make user namespaces, if a setting forbids them.
func allowNamespaces(sysctl func(string) string, program string) string {
	switch {
	case sysctl("kernel.apparmor_restrict_unprivileged_userns") == "1":
		return "sudo tee /etc/apparmor.d/zanjir >/dev/null <<'END'\n" + appArmorProfile(program) + "END\n" +
			"sudo apparmor_parser -r /etc/apparmor.d/zanjir\n"
	case sysctl("kernel.unprivileged_userns_clone") == "0":
		return "sudo sysctl kernel.unprivileged_userns_clone=1\n"
	case sysctl("user.max_user_namespaces") == "0":
		return "sudo sysctl user.max_user_namespaces=10000\n"
	}
	return ""
}

// appArmorSpecial matches what cannot stand for itself in a profile's path.
var appArmorSpecial = regexp.MustCompile(`[^A-Za-z0-9/._-]`)

// appArmorProfile is deploy/apparmor, for a program at any path.
func appArmorProfile(program string) string {
	path := appArmorSpecial.ReplaceAllStringFunc(program, func(special string) (escaped string) {
		for _, b := range []byte(special) {
			escaped += fmt.Sprintf(`\%03o`, b)
		}
		return escaped
	})
	return `# Ubuntu 24.04 lets a program use user namespaces only if its profile says so.
# zanjir needs them to confine a command. The profile restricts nothing else.
abi <abi/4.0>,
include <tunables/global>

profile zanjir ` + path + ` flags=(unconfined) {
  userns,

  include if exists <local/zanjir>
}
`
}
