// Package doctor checks an installation, and says how to mend what is wrong.
//
// It repairs nothing and creates no home. Clients are tried against a scratch
// server and an upstream on loopback, so the user's record gains nothing.
package doctor

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/config"
	"github.com/zanjir/zanjir/internal/home"
)

// A State is how a check came out.
type State string

// Warn is something that weakens the record, and Fail something that is broken or exposed.
const (
	OK      State = "ok"
	Skipped State = "skipped"
	Warn    State = "warn"
	Fail    State = "fail"
)

// A Check is one finding.
type Check struct {
	Name   string `json:"name"`
	State  State  `json:"state"`
	Detail string `json:"detail"`
	// Remedy is text to paste into a shell.
	Remedy string `json:"remedy,omitempty"`
}

func found(name string, state State, format string, args ...any) Check {
	return Check{Name: name, State: state, Detail: fmt.Sprintf(format, args...)}
}

// Home checks a home, its configuration and the files of its keys.
func Home(dir home.Dir) []Check {
	if _, err := os.Stat(string(dir)); errors.Is(err, fs.ErrNotExist) {
		return []Check{found("home", Skipped, "%s does not exist yet: `zanjir run` makes it", dir)}
	}
	checks := []Check{private("home", string(dir), "700")}
	if c, err := config.Load(string(dir)); err != nil {
		checks = append(checks, found("configuration", Fail, "%v", err))
	} else {
		checks = append(checks, found("configuration", OK, "services: %d", len(c.Services())))
	}
	if !dir.Used() {
		return checks
	}
	owner := private("owner key", dir.OwnerKey(), "600")
	if _, err := os.Stat(dir.OwnerKey()); errors.Is(err, fs.ErrNotExist) {
		owner = found(owner.Name, Skipped, "%s has been taken away, so commands need ZANJIR_KEY", dir.OwnerKey())
	}
	return append(checks, private("master key", dir.MasterKey(), "600"), owner)
}

// private checks that a file is there, and closed to other users.
func private(name, path, mode string) Check {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return found(name, Fail, "%v", err)
	case runtime.GOOS != "windows" && info.Mode().Perm()&0o077 != 0:
		return found(name, Fail, "%s is open to other users (mode %o): change that with chmod %s", path, info.Mode().Perm(), mode)
	}
	return found(name, OK, "%s", path)
}

// Server checks that a server accepts the client's key or token, and has a CA in
// force. It also returns what the server tells a launcher.
func Server(ctx context.Context, c *zanjir.Client) (checks []Check, _ *zanjir.Environment, err error) {
	self, err := c.Self(ctx)
	if err != nil {
		return nil, nil, err
	}
	checks = []Check{found("server", OK, "%s knows you as %s", c.URL, self.Principal)}
	// A token, or a member's key, may not be allowed to ask.
	if status, err := c.Status(ctx); err == nil {
		for _, warning := range status.Warnings {
			checks = append(checks, found("server", Warn, "%s", warning))
		}
	}
	env, err := c.Environment(ctx)
	if err != nil {
		return nil, nil, err
	}
	return append(checks, authority(env.CA, time.Now())), env, nil
}

// authority checks the first of the CA's certificates, which is the one that signs.
func authority(certificates string, now time.Time) Check {
	block, _ := pem.Decode([]byte(certificates))
	if block == nil {
		return found("CA", Fail, "the server gave no certificate")
	}
	ca, err := x509.ParseCertificate(block.Bytes)
	switch {
	case err != nil:
		return found("CA", Fail, "%v", err)
	case now.Before(ca.NotBefore):
		return found("CA", Fail, "not valid before %s: check this machine's clock", ca.NotBefore.Format(time.RFC3339))
	case now.After(ca.NotAfter):
		return found("CA", Fail, "expired on %s: run `zanjir rotate ca`", ca.NotAfter.Format(time.DateOnly))
	}
	return found("CA", OK, "valid until %s", ca.NotAfter.Format(time.DateOnly))
}
