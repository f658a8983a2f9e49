package cli

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"strings"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/token"
)

// variableDigests maps the name of each variable that has a value here to its SHA-256.
func variableDigests() map[string]string {
	digests := map[string]string{}
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		if value := getenv(name); value != "" {
			sum := sha256.Sum256([]byte(value))
			digests[name] = hex.EncodeToString(sum[:])
		}
	}
	return digests
}

// askStale finds what the home's own server has not taken up. Of any other, or for any but an admin, it finds nothing.
func askStale(ctx context.Context, c *zanjir.Client) (*zanjir.Stale, error) {
	if _, ours := local(c); !ours || !token.IsKey(c.Credential) {
		return &zanjir.Stale{}, nil
	}
	stale, err := c.Stale(ctx, zanjir.Variables{SHA256: variableDigests()})
	if refusedAs(err, refusal.Forbidden, refusal.NotFound) {
		return &zanjir.Stale{}, nil
	}
	return stale, err
}

// applyEdits puts the home's edited files in force, or says why they are not. It returns what it found stale.
func applyEdits(ctx context.Context, c *zanjir.Client) (*zanjir.Stale, error) {
	stale, err := askStale(ctx, c)
	if err != nil || !stale.Files {
		return stale, err
	}
	if _, err := c.Reload(ctx); err != nil {
		notice("the configuration has been edited, and does not load: %s", explain(err))
		return stale, nil
	}
	notice("the configuration has been edited, and is now in force")
	return askStale(ctx, c)
}

// checkVariables refuses to go on with an old value of an env: source. A server that was started
// by hand may be meant to have other values than this shell, so there it only says so.
func checkVariables(stale *zanjir.Stale) error {
	if len(stale.Variables) == 0 {
		return nil
	}
	differs := "the server reads env: sources at its start, and has another " +
		strings.Join(stale.Variables, ", ") + " than this shell"
	if stale.OnDemand {
		return fmt.Errorf("%s: `zanjir stop` lets the next command start it with this one's, "+
			"or unset that to keep the server's", differs)
	}
	notice("%s: restart it to change that", differs)
	return nil
}
