package render

import (
	"strings"
	"testing"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/query/collapse"
)

func TestADenialThatNamedNoServiceIsNotBlank(t *testing.T) {
	if got := fromDeed(collapse.Deeds{Target: zanjir.Target{Decision: "deny", Reason: "no_route"}}).title; !strings.Contains(got, "  no target (no_route)  ") {
		t.Error(got)
	}
}
