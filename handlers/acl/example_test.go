package acl_test

import (
	"context"
	"log"
	"log/slog"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/acl"
	"github.com/sluice/sluice/handlers/logs"
)

func ExamplePolicy() {
	ctx, store := context.Background(), new(logs.Memory)
	kafka, err := logs.Open(ctx, store, logs.Options{ACLs: &acl.Policy{SuperUsers: []string{"User:admin"}}})
	if err != nil {
		log.Fatal(err)
	}
	defer kafka.Close(ctx)

	_ = handlers.NewMux(kafka.Routes()...) // which checks rights on every route
}

func ExampleMiddleware() {
	var (
		authorizer acl.Authorizer = ours{}
		logger                    = slog.Default()
		topicName  handlers.TopicNames
	)
	mux := handlers.NewMux()
	mux.Use(acl.Middleware(authorizer, acl.Options{Names: topicName, Logger: logger}))
}
