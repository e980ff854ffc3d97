// Package acl decides who may do what.
//
// [Middleware] knows what each of Kafka's APIs needs, asks an [Authorizer], and refuses as Kafka does. Kafka's
// access control lists are the ready-made authorizer: a [Set] holds them, a [Policy] makes an Authorizer of
// that, and [Answer] serves the requests that change them.
//
// Use this package directly for rules of your own, or in a server that keeps its own metadata. Over a store, set
// logs.Options.ACLs instead, which puts these together.
package acl
