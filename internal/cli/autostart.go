package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/zanjir/zanjir/internal/home"
	"github.com/zanjir/zanjir/internal/launch"
)

const (
	startTimeout = time.Minute
	pollInterval = 15 * time.Millisecond
)

// startServer starts the home's server in the background, if n allows, and returns its address.
func startServer(ctx context.Context, dir home.Dir, n need) (string, error) {
	if n == runningServer {
		return "", fmt.Errorf("%w for %s", errNotRunning, dir)
	}
	if n == existingHome && !dir.Used() && !configured(dir) {
		return "", fmt.Errorf("no server has ever run in %s: set ZANJIR_HOME or ZANJIR_URL to the one you mean, or begin with `zanjir run`", dir)
	}
	if err := dir.Create(); err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	// Of several commands at once, one starts the server and the others find it.
	turn := flock.New(filepath.Join(string(dir), "start.lock"))
	if _, err := turn.TryLockContext(ctx, pollInterval); err != nil {
		return "", fmt.Errorf("waiting for another command to start the server of %s: %w", dir, err)
	}
	defer turn.Close()
	for {
		if url, err := dir.Running(); url != "" || err != nil {
			return url, err
		}
		url, err := tryStart(ctx, dir)
		if err == nil {
			notice("started a server at %s for %s; `zanjir stop` ends it", url, dir)
			return url, nil
		}
		// A busy home has a server that is still starting, or still draining.
		if ctx.Err() != nil || !strings.Contains(err.Error(), home.ErrBusy.Error()) {
			return "", err
		}
	}
}

// configured reports whether someone has written a configuration in dir.
func configured(dir home.Dir) bool {
	for _, name := range []string{"zanjir.yaml", "services"} {
		if _, err := os.Stat(filepath.Join(string(dir), name)); err == nil {
			return true
		}
	}
	return false
}

// tryStart runs `zanjir serve` until it listens, or fails with what it logged.
func tryStart(ctx context.Context, dir home.Dir) (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	log, err := os.OpenFile(dir.Log(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return "", err
	}
	defer log.Close()
	older, err := log.Seek(0, io.SeekEnd)
	if err != nil {
		return "", err
	}
	cmd := exec.Command(self, "serve", "--or-any-port")
	cmd.Dir = string(dir)
	cmd.Stdout = log
	cmd.Stderr = log
	cmd.Env = append(launch.Outside(os.Environ()), "ZANJIR_HOME="+string(dir))
	if os.Getenv("ZANJIR_MASTER_KEY_FILE") != "" {
		key, err := filepath.Abs(dir.MasterKey())
		if err != nil {
			return "", err
		}
		cmd.Env = append(cmd.Env, "ZANJIR_MASTER_KEY_FILE="+key)
	}
	launch.Detach(cmd)
	if err := cmd.Start(); err != nil {
		return "", fmt.Errorf("starting the server: %w", err)
	}
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	for {
		select {
		case err := <-exited:
			said, _ := os.ReadFile(dir.Log())
			if int64(len(said)) <= older {
				return "", fmt.Errorf("the server did not start (%w): run `zanjir serve` to see why", err)
			}
			return "", fmt.Errorf("the server did not start: %s", strings.TrimPrefix(string(said[older:]), "zanjir: "))
		case <-ctx.Done():
			return "", fmt.Errorf("the server (process %d) is not listening after %s: see %s", cmd.Process.Pid, startTimeout, dir.Log())
		case <-time.After(pollInterval):
			if url, err := dir.Running(); url != "" || err != nil {
				return url, err
			}
		}
	}
}
