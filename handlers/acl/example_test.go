package acl_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/acl"
	"github.com/sluice/sluice/handlers/logs"
	"github.com/sluice/sluice/planes"
	"github.com/sluice/sluice/reactor/client"
)

// A server on which everyone may use the groups whose ids start with "public.", and no others.
func Example() {
	acls, err := new(acl.Set).With(acl.Change{Create: []acl.Binding{{
		Resource: acl.Group("public."), Pattern: kmsg.ACLResourcePatternTypePrefixed, Principal: "User:*", Host: "*",
		Operation: kmsg.ACLOperationRead, Permission: kmsg.ACLPermissionTypeAllow,
	}}})
	if err != nil {
		log.Fatal(err)
	}
	authorizer, err := acl.Policy{}.Authorizer(func() (*acl.Set, bool) { return acls, true })
	if err != nil {
		log.Fatal(err)
	}
	mux := handlers.NewMux(handlers.Typed(0, 4,
		func(context.Context, *handlers.Call, *kmsg.HeartbeatRequest, *kmsg.HeartbeatResponse) error {
			return nil
		}))
	mux.Use(acl.Middleware(authorizer, acl.Options{}))

	ctx := context.Background()
	srv, err := planes.Listen(planes.Config{
		Data: planes.Plane{Mux: mux, Listeners: []planes.Listener{{Addr: "127.0.0.1:0"}}},
	})
	if err != nil {
		log.Fatal(err)
	}
	go func() { _ = srv.Serve() }()
	defer func() { _ = srv.Shutdown(ctx) }()

	conn, err := new(client.Dialer).Dial(ctx, srv.Addr("data").String())
	if err != nil {
		log.Panic(err)
	}
	defer conn.Close()
	for _, group := range []string{"public.news", "payroll"} {
		resp, err := (&kmsg.HeartbeatRequest{Group: group}).RequestWith(ctx, conn)
		if err != nil {
			log.Panic(err)
		}
		fmt.Println(group, "refused:", resp.ErrorCode == kerr.GroupAuthorizationFailed.Code)
	}
	// Output:
	// public.news refused: false
	// payroll refused: true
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

func ExamplePolicy() {
	ctx, store := context.Background(), new(logs.Memory)
	kafka, err := logs.Open(ctx, store, logs.Options{ACLs: &acl.Policy{SuperUsers: []string{"User:admin"}}})
	if err != nil {
		log.Fatal(err)
	}
	defer kafka.Close(ctx)

	_ = handlers.NewMux(kafka.Routes()...) // which checks rights on every route
}
