package main

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/sluice/sluice/handlers"
)

// maxMessages bounds what clients can leave here. Sluice's budget ends where a request does.
const maxMessages = 1000

var errMalformed = errors.New("the request body is cut short or malformed")

func newMux(logger *slog.Logger) *handlers.Mux {
	boxes := &mailboxes{messages: make(map[string][]string)}
	mux := handlers.NewMux(handlers.Raw(putAPI, boxes.put), handlers.Raw(takeAPI, boxes.take))
	mux.Use(logCalls(logger))
	return mux
}

// logCalls is middleware. It logs from OnDone because next returns before a delayed reply exists.
func logCalls(logger *slog.Logger) handlers.Middleware {
	return func(next handlers.Handler) handlers.Handler {
		return func(ctx context.Context, c *handlers.Call) error {
			c.OnDone(func(o handlers.Outcome) {
				logger.Info("call", "client", o.ClientID, "key", o.Key, "result", o.Result, "parked", o.Delayed.Round(time.Millisecond))
			})
			return next(ctx, c)
		}
	}
}

type mailboxes struct {
	arrivals handlers.Waitlist[string] // the parked takes, by mailbox

	mu       sync.Mutex // handlers for different connections run at the same time
	messages map[string][]string
	count    int
}

func (m *mailboxes) put(_ context.Context, c *handlers.Call) error {
	body := kbin.Reader{Src: c.Body()}
	mailbox, message := body.String(), body.String() // copies, as the body is only on loan
	if !body.Ok() {
		return errMalformed // closes the connection; a refusal that the client can act on goes in the reply
	}
	stored := m.push(mailbox, message)
	if stored {
		m.arrivals.Notify(mailbox)
	}
	c.Append(kbin.AppendBool(nil, stored))
	return nil
}

func (m *mailboxes) take(ctx context.Context, c *handlers.Call) error {
	body := kbin.Reader{Src: c.Body()}
	mailbox, wait := body.String(), time.Duration(body.Int32())*time.Millisecond
	if !body.Ok() {
		return errMalformed
	}
	// The function runs now, after each Notify of the mailbox, and a last time when the wait is
	// over. In between, the call holds no worker.
	return m.arrivals.Await(ctx, c, []string{mailbox}, wait, func(_ context.Context, last bool) (done bool, err error) {
		message := m.pop(mailbox)
		if message == nil && !last {
			return false, nil
		}
		c.Append(kbin.AppendNullableString(nil, message))
		return true, nil
	})
}

func (m *mailboxes) push(mailbox, message string) (stored bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.count == maxMessages {
		return false
	}
	m.messages[mailbox] = append(m.messages[mailbox], message)
	m.count++
	return true
}

// pop returns nil if the mailbox is empty.
func (m *mailboxes) pop(mailbox string) *string {
	m.mu.Lock()
	defer m.mu.Unlock()
	queue := m.messages[mailbox]
	if len(queue) == 0 {
		return nil
	}
	if m.messages[mailbox] = queue[1:]; len(queue) == 1 {
		delete(m.messages, mailbox)
	}
	m.count--
	return new(queue[0])
}
