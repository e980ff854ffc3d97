package api

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/examples/broker/internal/cluster/quorum"
	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/acl"
)

func (p *plane) aclRoutes() (routes []handlers.Route) {
	for _, api := range acl.APIs() {
		routes = append(routes, p.route(api, answerAboutACLs))
	}
	return routes
}

func answerAboutACLs(ctx context.Context, c *call, req kmsg.Request, resp kmsg.Response) error {
	if !c.Authorizes {
		return acl.Answer(ctx, nil, req, resp)
	}
	return acl.Answer(ctx, c, req, resp)
}

// LatestACLs implements acl.Store.
func (c *call) LatestACLs(ctx context.Context) (*acl.Set, error) {
	image, err := c.sync(ctx)
	if err != nil {
		return nil, err
	}
	set, _ := image.ACLs()
	return set, image.Allows(&metadata.Command{ChangeACLs: new(acl.Change)})
}

// ChangeACLs implements acl.Store. A large change takes several commands. Denials are created first and
// deleted last, so that no state on the way allows what both the old one and the new one deny.
func (c *call) ChangeACLs(ctx context.Context, change acl.Change) error {
	var steps []acl.Change
	for _, part := range fitInCommands(change.Delete, kmsg.ACLPermissionTypeAllow) {
		steps = append(steps, acl.Change{Delete: part})
	}
	for _, part := range fitInCommands(change.Create, kmsg.ACLPermissionTypeDeny) {
		steps = append(steps, acl.Change{Create: part})
	}
	for _, step := range steps {
		if err := c.commit(ctx, &metadata.Command{ChangeACLs: &step}, 1)[0]; err != nil {
			return err
		}
	}
	return nil
}

func fitInCommands(bindings []acl.Binding, first kmsg.ACLPermissionType) (parts [][]acl.Binding) {
	goesFirst := func(b acl.Binding) bool { return b.Permission == first }
	ordered := slices.Concat(
		slices.DeleteFunc(slices.Clone(bindings), func(b acl.Binding) bool { return !goesFirst(b) }),
		slices.DeleteFunc(slices.Clone(bindings), goesFirst),
	)
	room := 0
	for _, b := range ordered {
		encoded, _ := b.MarshalJSON() // of strings and numbers
		if room -= len(encoded) + len(","); room < 0 {
			parts, room = append(parts, nil), quorum.MaxEntryBytes/2
		}
		parts[len(parts)-1] = append(parts[len(parts)-1], b)
	}
	return parts
}
