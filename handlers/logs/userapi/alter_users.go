package userapi

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/logs/internal/reject"
	"github.com/sluice/sluice/handlers/sasl"
)

var errNoPassword = reject.With(kerr.UnacceptableCredential, "the salted password is empty")

// alterUsers answers once for each user. As in Kafka, a request may name a user only once, even for two
// mechanisms, and a user's first fault is the one that is reported.
func (s *Server) alterUsers(ctx context.Context,
	req *kmsg.AlterUserSCRAMCredentialsRequest, resp *kmsg.AlterUserSCRAMCredentialsResponse,
) {
	var plans []plan
	places := map[string]int{}
	add := func(name string, change *userChange, err error) {
		place, repeated := places[name]
		switch {
		case !repeated:
			places[name] = len(plans)
			plans = append(plans, plan{Change{user: change}, err})
			resp.Results = append(resp.Results, kmsg.AlterUserSCRAMCredentialsResponseResult{User: name})
		case plans[place].err == nil:
			plans[place].err = errRepeatedUser
		}
	}
	accounts, unreachable := s.Cluster.Latest(ctx)
	for _, deletion := range req.Deletions {
		if unreachable != nil {
			add(deletion.Name, nil, unreachable)
			continue
		}
		change, err := accounts.planDeletion(deletion)
		add(deletion.Name, change, err)
	}
	for _, upsertion := range req.Upsertions {
		if unreachable != nil {
			add(upsertion.Name, nil, unreachable)
			continue
		}
		change, err := s.planUpsertion(upsertion)
		add(upsertion.Name, change, err)
	}
	s.commit(ctx, plans, false)
	for i, p := range plans {
		resp.Results[i].ErrorCode, resp.Results[i].ErrorMessage = reject.Explain(p.err)
	}
}

func (a *Accounts) planDeletion(wanted kmsg.AlterUserSCRAMCredentialsRequestDeletion) (*userChange, error) {
	l, err := loginOf(wanted.Name, wanted.Mechanism)
	if err != nil {
		return nil, err
	}
	if _, exists := a.credentials[l]; !exists {
		return nil, errNoCredential
	}
	return &userChange{login: l}, nil
}

func (s *Server) planUpsertion(wanted kmsg.AlterUserSCRAMCredentialsRequestUpsertion) (*userChange, error) {
	l, err := loginOf(wanted.Name, wanted.Mechanism)
	if err != nil {
		return nil, err
	}
	// The salted password would be enough to log in, so only what is derived from it goes any further.
	credential := sasl.FromSaltedPassword(l.Hash, wanted.SaltedPassword, wanted.Salt, int(wanted.Iterations))
	change := &userChange{l, &credential}
	if err := change.check(); err != nil {
		return nil, err
	}
	if len(wanted.SaltedPassword) == 0 {
		return nil, errNoPassword
	}
	if s.Reserved == nil {
		return change, nil
	}
	if reason := s.Reserved(l.Name); reason != "" {
		s.logger().Warn("refused a credential", "user", l.Name, "reason", reason)
		return nil, reject.With(kerr.UnacceptableCredential, "%s", reason)
	}
	return change, nil
}
