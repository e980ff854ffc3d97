package node

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/acl"
	"github.com/sluice/sluice/planes/settings"
)

const (
	authorizerName   = "authorizer.class.name"
	superUsersName   = "super.users"
	allowIfNoACLName = "allow.everyone.if.no.acl.found"

	standardAuthorizer = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"
)

func authorizerSettings() []settings.Setting {
	return []settings.Setting{
		{Name: authorizerName, Check: checkAuthorizerName, Doc: "Turns on ACLs if it is " + standardAuthorizer + "."},
		{
			Name: superUsersName, Check: checkSuperUsers,
			Doc: "The principals that may do anything, as in `User:admin;User:ops`.",
		},
		{
			Name: allowIfNoACLName, Check: checkBoolean, Type: kmsg.ConfigTypeBoolean,
			Doc: "If true, everyone may use a resource that no ACL matches.",
		},
	}
}

func checkAuthorizerName(value string) error {
	if value != "" && value != standardAuthorizer {
		return fmt.Errorf("must be %s, or empty for no authorizer", standardAuthorizer)
	}
	return nil
}

func checkSuperUsers(value string) error {
	_, err := acl.Policy{SuperUsers: listed(value, ";")}.Authorizer(nil)
	return err
}

func authorizes(s *settings.Settings) bool { return s.Get(authorizerName) != "" }

// checkAuthorizer refuses settings that would have an operator believe that ACLs are on.
func checkAuthorizer(s *settings.Settings) error {
	for _, name := range []string{superUsersName, allowIfNoACLName} {
		if s.Get(name) != "" && !authorizes(s) {
			return fmt.Errorf("%s cannot be honoured without an authorizer; set %s=%s", name, authorizerName,
				standardAuthorizer)
		}
	}
	return nil
}

// authorize adds the check of nodes' proofs and, if the settings ask for it, that of rights on both planes. It
// comes after the member's Hold, and denies all the same while the node has no metadata.
func (n *node) authorize(s *settings.Settings) error {
	nodes := &proofs{node: n, authorizes: authorizes(s)}
	n.data.Use(nodes.check)
	if !nodes.authorizes {
		return nil
	}
	policy := acl.Policy{SuperUsers: listed(s.Get(superUsersName), ";"), AllowIfNoACL: enabled(s, allowIfNoACLName)}
	byACLs, err := policy.Authorizer(func() (*acl.Set, bool) { return n.member.Image().ACLs() })
	if err != nil {
		return err
	}
	authorizer := nodesFirst{nodes, byACLs}
	opts := acl.Options{Names: n.topicName, MetadataAsks: true, Logger: n.logger}
	n.data.Use(acl.Middleware(authorizer, opts))

	opts.OtherAPIs = func(c *handlers.Call, _ acl.Rights) bool { return c.Key() > kmsg.MaxKey } // package rpc guards them
	n.control.Use(acl.Middleware(authorizer, opts))
	if control := n.peers.Load().control; !control.authenticates {
		n.logger.Warn("whoever can reach the control listener can act as a node, whatever the ACLs say",
			"listener", control.listener)
	}
	return nil
}

// warnOfIgnoredACLs does not stop the node, since the authorizer is turned on, and off, a node at a time.
func (n *node) warnOfIgnoredACLs(image *metadata.Image) {
	acls, _ := image.ACLs()
	ignores := acls != nil && !authorizes(n.settings.Load())
	if wasIgnoring := n.ignoresACLs.Swap(ignores); ignores && !wasIgnoring {
		n.logger.Warn("the cluster has ACLs, but this node has no authorizer, and lets every client do anything",
			"remedy", "set "+authorizerName+"="+standardAuthorizer+" and restart")
	}
}

func (n *node) topicName(id [16]byte) (name string, known bool) {
	if t := n.member.Image().TopicByID(id); t != nil {
		return t.Name, true
	}
	return "", false
}
