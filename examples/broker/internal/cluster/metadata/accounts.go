package metadata

import "github.com/sluice/sluice/handlers/logs/userapi"

// An AccountChange alters a SCRAM credential or a client quota.
type AccountChange = userapi.Change

type accounts = userapi.Accounts

var noAccounts = new(accounts)

// Accounts returns the SCRAM credentials and the client quotas. The pointer changes only when they may have.
func (m *Image) Accounts() *userapi.Accounts {
	if m.accounts == nil {
		return noAccounts
	}
	return m.accounts
}

func (d *draft) alterAccounts(changes []AccountChange) []Refusal {
	var outcomes []error
	d.accounts, outcomes = d.Accounts().Apply(changes)
	return each(outcomes, func(err error) error { return err })
}
