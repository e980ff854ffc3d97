package acl

import "github.com/twmb/franz-go/pkg/kmsg"

// A filter chooses bindings for DescribeAcls and DeleteAcls. A nil text matches any.
type filter kmsg.DeleteACLsRequestFilter

func (f *filter) check() error {
	switch {
	case f.ResourceType < kmsg.ACLResourceTypeAny || f.ResourceType > kmsg.ACLResourceTypeUser,
		f.ResourcePatternType < kmsg.ACLResourcePatternTypeAny || f.ResourcePatternType > prefixed,
		f.Operation < kmsg.ACLOperationAny || f.Operation > twoPhaseCommit,
		f.PermissionType < kmsg.ACLPermissionTypeAny || f.PermissionType > allow:
		return invalid("the filter has an unknown type of resource, pattern, operation or permission")
	}
	return nil
}

func (f *filter) matches(b *Binding) bool {
	return (f.ResourceType == kmsg.ACLResourceTypeAny || f.ResourceType == b.Resource.Type) &&
		(f.Operation == kmsg.ACLOperationAny || f.Operation == b.Operation) &&
		(f.PermissionType == kmsg.ACLPermissionTypeAny || f.PermissionType == b.Permission) &&
		(f.Principal == nil || *f.Principal == b.Principal) && (f.Host == nil || *f.Host == b.Host) &&
		f.matchesPattern(b)
}

func (f *filter) matchesPattern(b *Binding) bool {
	switch f.ResourcePatternType {
	case kmsg.ACLResourcePatternTypeMatch: // every binding that applies to the name
		return f.ResourceName == nil || b.covers(*f.ResourceName)
	case kmsg.ACLResourcePatternTypeAny, b.Pattern:
		return f.ResourceName == nil || *f.ResourceName == b.Resource.Name
	default:
		return false
	}
}
