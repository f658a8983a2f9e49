package doctor

import (
	"os"
	"strings"
	"testing"

	"github.com/zanjir/zanjir/internal/e2e/must"
)

func TestWhereAppArmorForbidsNamespacesTheRemedyIsTheShippedProfile(t *testing.T) {
	ubuntu := func(name string) string {
		return map[string]string{"kernel.apparmor_restrict_unprivileged_userns": "1"}[name]
	}
	shipped := strings.ReplaceAll(string(must.Get(os.ReadFile("../../../deploy/apparmor"))), "\r", "")
	if got := allowNamespaces(ubuntu, "/usr/bin/zanjir"); !strings.Contains(got, shipped) || !strings.Contains(got, "apparmor_parser -r") {
		t.Errorf("the remedy is:\n%s", got)
	}
	if got := allowNamespaces(ubuntu, "/my tools/*"); !strings.Contains(got, `profile zanjir /my\040tools/\052 flags`) {
		t.Errorf("for an odd path, the remedy is:\n%s", got)
	}
}
