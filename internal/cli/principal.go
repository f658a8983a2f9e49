package cli

import (
	"cmp"
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/zanjir/zanjir"
)

var roles = []string{"member", "auditor", "responder", "admin"}

func principalCommand() *cobra.Command {
	return parent("principal", "Manage the accounts on whose authority tasks run",
		principalAdd(), principalList(), principalSet(), principalRotate(), principalEnable())
}

func principalAdd() *cobra.Command {
	var r zanjir.PrincipalRequest
	cmd := &cobra.Command{
		Use:   "add NAME",
		Short: "Add a principal, and print its key",
		Long: `Add a principal, and print its key, which is shown only this once.

Its ceiling is the most that its tasks may hold, and is empty without --allow.
A member opens, reads and revokes its own tasks. An auditor also reads all, a
responder also revokes all, and an admin also configures.`,
		Example: `  zanjir principal add svc:reporting-agent --allow 'calendar.*' --allow web.read
  zanjir principal add user:oncall --role responder > oncall.key`,
		Args: takes("NAME"),
	}
	choiceFlag(cmd, &r.Role, "role", "what it may see and do (default member)", roles...)
	permissionsFlag(cmd, &r.Allow, "allow", "a `PERMISSION` of its ceiling (repeatable)")
	return answers(cmd, anyHome, func(ctx context.Context, c *zanjir.Client, args []string) (*zanjir.Principal, error) {
		r.Name = args[0]
		return c.AddPrincipal(ctx, r)
	}, printKey)
}

// printKey puts the key alone on standard output, for a file or a variable.
func printKey(p *zanjir.Principal) error {
	notice("%s (%s; ceiling: %s) has this key for ZANJIR_KEY, which is not shown again:", p.Name, p.Role, ceiling(p))
	return printf("%s", p.Key)
}

func ceiling(p *zanjir.Principal) string { return cmp.Or(strings.Join(p.Ceiling, " "), "nothing") }

func printPrincipals(list ...zanjir.Principal) error {
	t := table("PRINCIPAL", "ROLE", "STATE", "PSEUDONYM", "CEILING")
	for _, p := range list {
		state := "enabled"
		if p.Disabled {
			state = "revoked"
		}
		if p.Provider != "" {
			state += " (oidc." + p.Provider + ")"
		}
		t.Row(p.Name, p.Role, state, p.Pseudonym, ceiling(&p))
	}
	return t.Flush()
}

func printChanged(p *zanjir.Principal) error {
	for _, task := range p.Revoked {
		notice("revoked %s, which held more than the new ceiling", task)
	}
	return printPrincipals(*p)
}

func principalList() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List principals", Example: "  zanjir principal list", Args: takes()}
	return answers(cmd, existingHome, func(ctx context.Context, c *zanjir.Client, _ []string) (*zanjir.Principals, error) {
		return c.Principals(ctx)
	}, func(list *zanjir.Principals) error { return printPrincipals(list.Principals...) })
}

func principalSet() *cobra.Command {
	var r zanjir.PrincipalChange
	var nothing bool
	allow := []string{}
	cmd := &cobra.Command{
		Use:   "set NAME",
		Short: "Change a principal's role or ceiling",
		Long: `Change a principal's role or ceiling.

--allow replaces the whole ceiling. Open tasks that exceed the new one are revoked.`,
		Example: "  zanjir principal set svc:reporting-agent --allow calendar.read\n  zanjir principal set user:oncall --role auditor",
		Args:    takes("NAME"),
	}
	choiceFlag(cmd, &r.Role, "role", "its new role", roles...)
	permissionsFlag(cmd, &allow, "allow", "a `PERMISSION` of its new ceiling (repeatable)")
	cmd.Flags().BoolVar(&nothing, "allow-nothing", false, "empty its ceiling")
	cmd.MarkFlagsOneRequired("role", "allow", "allow-nothing")
	cmd.MarkFlagsMutuallyExclusive("allow", "allow-nothing")
	return answers(cmd, existingHome, func(ctx context.Context, c *zanjir.Client, args []string) (*zanjir.Principal, error) {
		if nothing || len(allow) > 0 {
			r.Allow = &allow
		}
		return c.SetPrincipal(ctx, args[0], r)
	}, printChanged)
}

func principalRotate() *cobra.Command {
	var r zanjir.KeyRotation
	cmd := &cobra.Command{
		Use:     "rotate NAME",
		Short:   "Replace a principal's key, and print the new one",
		Example: "  zanjir principal rotate svc:reporting-agent --overlap 1h",
		Args:    takes("NAME"),
	}
	spanFlag(cmd, &r.Overlap, "overlap", "how long the old key keeps working (default not at all)")
	return answers(cmd, existingHome, func(ctx context.Context, c *zanjir.Client, args []string) (*zanjir.Principal, error) {
		return c.RotateKey(ctx, args[0], r)
	}, printKey)
}

func principalEnable() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "enable NAME",
		Short:   "Let a revoked principal open tasks again, and print its new key",
		Example: "  zanjir principal enable svc:reporting-agent",
		Args:    takes("NAME"),
	}
	return answers(cmd, existingHome, func(ctx context.Context, c *zanjir.Client, args []string) (*zanjir.Principal, error) {
		return c.EnablePrincipal(ctx, args[0])
	}, func(p *zanjir.Principal) error {
		if p.Key == "" {
			return printPrincipals(*p)
		}
		return printKey(p)
	})
}
