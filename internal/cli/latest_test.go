package cli

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/server/servertest"
)

func TestOfManyTasksTheLatestArePrintedWithTheWayToTheRest(t *testing.T) {
	t.Parallel()
	s := servertest.New(t, servertest.Upstream(t, nil))
	var ids []string
	for range 105 {
		root := s.Open("a.read")
		s.Get(root.Token, "a/x")
		ids = append(ids, root.TaskID)
	}
	w := &world{dir: t.TempDir()}
	w.env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + w.dir, "GORACE=atexit_sleep_ms=0", "ZANJIR_URL=" + s.URL, "ZANJIR_KEY=" + s.Owner.Credential,
	}
	for command, want := range map[string]int{
		"tasks": 100, "why a.test": 20, "tasks --all": 105, "tasks --json": 105, "why a.test --all": 105, "why a.test --json": 105,
	} {
		out := string(must.Get(w.command(t, strings.Fields(command)...).CombinedOutput()))
		for i, id := range ids {
			if strings.Contains(out, id) != (i >= len(ids)-want) {
				t.Fatalf("%s is wrong about task %d of %d", command, i+1, len(ids))
			}
		}
		if strings.Contains(out, fmt.Sprintf("the latest %d tasks", want)) != (want < len(ids)) {
			t.Errorf("%s is wrong about whether there are more", command)
		}
	}
}
