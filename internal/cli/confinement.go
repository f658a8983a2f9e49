package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/launch"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/token"
)

// confineByDefault is a variable so that tests can run where confinement is impossible.
var confineByDefault = true

// confinementFlags are the flags of run and spawn that shape a command's confinement.
type confinementFlags struct {
	flags   *pflag.FlagSet
	on      bool
	opened  zanjir.Confinement
	publish []int
}

// openings are the flags that open something in a confinement.
var openings = []string{"write", "read", "env", "socket", "publish"}

func addConfinementFlags(cmd *cobra.Command) *confinementFlags {
	f := &confinementFlags{flags: cmd.Flags()}
	f.flags.BoolVar(&f.on, "confine", confineByDefault,
		"leave the command nothing but its grant (Linux); --confine=false is recorded")
	list := func(name, usage string, add func(string) error) {
		f.flags.Var(&parsedFlag{"stringArray", "", func(text string) error {
			text = strings.TrimSuffix(text, "\r")
			if text == "" {
				return errors.New("it is empty, as when a variable is not set")
			}
			return add(text)
		}}, name, usage+" (repeatable)")
	}
	into := func(p *[]string) func(string) error {
		return func(text string) error {
			*p = append(*p, text)
			return nil
		}
	}
	list("write", "a `PATH` that the command may really write", into(&f.opened.Write))
	list("read", "a hidden `PATH` that it may read, such as ~/.aws", into(&f.opened.Read))
	list("env", "the `NAME` of a variable to pass, though it looks like a credential", into(&f.opened.Env))
	list("socket", "the `PATH` of a Unix socket of the host's that it may reach", into(&f.opened.Socket))
	list("publish", "a `PORT` of the command's to reach from this host's loopback", func(text string) error {
		port, err := strconv.ParseUint(text, 10, 16)
		if err != nil || port == 0 {
			return errors.New("a port is one number from 1 to 65535")
		}
		if !slices.Contains(f.publish, int(port)) {
			f.publish = append(f.publish, int(port))
		}
		return nil
	})
	return f
}

// check refuses flags that would have no effect.
func (f *confinementFlags) check(hasCommand bool) error {
	for _, name := range append([]string{"confine"}, openings...) {
		if !hasCommand && f.flags.Changed(name) && (f.on || name != "confine") {
			return usagef("--%s needs a command to confine, after --", name)
		}
	}
	for _, name := range f.opened.Env {
		value, set := os.LookupEnv(name)
		switch before, _, assigns := strings.Cut(name, "="); {
		case assigns:
			return usagef("--env takes only a name: export %s, and give --env %[1]s", before)
		case !set:
			return usagef("--env %s: there is no such variable", token.Mask(name))
		case strings.HasPrefix(name, "ZANJIR_") || token.In(strings.ReplaceAll(value, getenv("ZANJIR_TOKEN"), "")):
			return usagef("--env %s: zanjir's own keys and settings are never passed", name)
		}
	}
	return nil
}

// apply confines a command as the flags and its profile say, and reports whether it did.
func (f *confinementFlags) apply(
	ctx context.Context, c *zanjir.Client, command *launch.Command, profile string,
) (confined bool, _ error) {
	needs, err := c.Environment(ctx)
	if err != nil {
		return false, err
	}
	how := launch.Confinement{Confinement: needs.Profiles[profile], Publish: f.publish, Server: c.URL, Needs: needs}
	if !f.on || how.Off && !f.flags.Changed("confine") {
		return false, nil
	}
	how.Write = append(how.Write, f.opened.Write...)
	how.Read = append(how.Read, f.opened.Read...)
	how.Env = append(how.Env, f.opened.Env...)
	how.Socket = append(how.Socket, f.opened.Socket...)
	if how.Stored, err = storedVariables(ctx, c); err != nil {
		return false, err
	}
	err = command.Confine(how)
	if _, impossible := errors.AsType[*launch.CannotConfineError](err); impossible {
		return false, fmt.Errorf("%w; to run it with all of your own access, add --confine=false", err)
	}
	return err == nil, err
}

// storedVariables names this process's variables whose value is a stored secret. Only an admin is told.
func storedVariables(ctx context.Context, c *zanjir.Client) (names []string, _ error) {
	if getenv("ZANJIR_TOKEN") != "" {
		return nil, nil
	}
	byDigest := map[string][]string{}
	for name, digest := range variableDigests() {
		byDigest[digest] = append(byDigest[digest], name)
	}
	found, err := c.MatchSecrets(ctx, zanjir.Digests{SHA256: slices.Collect(maps.Keys(byDigest))})
	if refusedAs(err, refusal.Forbidden) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	for _, digest := range found.SHA256 {
		names = append(names, byDigest[digest]...)
	}
	return names, nil
}
