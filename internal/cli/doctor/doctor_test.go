package doctor

import (
	"strings"
	"testing"
	"time"

	"github.com/zanjir/zanjir/internal/gateway/intercept"
)

func TestTheCAIsJudgedByItsDates(t *testing.T) {
	made := time.Now()
	stored, err := intercept.Generate(made)
	if err != nil {
		t.Fatal(err)
	}
	ca, err := intercept.Load(stored, time.Now)
	if err != nil {
		t.Fatal(err)
	}
	for years, want := range map[int]string{-1: "fail not valid before", 0: "ok valid until", 11: "fail expired"} {
		if c := authority(string(ca.PEM()), made.AddDate(years, 0, 0)); !strings.HasPrefix(string(c.State)+" "+c.Detail, want) {
			t.Errorf("after %d years: %v, want %s", years, c, want)
		}
	}
}
