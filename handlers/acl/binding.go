package acl

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/netip"
	"strings"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/protocol/records"
)

const (
	userPrefix = "User:"
	wildcard   = "*" // as a literal name, or as a host
	everyUser  = userPrefix + wildcard

	literal, prefixed = kmsg.ACLResourcePatternTypeLiteral, kmsg.ACLResourcePatternTypePrefixed
	allow, deny       = kmsg.ACLPermissionTypeAllow, kmsg.ACLPermissionTypeDeny

	// maxTextBytes caps a binding's name, its principal and its host.
	maxTextBytes = 1024
)

// A Binding is one ACL: it allows or denies one operation to a principal.
type Binding struct {
	// Resource's name may be "*", for all of its type, if Pattern is literal.
	Resource Resource
	Pattern  kmsg.ACLResourcePatternType

	// Principal is "User:" and a name, or "User:*" for everyone.
	Principal string
	// Host is an IP address, a range such as "10.0.0.0/8", or "*".
	Host string

	Operation  kmsg.ACLOperation
	Permission kmsg.ACLPermissionType
}

func invalid(format string, args ...any) error {
	return &records.Error{Code: kerr.InvalidRequest, Reason: fmt.Sprintf(format, args...)}
}

func (b *Binding) check() error {
	for _, text := range []string{b.Resource.Name, b.Principal, b.Host} {
		if text == "" || len(text) > maxTextBytes || !utf8.ValidString(text) {
			return invalid("an ACL's resource name, principal and host must each be 1 to %d bytes of UTF-8", maxTextBytes)
		}
	}
	switch {
	case b.Resource.Type < kmsg.ACLResourceTypeTopic || b.Resource.Type > kmsg.ACLResourceTypeUser:
		return invalid("%d is not a type of resource", b.Resource.Type)
	case b.Pattern != literal && b.Pattern != prefixed:
		return invalid("an ACL's pattern must be literal or prefixed")
	case b.Operation < all || b.Operation > twoPhaseCommit:
		return invalid("%d is not an operation", b.Operation)
	case b.Permission != allow && b.Permission != deny:
		return invalid("an ACL must allow or deny")
	case b.Resource.Type == kmsg.ACLResourceTypeCluster && b.Resource != Cluster():
		return invalid("the cluster's name must be %s", Cluster().Name)
	case !strings.Contains(b.Principal, ":"):
		return invalid("the principal %.64q needs its type, as in User:alice", b.Principal)
	case strings.Contains(b.Host, "/") && !b.hosts().IsValid():
		return invalid("the host %.64q is not a range of addresses, such as 10.0.0.0/8", b.Host)
	}
	return nil
}

// hosts is not valid for the wildcard, nor for a host's name, which Kafka too stores and never matches.
func (b *Binding) hosts() netip.Prefix {
	if b.Host == wildcard {
		return netip.Prefix{}
	}
	if addr, err := netip.ParseAddr(b.Host); err == nil {
		addr = addr.Unmap()
		return netip.PrefixFrom(addr, addr.BitLen())
	}
	hosts, _ := netip.ParsePrefix(b.Host)
	if hosts.Addr().Is4In6() { // a client's address is never in that form, so a denial would not hold
		return netip.PrefixFrom(hosts.Addr().Unmap(), hosts.Bits()-96)
	}
	return hosts
}

func (b *Binding) textBytes() int { return len(b.Resource.Name) + len(b.Principal) + len(b.Host) }

// bearsOn reports whether the binding says anything of an operation. Some rights imply others, but no denial does.
func (b *Binding) bearsOn(operation kmsg.ACLOperation) bool {
	switch {
	case b.Operation == operation || b.Operation == all:
		return true
	case b.Permission == deny:
		return false
	case operation == describe:
		return b.Operation == read || b.Operation == write || b.Operation == remove || b.Operation == alter
	default:
		return operation == describeConfigs && b.Operation == alterConfigs
	}
}

// covers reports whether the binding's pattern matches a name.
func (b *Binding) covers(name string) bool {
	if b.Pattern == prefixed {
		return strings.HasPrefix(name, b.Resource.Name)
	}
	return b.Resource.Name == name || b.Resource.Name == wildcard
}

func comparePatterns(a, b *Binding) int {
	return cmp.Or(cmp.Compare(a.Resource.Type, b.Resource.Type), cmp.Compare(a.Pattern, b.Pattern),
		strings.Compare(a.Resource.Name, b.Resource.Name))
}

// storedBinding has Kafka's numbers, since kmsg's names do not cover every operation.
type storedBinding struct {
	Type       int8   `json:"type"`
	Name       string `json:"name"`
	Pattern    int8   `json:"pattern"`
	Principal  string `json:"principal"`
	Host       string `json:"host"`
	Operation  int8   `json:"operation"`
	Permission int8   `json:"permission"`
}

// MarshalJSON returns a form for storing, which later releases will read. Equal bindings give equal bytes.
func (b Binding) MarshalJSON() ([]byte, error) {
	return json.Marshal(storedBinding{
		Type: int8(b.Resource.Type), Name: b.Resource.Name, Pattern: int8(b.Pattern),
		Principal: b.Principal, Host: b.Host, Operation: int8(b.Operation), Permission: int8(b.Permission),
	})
}

// UnmarshalJSON is the inverse of MarshalJSON.
func (b *Binding) UnmarshalJSON(encoded []byte) error {
	var s storedBinding
	err := json.Unmarshal(encoded, &s)
	*b = Binding{
		Resource: Resource{kmsg.ACLResourceType(s.Type), s.Name}, Pattern: kmsg.ACLResourcePatternType(s.Pattern),
		Principal: s.Principal, Host: s.Host,
		Operation: kmsg.ACLOperation(s.Operation), Permission: kmsg.ACLPermissionType(s.Permission),
	}
	return err
}
