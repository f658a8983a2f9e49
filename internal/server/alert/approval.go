package alert

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/config"
)

// maxUnderWay bounds what a receiver that is down can make the server hold.
const maxUnderWay = 256

// An Announcer sends approval_webhook. It keeps nothing on disk, since an approval
// soon lapses and the API lists those that wait. It is safe for concurrent use.
type Announcer struct {
	Options
	ctx      context.Context
	cancel   context.CancelFunc
	underWay chan struct{}

	mu         sync.Mutex
	deliveries sync.WaitGroup
}

// New returns an Announcer that sends to the webhook of the configuration in force.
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
	body, err := message("approval.requested", approval.AskedAt, approvalText(approval, a.Console), approval)
	if err != nil {
		return err
	}
	for _, pause := range pauses {
		select {
		case <-a.ctx.Done():
			return errors.Join(err, a.ctx.Err())
		case <-time.After(pause):
		}
		err = a.send(a.ctx, hook, approval.ID, body)
		if err == nil {
			break
		}
		a.Log.Info("approval_webhook failed", "approval", approval.ID, "cause", err)
	}
	return err
}
