// Package alert tells people, by webhooks signed as Standard Webhooks has it, of
// each new approval and of what the rules under alerts look for.
//
// The ledger is the record, and this package only reads it or is told of it. So
// a receiver that is slow or down delays no request.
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
	"time"

	"github.com/zanjir/zanjir/internal/config"
	"github.com/zanjir/zanjir/internal/credential"
)

// timeout bounds one attempt.
const timeout = 10 * time.Second

// pauses come before each attempt.
var pauses = []time.Duration{0, time.Second, 5 * time.Second, 30 * time.Second, 2 * time.Minute}

// Options are what webhooks are sent with.
type Options struct {
	Config    func() *config.Config
	Secrets   *credential.Resolver
	Transport func() http.RoundTripper
	// Console is where browsers reach the console.
	Console string
	Log     *slog.Logger
}

// message returns the body of a webhook.
func message(kind string, at time.Time, text string, data any) ([]byte, error) {
	return json.Marshal(map[string]any{"type": kind, "timestamp": at, "text": text, "data": data})
}

func (s *Options) send(ctx context.Context, hook *config.Webhook, id string, body []byte) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	address, err := s.address(ctx, hook)
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return err
	}
	now := strconv.FormatInt(time.Now().Unix(), 10)
	req.Header = http.Header{"Content-Type": {"application/json"}, "Webhook-Id": {id}, "Webhook-Timestamp": {now}}
	if hook.Secret != nil {
		key, err := s.key(ctx, hook.Secret)
		if err != nil {
			return err
		}
		mac := hmac.New(sha256.New, key)
		fmt.Fprintf(mac, "%s.%s.%s", id, now, body)
		req.Header.Set("Webhook-Signature", "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)))
	}
	client := http.Client{
		Transport:     s.Transport(),
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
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

func (s *Options) address(ctx context.Context, hook *config.Webhook) (string, error) {
	if hook.URLSource == nil {
		return hook.URL, nil
	}
	address, err := s.Secrets.SigningKey(ctx, hook.URLSource)
	address = strings.TrimSpace(address)
	if err == nil && !config.IsWebhookURL(address) {
		err = fmt.Errorf("%s does not hold a URL", hook.URLSource.Name())
	}
	return address, err
}

func (s *Options) key(ctx context.Context, source *credential.Spec) ([]byte, error) {
	secret, err := s.Secrets.SigningKey(ctx, source)
	encoded, ok := strings.CutPrefix(strings.TrimSpace(secret), "whsec_")
	if err != nil || !ok {
		return []byte(encoded), err
	}
	key, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		return nil, fmt.Errorf("%s begins whsec_, but what follows is not base64", source.Name())
	}
	return key, nil
}
