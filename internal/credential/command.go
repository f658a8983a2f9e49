package credential

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/zanjir/zanjir/internal/text/textfile"
)

// commandTimeout bounds one run of a command.
const commandTimeout = 15 * time.Second

// CommandSource returns the source whose value is what a program prints. It runs in dir, at most once in ttl.
func CommandSource(name string, words []string, dir string, ttl time.Duration) Source {
	return Source{from: fromExec, name: strings.Join(words, "\x00"), label: fromExec + ":" + name, dir: dir, ttl: ttl}
}

// systemFolders hold the programs that a confined agent may need, and cannot change.
var systemFolders = []string{"/usr/", "/bin/", "/sbin/", "/opt/", "/nix/", "/snap/"}

// commandFiles lists the files that a command names, which must be kept from a confined agent.
func (s Source) commandFiles() (files []string) {
	for i, word := range strings.Split(s.name, "\x00") {
		path := Path(word, s.dir)
		system := slices.ContainsFunc(systemFolders, func(folder string) bool { return strings.HasPrefix(path, folder) })
		// A write in a dot-folder of the home goes to a private layer.
		if i == 0 && (system || strings.HasPrefix(path, Path("~/", s.dir)+"/.")) {
			continue
		}
		// A flag may name one too, as in --file=PATH.
		_, value, _ := strings.Cut(word, "=")
		for _, path := range []string{path, Path(value, s.dir)} {
			if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
				files = append(files, path)
			}
		}
	}
	return files
}

// An output is the last good value of a command.
type output struct {
	mu      sync.Mutex
	value   string
	failure error
	// next is when to run the command again.
	next time.Time
	// running is closed when the run under way ends.
	running chan struct{}
}

// output returns a command's value. Requests that come together share one run.
// While the command fails, the last good value stays in use and nobody waits.
func (r *Resolver) output(ctx context.Context, s Source) (string, error) {
	entry, _ := r.outputs.LoadOrStore(s, &output{})
	o := entry.(*output)
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.running == nil && !r.Now().Before(o.next) {
		o.running = make(chan struct{})
		r.renewals.Go(func() { r.refresh(s, o) })
	}
	if done := o.running; done != nil && (o.value == "" || o.failure == nil) {
		o.mu.Unlock()
		select {
		case <-done:
		case <-ctx.Done():
		}
		o.mu.Lock()
	}
	switch {
	case o.value != "":
		return o.value, nil
	case o.failure != nil:
		return "", o.failure
	}
	return "", context.Cause(ctx)
}

func (r *Resolver) refresh(s Source, o *output) {
	value, err := r.run(s)
	o.mu.Lock()
	defer o.mu.Unlock()
	o.failure = nil
	if err == nil {
		o.value = value
		o.next = r.Now().Add(s.ttl)
	} else {
		// What it printed is not quoted, as that may hold the secret.
		o.failure = unavailable("the command of %s failed (%v): run it as the server's user to see why", s.label, err)
		o.next = r.Now().Add(min(s.ttl, pause))
	}
	close(o.running)
	o.running = nil
}

func (r *Resolver) run(s Source) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), commandTimeout)
	defer cancel()
	words := strings.Split(s.name, "\x00")
	cmd := exec.CommandContext(ctx, words[0], words[1:]...)
	cmd.Dir = s.dir
	cmd.Env = []string{}
	for name, value := range r.env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	cmd.WaitDelay = time.Second
	var printed boundedBuffer
	cmd.Stdout = &printed
	err := cmd.Run()
	value := string(textfile.Decode(printed.text.Bytes()))
	switch {
	case ctx.Err() != nil:
		return "", fmt.Errorf("it took over %v", commandTimeout)
	case err != nil:
		return "", err
	case strings.TrimSpace(value) == "":
		return "", errors.New("it printed nothing")
	}
	return value, nil
}

type boundedBuffer struct{ text bytes.Buffer }

func (b *boundedBuffer) Write(p []byte) (int, error) {
	if b.text.Len()+len(p) > maxValue {
		return 0, fmt.Errorf("it printed over %d KiB", maxValue>>10)
	}
	return b.text.Write(p)
}
