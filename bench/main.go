// Command bench measures zanjir, beside its peers, on loopback. It needs Linux.
//
//	go run -pgo cmd/zanjir/default.pgo ./bench [flags] [SUITE…]
//
// With no suite it runs them all. docs/performance.md says what each one measures.
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"time"
)

var (
	rounds      = flag.Int("rounds", 5, "how often each contender takes its turn")
	turn        = flag.Duration("turn", 3*time.Second, "how long one turn lasts")
	connections = flag.Int("connections", 64, "concurrent connections")
	body        = flag.Int("body", 0, "send POST with this many `bytes`, in place of GET, in the proxy and cluster suites")
	only        = flag.String("only", "", "measure only the contenders, or the agent suite's rows, whose names hold this `text`")
	actions     = flag.Int("actions", 10_000_000, "the size of the large ledger")
	profile     = flag.String("profile", "", "write a CPU profile of each zanjir process to a file with this `prefix`")
)

var suites = map[string]func(*rig){
	"agent":   agentTraffic,
	"replay":  replay,
	"cluster": cluster,
	"decide":  decide,
	"ledger":  ledgerSuite,
	"proxy":   proxies,
	"quiet":   quiet,
}

func main() {
	beAgent()
	beZanjir()
	flag.Parse()
	if min(*rounds, *connections, *actions) < 1 || *turn <= 0 || *body < 0 {
		fmt.Fprintln(os.Stderr, "-rounds, -turn, -connections and -actions must be above 0, and -body not below")
		os.Exit(2)
	}
	names := flag.Args()
	all := slices.Sorted(maps.Keys(suites))
	if len(names) == 0 {
		names = all
	}
	for _, name := range names {
		if suites[name] == nil {
			fmt.Fprintf(os.Stderr, "there is no suite %q: choose from %s\n", name, strings.Join(all, ", "))
			os.Exit(2)
		}
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	fmt.Printf("%s, %d cores, %s, %s\n", valueIn("/proc/cpuinfo", "model name"), runtime.NumCPU(), runtime.Version(), build())
	for _, name := range names {
		if err := withRig(ctx, suites[name]); err != nil {
			fmt.Fprintf(os.Stderr, "%s: %v\n", name, cmp.Or(context.Cause(ctx), err))
			os.Exit(1)
		}
	}
}

// build says whether this program was optimised as zanjir is.
func build() string {
	info, _ := debug.ReadBuildInfo()
	if slices.ContainsFunc(info.Settings, func(s debug.BuildSetting) bool { return s.Key == "-pgo" }) {
		return "built with a profile"
	}
	return "built without -pgo, and so slower than zanjir"
}
