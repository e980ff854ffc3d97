package handlers_test

import (
	"context"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
)

func ExampleCall_RefuseTopics() {
	topicName := func(id [16]byte) (name string, known bool) { return "payroll-2025", id == [16]byte{1} }
	mux := handlers.NewMux(handlers.Typed(0, 12, metadata))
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
	client, stop := serve(mux)
	defer stop()

	req := &kmsg.MetadataRequest{Version: 12, Topics: []kmsg.MetadataRequestTopic{{Topic: new("payroll-2025")}}}
	for _, topic := range must(req.RequestWith(context.Background(), client)).Topics {
		fmt.Println(*topic.Topic, kerr.TypedErrorForCode(topic.ErrorCode).Message)
	}
	// Output: payroll-2025 TOPIC_AUTHORIZATION_FAILED
}
