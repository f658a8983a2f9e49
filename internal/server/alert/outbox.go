package alert

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/zanjir/zanjir/internal/config"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/task"
)

const (
	outboxFolder = "alerts/outbox"
	// lease is how long the other nodes leave a letter to the one that has taken it.
	lease = 3 * timeout
	// giveUpAfter and mostLetters bound what a receiver that is down makes the ledger hold.
	giveUpAfter = 24 * time.Hour
	mostLetters = 2000
	// mostSending bounds one node's deliveries for one rule.
	mostSending = 4
)

// A letter is an alert that has not been delivered yet.
type letter struct {
	ID       string          `json:"id"`
	Rule     string          `json:"rule"`
	Body     json.RawMessage `json:"body"`
	Made     task.Time       `json:"made"`
	Attempts int             `json:"attempts,omitempty"`
	// Due is when a node may next take it.
	Due task.Time `json:"due"`
}

func (l *letter) key() string { return outboxFolder + "/" + l.ID }

func (l *letter) put(tx *ledger.Tx) {
	record, _ := json.Marshal(l) // Its body came from Marshal.
	tx.Put(l.key(), record)
}

// deliver starts to send the letters that are due, oldest first. What fails is left for the next call.
func (w *Watcher) deliver(ctx context.Context, rules []*config.Alert) {
	records, _ := w.Ledger.Records(ctx, outboxFolder)
	var letters []*letter
	for _, record := range records {
		l := &letter{}
		if json.Unmarshal(record, l) == nil {
			letters = append(letters, l)
		}
	}
	slices.SortFunc(letters, func(a, b *letter) int { return cmp.Compare(a.Made, b.Made) })
	now := w.Ledger.Now()
	for i, l := range letters {
		rule := slices.IndexFunc(rules, func(rule *config.Alert) bool { return rule.Key == l.Rule })
		switch {
		case now.Sub(l.Made) > giveUpAfter || i < len(letters)-mostLetters:
			w.Log.Warn("an alert was never delivered, and is dropped", "alert", l.ID, "attempts", l.Attempts)
			w.replace(ctx, l, nil)
		case rule >= 0 && l.Due <= now && w.reserve(l.Rule):
			w.deliveries.Go(func() {
				defer w.release(l.Rule)
				w.attempt(ctx, l, &rules[rule].Webhook)
			})
		}
	}
}

func (w *Watcher) reserve(rule string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.sending[rule] == mostSending {
		return false
	}
	w.sending[rule]++
	return true
}

func (w *Watcher) release(rule string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.sending[rule]--
}

// attempt takes a letter, sends it, and then deletes it or says when to try again.
func (w *Watcher) attempt(ctx context.Context, l *letter, hook *config.Webhook) {
	taken := *l
	taken.Attempts++
	taken.Due = w.Ledger.Now().Add(lease)
	if !w.replace(ctx, l, &taken) {
		return
	}
	// A server that is stopping still waits a moment for the answer, so that it sends nothing twice.
	sending, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(time.Second, cancel) })()
	err := w.send(sending, hook, l.ID, l.Body)
	if err == nil {
		w.replace(ctx, &taken, nil)
		return
	}
	w.Log.Warn("an alert was not delivered, and will be tried again", "alert", l.ID, "cause", err)
	again := taken
	again.Due = w.Ledger.Now().Add(pauses[min(taken.Attempts, len(pauses)-1)])
	w.replace(ctx, &taken, &again)
}

// replace changes or, given nil, deletes a letter that no other node has touched, and reports whether it did.
func (w *Watcher) replace(ctx context.Context, old, next *letter) (replaced bool) {
	err := w.Ledger.Transact(ctx, func(tx *ledger.Tx, _ *ledger.Writer) error {
		record, err := w.Ledger.Record(tx.Context(), old.key())
		var current letter
		replaced = json.Unmarshal(record, &current) == nil && current.Attempts == old.Attempts
		if replaced && next != nil {
			next.put(tx)
		} else if replaced {
			tx.Put(old.key(), nil)
		}
		return err
	})
	return replaced && err == nil
}
