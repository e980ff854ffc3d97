// Package acl decides who may do what.
package acl
