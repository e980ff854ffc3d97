package handlers_test

import (
	"context"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/handlers"
)

func ExampleCall_RefuseTopics() {
	topicName := func(id [16]byte) (name string, known bool) { return "payroll-2025", id == [16]byte{1} }
	mux := handlers.NewMux()
	mux.Use(func(next handlers.Handler) handlers.Handler {
		return func(ctx context.Context, c *handlers.Call) error {
			rest, err := c.RefuseTopics(topicName, func(topic string) error {
				if strings.HasPrefix(topic, "payroll") {
					return kerr.TopicAuthorizationFailed
				}
				return nil
			})
			if !rest {
				return err
			}
			return next(ctx, c)
		}
	})
}
