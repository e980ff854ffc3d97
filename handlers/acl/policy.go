package acl

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
)

// A Policy says what holds beside the ACLs. With the zero value, a client may do only what an ACL allows.
type Policy struct {
	// SuperUsers, such as "User:admin", may do anything. It is Kafka's super.users.
	SuperUsers []string

	// AllowIfNoACL opens to everyone each resource that no ACL's pattern matches. It is Kafka's
	// allow.everyone.if.no.acl.found.
	AllowIfNoACL bool
}

// Authorizer returns one that decides as Kafka's StandardAuthorizer does, by the set that current returns
// at that moment. Until that is loaded, only super users may do anything. Current must not block.
func (p Policy) Authorizer(current func() (set *Set, loaded bool)) (Authorizer, error) {
	for _, principal := range p.SuperUsers {
		if name, isUser := strings.CutPrefix(principal, userPrefix); !isUser || name == "" {
			return nil, fmt.Errorf("the super user %.100q must be written as User:name", principal)
		}
	}
	p.SuperUsers = slices.Clone(p.SuperUsers)
	return &standard{Policy: p, current: current}, nil
}

type standard struct {
	Policy
	current func() (*Set, bool)
	known   handlers.Local[Rights] // a connection keeps its principal
}

func (a *standard) RightsOf(conn *handlers.Conn) Rights {
	rights := a.known.Of(conn)
	if *rights == nil {
		*rights = a.rightsOf(userPrefix+conn.Principal().Name, hostOf(conn))
	}
	return *rights
}

func (a *standard) rightsOf(principal string, host netip.Addr) Rights {
	if slices.Contains(a.SuperUsers, principal) {
		return Unlimited{}
	}
	return &client{a, principal, host}
}

// hostOf is not valid for a connection that is not over IP, which only the wildcard host then matches.
func hostOf(conn *handlers.Conn) netip.Addr {
	tcp, _ := conn.RemoteAddr().(*net.TCPAddr)
	return tcp.AddrPort().Addr().Unmap().WithZone("")
}

type client struct {
	*standard
	principal string
	host      netip.Addr
}

func (c *client) trial(operation kmsg.ACLOperation) trial {
	return trial{principal: c.principal, host: c.host, operation: operation}
}

func (c *client) passes(t *trial) bool {
	return !t.denied && (t.allowed || !t.covered && c.AllowIfNoACL)
}

func (c *client) Allows(operation kmsg.ACLOperation, resource Resource) bool {
	set, loaded := c.current()
	t := c.trial(operation)
	t.hearAll(set.patternsOf(resource.Type), resource.Name)
	return loaded && c.passes(&t)
}

func (c *client) AllowsSome(operation kmsg.ACLOperation, resourceType kmsg.ACLResourceType) bool {
	set, loaded := c.current()
	p := set.patternsOf(resourceType)
	unnamed := c.trial(operation) // of a name that only the wildcard matches
	unnamed.hear(p.wildcard)
	switch {
	case !loaded || unnamed.denied:
		return false
	case c.passes(&unnamed):
		return true
	}
	grants := func(entries run) bool {
		t := c.trial(operation)
		t.hear(entries)
		return t.allowed
	}
	for name, entries := range p.literals {
		if grants(entries) && c.Allows(operation, Resource{resourceType, name}) {
			return true
		}
	}
	return slices.ContainsFunc(p.prefixes, func(candidate prefix) bool {
		if !grants(candidate.entries) {
			return false
		}
		t := c.trial(operation) // of a longer name, which no literal matches
		t.hearPrefixes(p, candidate.name)
		return !t.denied
	})
}
