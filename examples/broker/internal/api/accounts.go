package api

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/logs/userapi"
)

// accountRoutes serve SCRAM users and client quotas by the library's rules.
func (p *plane) accountRoutes() (routes []handlers.Route) {
	answer := func(ctx context.Context, c *call, req kmsg.Request, resp kmsg.Response) error {
		server := userapi.Server{Cluster: accounts{c}, Logger: c.Logger, Reserved: c.ReservedUser}
		return server.Answer(ctx, req, resp)
	}
	for _, api := range userapi.APIs() {
		routes = append(routes, p.route(api, answer).Quotas(p.Quotas))
	}
	return routes
}

// accounts is a call as a userapi.Cluster.
type accounts struct{ c *call }

func (a accounts) Current() *userapi.Accounts { return a.c.Member.Image().Accounts() }

func (a accounts) Latest(ctx context.Context) (*userapi.Accounts, error) {
	image, err := a.c.sync(ctx)
	if err != nil {
		return nil, err
	}
	return image.Accounts(), nil
}

func (a accounts) Commit(ctx context.Context, changes []userapi.Change, validateOnly bool) []error {
	command := &metadata.Command{AlterAccounts: changes}
	image, err := a.c.sync(ctx)
	if err == nil {
		err = image.Allows(command) // a controller of the first release would not know what to refuse
	}
	if err != nil {
		return slices.Repeat([]error{err}, len(changes))
	}
	if validateOnly {
		_, errs := image.Accounts().Apply(changes)
		return errs
	}
	return a.c.commit(ctx, command, len(changes))
}
