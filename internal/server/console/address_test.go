package console_test

import (
	"log/slog"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/home"
	"github.com/zanjir/zanjir/internal/server"
)

func TestStatusShowsTheAddressThatLinksCarry(t *testing.T) {
	w := newWorld(t, func(o *server.Options) { o.ConsoleURL = "https://zanjir.test/" })
	if got, link := must.Get(w.Owner.Status(t.Context())).Console, w.link(w.Owner); got != "https://zanjir.test" || !strings.HasPrefix(link, got+"/signin?") {
		t.Errorf("the status has %s, and a link is %s", got, link)
	}
}

func TestAConsoleWithAStatedAddressDoesNotLeaveItToAnotherProgram(t *testing.T) {
	other := must.Get(net.Listen("tcp", "127.0.0.1:0"))
	defer other.Close()
	s, err := server.Start(t.Context(), server.Options{
		Home: home.Dir(t.TempDir()), Listen: "127.0.0.1:0", Log: slog.New(slog.DiscardHandler), Now: time.Now,
		ConsoleListen: other.Addr().String(), ConsoleAnyPort: true, ConsoleURL: "http://" + other.Addr().String(),
	})
	if err == nil {
		t.Fatal("it started, and its links lead to the other program", s.Close())
	} else if !strings.Contains(err.Error(), "--console-listen") {
		t.Error(err)
	}
}
