// Package userapi holds Kafka's rules for the requests that describe and alter SCRAM credentials
// (KIP-554) and client quotas (KIP-546). Package logs serves them over any store. Use this package
// directly in a server that keeps its own metadata, by implementing [Cluster].
package userapi

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/logs/internal/reject"
	"github.com/sluice/sluice/protocol"
)

const (
	// maxChanges is how many users or entities one request may alter.
	maxChanges = 2000

	// changesPerCommit keeps a commit's JSON below 1 MiB.
	changesPerCommit = 250

	// These requests name no timeout. A change waits a little less than clients do by default, and a
	// read soon settles for what this node knows.
	changeWait, readWait = 25 * time.Second, time.Second
)

// A Cluster keeps the accounts. The methods that take a context may block. When that ends they fail
// with REQUEST_TIMED_OUT.
type Cluster interface {
	// Current returns what this node knows.
	Current() *Accounts

	// Latest has every change that has been acknowledged, through whichever node.
	Latest(ctx context.Context) (*Accounts, error)

	// Commit stores what [Accounts.Apply] makes of the changes, unless validateOnly is set, and returns
	// the outcome of each.
	Commit(ctx context.Context, changes []Change, validateOnly bool) []error
}

// A Server answers requests from a Cluster. It has no state, so one may be made for each request.
type Server struct {
	Cluster Cluster

	// Logger is told of each change, without its secrets. By default nothing is logged.
	Logger *slog.Logger

	// Reserved, if set, says why a user may not be given a credential, or returns "" if it may.
	Reserved func(user string) (reason string)
}

// APIs returns those that [Server.Answer] takes.
func APIs() []protocol.API {
	return []protocol.API{
		{Key: int16(kmsg.DescribeClientQuotas), MaxVersion: 1},
		{Key: int16(kmsg.AlterClientQuotas), MaxVersion: 1},
		{Key: int16(kmsg.DescribeUserSCRAMCredentials)},
		{Key: int16(kmsg.AlterUserSCRAMCredentials)},
	}
}

// Answer fills in resp, which must be of req's kind. It blocks when the cluster does, so call it
// through handlers.Go, and behind acl.Middleware, since it checks no rights itself.
// An error means that the connection should be closed.
func (s *Server) Answer(ctx context.Context, req kmsg.Request, resp kmsg.Response) error {
	ctx, cancel := context.WithTimeout(ctx, changeWait)
	defer cancel()
	switch req := req.(type) {
	case *kmsg.DescribeClientQuotasRequest:
		s.describeQuotas(ctx, req, resp.(*kmsg.DescribeClientQuotasResponse))
	case *kmsg.AlterClientQuotasRequest:
		s.alterQuotas(ctx, req, resp.(*kmsg.AlterClientQuotasResponse))
	case *kmsg.DescribeUserSCRAMCredentialsRequest:
		s.describeUsers(ctx, req, resp.(*kmsg.DescribeUserSCRAMCredentialsResponse))
	case *kmsg.AlterUserSCRAMCredentialsRequest:
		s.alterUsers(ctx, req, resp.(*kmsg.AlterUserSCRAMCredentialsResponse))
	default:
		return fmt.Errorf("%s is not an API for users or quotas", kmsg.NameForKey(req.Key()))
	}
	return nil
}

func (s *Server) fresh(ctx context.Context) *Accounts {
	ctx, cancel := context.WithTimeout(ctx, readWait)
	defer cancel()
	if accounts, err := s.Cluster.Latest(ctx); err == nil {
		return accounts
	}
	return s.Cluster.Current()
}

// A plan is what a request asks for one user or entity.
type plan struct {
	change Change
	err    error
}

var errTooManyChanges = reject.With(kerr.PolicyViolation,
	"one request may alter at most %d users or entities", maxChanges)

// commit carries out the plans that have no error, and gives each its outcome.
func (s *Server) commit(ctx context.Context, plans []plan, validateOnly bool) {
	var valid []*plan
	for i := range plans {
		if len(plans) > maxChanges {
			plans[i].err = errTooManyChanges
		}
		if plans[i].err == nil {
			valid = append(valid, &plans[i])
		}
	}
	for some := range slices.Chunk(valid, changesPerCommit) {
		changes := make([]Change, len(some))
		for i, p := range some {
			changes[i] = p.change
		}
		for i, err := range s.Cluster.Commit(ctx, changes, validateOnly) {
			some[i].err = err
			if err == nil && !validateOnly {
				s.log(changes[i])
			}
		}
	}
}

func (s *Server) logger() *slog.Logger { return cmp.Or(s.Logger, slog.New(slog.DiscardHandler)) }

func (s *Server) log(c Change) {
	switch {
	case c.quota != nil:
		s.logger().Info("changed a quota", "user", c.quota.User, "client_id", c.quota.ClientID, "rates", c.quota.Rates)
	case c.user.Credential == nil:
		s.logger().Info("deleted a credential", "user", c.user.Name, "mechanism", c.user.Hash.Mechanism())
	default:
		s.logger().Info("stored a credential", "user", c.user.Name, "mechanism", c.user.Hash.Mechanism())
	}
}
