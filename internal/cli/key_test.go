package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/zanjir/zanjir/internal/e2e/must"
)

func TestAKeyAsWindowsSavesItWorksAndNoCopyIsInherited(t *testing.T) {
	w := newWorld(t, t.TempDir())
	t.Cleanup(w.stop)
	w.zanjir(t, "tasks")
	data, err := os.ReadFile(filepath.Join(w.dir, "home/owner.key"))
	must.Do(t, err)
	key := strings.TrimSpace(string(data))
	w.write(t, "home/owner.key", "\ufeff"+key+"\r\n")
	w.zanjir(t, "tasks")

	w.env = append(w.env, "ZANJIR_KEY=\ufeff"+key+"\r", "SOURCE="+key, "OTHER=kept")
	if got := w.zanjir(t, "run", "--purpose", "x", "--", "sh", "-c", `echo "$ZANJIR_KEY$SOURCE$OTHER"`); got != "kept\n" {
		t.Errorf("the command was given %q", got)
	}
}
