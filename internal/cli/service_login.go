package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"runtime"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/catalog"
	"github.com/zanjir/zanjir/internal/config"
	"github.com/zanjir/zanjir/internal/mcp/signin"
)

func serviceLogin() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "login NAME",
		Short: "Sign in to an MCP server that wants OAuth, and store the result",
		Long: `Sign in to an MCP server that wants OAuth, in a browser on this host, and store the result.

The gateway renews the token from then on. With --mcp, a service that does not exist yet is imported too.`,
		Example: "  zanjir service login tracker --mcp https://tracker.example/mcp\n  zanjir service login tracker",
		Args:    takes("NAME"),
	}
	flow := signin.SignIn{Open: openBrowser}
	var s newService
	cmd.Flags().StringVar(&flow.URL, "mcp", "", "the server's `URL`, for a service that does not exist yet")
	cmd.Flags().StringSliceVar(&s.Fields, "field", nil,
		"for such a service, make a field of each argument with this `NAME`")
	cmd.Flags().StringSliceVar(&flow.Scopes, "scope", nil,
		"ask for this OAuth `SCOPE`, and not for those that the server names")
	cmd.Flags().StringVar(&flow.ClientID, "client-id", "", "the `ID` of a client that you have registered by hand")
	asksSecret := cmd.Flags().Bool("client-secret", false, "read that client's secret from standard input")
	cmd.Flags().IntVar(&flow.Port, "port", 0, "have the browser come back to http://127.0.0.1:`PORT`/callback")
	out := jsonFlag(cmd)
	cmd.RunE = withClient(anyHome, func(ctx context.Context, c *zanjir.Client, args []string) error {
		s.Name = args[0]
		service, err := serviceToSignInTo(ctx, c, s.Name, flow.URL)
		if err != nil {
			return err
		}
		if service != nil {
			flow.URL = service.MCP
		}
		if *asksSecret {
			if flow.ClientSecret, err = readSecret("the client's secret"); err != nil {
				return err
			}
		}
		flow.Transport = outwardTransport(c)
		secret, err := signIn(ctx, c, s.Name, flow)
		if err != nil {
			return err
		}
		if service != nil {
			return out.print(secret, func() error { return printf("signed in to %s, and stored %s", s.Name, secret.Name) })
		}
		result, err := (&toolServerFlags{url: flow.URL}).importTools(ctx, c, &s, nil)
		if err != nil {
			return fmt.Errorf("the sign-in is stored, but `zanjir service import --name %s --mcp URL` is still to do: %w",
				s.Name, err)
		}
		return s.addImported(ctx, c, result, out)
	})
	return cmd
}

// serviceToSignInTo returns a service that a login would serve, or nil for a new one at an address.
func serviceToSignInTo(ctx context.Context, c *zanjir.Client, name, address string) (*zanjir.Service, error) {
	if !catalog.ValidServiceName(name) {
		return nil, usagef("NAME has up to 64 letters, digits, _ and -, and is not web")
	}
	if _, err := applyEdits(ctx, c); err != nil {
		return nil, err
	}
	// Only an admin can store the result, which is better known before the browser opens.
	if _, err := c.Secrets(ctx); err != nil {
		return nil, err
	}
	own, _ := config.LoginSecrets(name)
	switch s, err := findService(ctx, c, name); {
	case err != nil, s == nil && address != "":
		return nil, err
	case s == nil:
		return nil, usagef("there is no service %s: give its address with --mcp", name)
	case s.MCP == "":
		return nil, fmt.Errorf("%s is no MCP server at a URL: give it a credential in its file", name)
	case s.Credential != "" && s.Credential != own:
		return nil, fmt.Errorf("%s has the credential %s, which a login does not replace: remove it from the service's file",
			name, s.Credential)
	case address != "" && address != s.MCP:
		return nil, fmt.Errorf("%s is at %s: leave out --mcp, or give another name", name, s.MCP)
	default:
		return s, nil
	}
}

func signIn(ctx context.Context, c *zanjir.Client, name string, flow signin.SignIn) (*zanjir.Secret, error) {
	login, err := flow.Run(ctx)
	if err != nil {
		// Not wrapped, or a server that is away would be taken for zanjir's own.
		return nil, fmt.Errorf("signing in to %s: %s", name, err.Error())
	}
	if login.TokenURL == "" {
		notice("the server gave no refresh token, so sign in again when this token expires")
	}
	return c.SetLogin(ctx, name, *login)
}

// outwardTransport has the home's network settings, if the server is the home's.
func outwardTransport(c *zanjir.Client) http.RoundTripper {
	t := &http.Transport{Proxy: http.ProxyFromEnvironment}
	dir, ours := local(c)
	if !ours {
		return t
	}
	if settings, err := config.Load(string(dir)); err == nil {
		t.TLSClientConfig = &tls.Config{RootCAs: settings.Network.RootCAs}
		if proxy := settings.Network.Proxy; proxy != nil {
			t.Proxy = http.ProxyURL(proxy)
		}
	}
	return t
}

// openBrowser prints an address, and opens it with BROWSER or, at a terminal, with the desktop's own.
func openBrowser(address string) {
	notice("sign in at %s", address)
	program := os.Getenv("BROWSER")
	if program == "" && term.IsTerminal(int(os.Stderr.Fd())) {
		program = cmp.Or(map[string]string{"darwin": "open", "windows": "explorer"}[runtime.GOOS], "xdg-open")
	}
	if program != "" {
		go func() { _ = exec.Command(program, address).Run() }() // The address has been printed.
	}
}
