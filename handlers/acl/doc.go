// Package acl decides who may do what.
//
// [Middleware] knows what each of Kafka's APIs needs, asks an [Authorizer], and refuses as Kafka does. Kafka's
// access control lists are the ready-made authorizer: a [Set] holds them, a [Policy] makes an Authorizer of
// that, and [Answer] serves the requests that change them. Package logs puts these together over any store.
package acl
