package metadata

import "github.com/sluice/sluice/handlers/acl"

// ACLs returns the cluster's. Before SecondLevel it can have none, which must not pass for having chosen none.
func (m *Image) ACLs() (_ *acl.Set, loaded bool) { return m.acls, m.Level() >= SecondLevel }

func (d *draft) changeACLs(change acl.Change) error {
	next, err := d.acls.With(change)
	if err == nil {
		d.acls = next
	}
	return err
}
