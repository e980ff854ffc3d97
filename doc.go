// Package sluice is the server side of the Kafka protocol, as net/http is of HTTP. It has no code of
// its own; this page says where to start.
//
// A server is a set of routes, given to package planes. Package logs has Kafka's, over any store:
//
//	kafka, err := logs.Open(ctx, new(logs.Memory), logs.Options{})
//	if err != nil {
//		return err
//	}
//	srv, err := planes.Listen(planes.Config{Data: planes.Plane{
//		Mux:       handlers.NewMux(kafka.Routes()...),
//		Listeners: []planes.Listener{{Addr: "127.0.0.1:9092"}},
//	}})
//	if err != nil {
//		return err
//	}
//	return srv.Serve()
//
// The guide, docs/building/guide.md, goes on to a store of your own and a sink, and leads to the
// pages on proxies and handlers.
//
// # The packages that programs use
//
//   - [github.com/sluice/sluice/handlers/logs] makes a Kafka endpoint of a store, or of one function.
//   - [github.com/sluice/sluice/handlers/acl] decides who may do what.
//   - [github.com/sluice/sluice/planes] configures, starts and stops a server. Its sub-packages
//     read Kafka's settings files, export metrics, forward to another server and start servers in tests.
//   - [github.com/sluice/sluice/handlers] has routes, middleware, logins and replies that wait.
//     Its sub-package sasl has the ways to log in.
//   - [github.com/sluice/sluice/protocol] describes APIs and file regions, and its sub-package
//     records reads and writes record batches.
//   - [github.com/sluice/sluice/reactor/client] is one connection to a Kafka server.
//
// The other packages under handlers, such as groups, transactions and logs/recordapi, are for a server
// that replicates its own logs, as examples/broker does.
//
// Packages reactor and requestchannel are the machinery beneath planes, and a program need not import
// them. They are described in docs/developing/architecture.md.
package sluice
