// Package alert announces each new approval, signed as Standard Webhooks has it.
//
// An announcement is a courtesy, and the ledger is the record: a receiver that is
// slow or down delays no request, and loses nothing that the API does not list.
package alert

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/config"
	"github.com/zanjir/zanjir/internal/credential"
)

const (
	// maxUnderWay bounds what a receiver that is down can make the server hold.
	maxUnderWay = 256
	timeout     = 10 * time.Second
)

// pauses come before each attempt.
var pauses = []time.Duration{0, time.Second, 5 * time.Second, 30 * time.Second, 2 * time.Minute}

// Options are the parts that an Announcer is made of.
type Options struct {
	Config    func() *config.Config
	Secrets   *credential.Resolver
	Transport func() http.RoundTripper
	Log       *slog.Logger
}

// An Announcer is safe for concurrent use.
type Announcer struct {
	Options
	ctx      context.Context
	cancel   context.CancelFunc
	underWay chan struct{}

	mu         sync.Mutex
	deliveries sync.WaitGroup
}

// New returns an Announcer that sends to the webhook of the catalog in force.
func New(o Options) *Announcer {
	ctx, cancel := context.WithCancel(context.Background())
	return &Announcer{Options: o, ctx: ctx, cancel: cancel, underWay: make(chan struct{}, maxUnderWay)}
}

// Announce does not block.
func (a *Announcer) Announce(approval zanjir.Approval) {
	hook := a.Config().Webhook
	a.mu.Lock()
	defer a.mu.Unlock()
	if hook == nil || a.ctx.Err() != nil {
		return
	}
	failed := func(cause any) { a.Log.Warn("an approval was not announced", "approval", approval.ID, "cause", cause) }
	select {
	case a.underWay <- struct{}{}:
		a.deliveries.Go(func() {
			defer func() { <-a.underWay }()
			if err := a.deliver(hook, approval); err != nil {
				failed(err)
			}
		})
	default:
		failed("too many announcements are waiting for approval_webhook")
	}
}

// Close abandons the announcements that are under way.
func (a *Announcer) Close() {
	a.mu.Lock()
	a.cancel()
	a.mu.Unlock()
	a.deliveries.Wait()
}

func (a *Announcer) deliver(hook *config.Webhook, approval zanjir.Approval) error {
	body, err := json.Marshal(map[string]any{"type": "approval.requested", "timestamp": approval.AskedAt, "data": approval})
	if err != nil {
		return err
	}
	for _, pause := range pauses {
		select {
		case <-a.ctx.Done():
			return errors.Join(err, a.ctx.Err())
		case <-time.After(pause):
		}
		if err = a.send(hook, approval.ID, body); err == nil {
			break
		}
		a.Log.Info("approval_webhook failed", "approval", approval.ID, "cause", err)
	}
	return err
}

func (a *Announcer) send(hook *config.Webhook, id string, body []byte) error {
	ctx, cancel := context.WithTimeout(a.ctx, timeout)
	defer cancel()
	key, err := a.key(ctx, hook)
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, hook.URL, bytes.NewReader(body))
	if err != nil {
		return err
	}
	now := strconv.FormatInt(time.Now().Unix(), 10)
	mac := hmac.New(sha256.New, key)
	fmt.Fprintf(mac, "%s.%s.%s", id, now, body)
	req.Header = http.Header{
		"Content-Type": {"application/json"}, "Webhook-Id": {id}, "Webhook-Timestamp": {now},
		"Webhook-Signature": {"v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))},
	}
	client := http.Client{Transport: a.Transport(), CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	resp, err := client.Do(req)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return failed.Err // The URL may itself be a secret.
	}
	err = resp.Body.Close()
	if resp.StatusCode/100 != 2 {
		return fmt.Errorf("the receiver answered %d", resp.StatusCode)
	}
	return err
}

func (a *Announcer) key(ctx context.Context, hook *config.Webhook) ([]byte, error) {
	secret, err := a.Secrets.SigningKey(ctx, hook.Secret)
	encoded, ok := strings.CutPrefix(strings.TrimSpace(secret), "whsec_")
	if err != nil || !ok {
		return []byte(encoded), err
	}
	key, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		return nil, fmt.Errorf("%s begins whsec_, but what follows is not base64", hook.Secret.Name())
	}
	return key, nil
}
