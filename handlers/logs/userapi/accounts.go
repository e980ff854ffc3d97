package userapi

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/handlers/logs/internal/reject"
	"github.com/sluice/sluice/handlers/sasl"
)

const (
	// maxCredentials and maxEntities bound what is stored.
	maxCredentials, maxEntities = 10_000, 10_000

	// maxNameBytes bounds a user's name and a client id.
	maxNameBytes = 255
)

// Accounts are a cluster's SCRAM credentials and client quotas at one moment. They never change, so
// they are safe for concurrent use. The zero value has none. Their JSON holds the credentials' keys.
type Accounts struct {
	credentials map[login]sasl.Credential
	quotas      map[entity]rates
}

// A Change alters one credential, or one entity's quotas. A [Server] makes it, and a [Cluster] passes it to
// [Accounts.Apply], perhaps on other nodes.
type Change struct {
	user  *userChange
	quota *quotaChange
}

type storedChange struct {
	User  *userChange  `json:",omitempty"`
	Quota *quotaChange `json:",omitempty"`
}

// MarshalJSON returns a form for storing, which later releases will read. It holds a credential's keys, and so
// must not be logged.
func (c Change) MarshalJSON() ([]byte, error) { return json.Marshal(storedChange{c.user, c.quota}) }

// UnmarshalJSON is the inverse of MarshalJSON. It leaves the checking to [Accounts.Apply].
func (c *Change) UnmarshalJSON(encoded []byte) error {
	var stored storedChange
	if json.Unmarshal(encoded, &stored) != nil { // the error may quote a key
		return errors.New("a stored change of a user or a quota is malformed")
	}
	*c = Change{stored.User, stored.Quota}
	return nil
}

// Key names what the change alters, for a store that keeps one [Accounts.Entry] under each key.
func (c Change) Key() string {
	switch {
	case c.user != nil:
		return fmt.Sprintf("scram/%d/%q", c.user.Hash, c.user.Name)
	case c.quota != nil:
		return fmt.Sprintf("quota/%q/%q", c.quota.User, c.quota.ClientID)
	}
	return ""
}

var errEmptyChange = reject.With(kerr.InvalidRequest, "the change is empty")

// Apply returns the accounts after the changes, and the outcome of each. It does no IO, and making a
// change twice is the same as making it once.
func (a *Accounts) Apply(changes []Change) (*Accounts, []error) {
	next := &Accounts{credentials: map[login]sasl.Credential{}, quotas: map[entity]rates{}}
	maps.Copy(next.credentials, a.credentials)
	maps.Copy(next.quotas, a.quotas)
	errs := make([]error, len(changes))
	for i, c := range changes {
		switch {
		case c.user != nil:
			errs[i] = next.changeUser(c.user)
		case c.quota != nil:
			errs[i] = next.changeQuota(c.quota)
		default:
			errs[i] = errEmptyChange
		}
	}
	return next, errs
}

// Entry returns the one change that makes, from nothing, what the accounts have under c's key.
// It reports false if they have nothing there.
func (a *Accounts) Entry(c Change) (_ Change, exists bool) {
	switch {
	case c.user != nil:
		return a.userEntry(c.user.login)
	case c.quota != nil:
		return a.quotaEntry(c.quota.entity)
	}
	return Change{}, false
}

// MarshalJSON gives equal bytes for equal accounts.
func (a *Accounts) MarshalJSON() ([]byte, error) {
	entries := []Change{}
	for _, l := range a.logins() {
		entry, _ := a.userEntry(l)
		entries = append(entries, entry)
	}
	for _, e := range a.entities() {
		entry, _ := a.quotaEntry(e)
		entries = append(entries, entry)
	}
	return json.Marshal(entries)
}

// UnmarshalJSON reads a list of entries, and checks each.
func (a *Accounts) UnmarshalJSON(encoded []byte) error {
	var entries []Change
	if json.Unmarshal(encoded, &entries) != nil { // the error may quote a key
		return errors.New("the stored users and quotas are malformed")
	}
	restored, errs := new(Accounts).Apply(entries)
	if err := cmp.Or(errs...); err != nil {
		return fmt.Errorf("a stored user or quota: %w", err)
	}
	*a = *restored
	return nil
}

func (a *Accounts) logins() []login {
	return slices.SortedFunc(maps.Keys(a.credentials), func(x, y login) int {
		return cmp.Or(cmp.Compare(x.Name, y.Name), cmp.Compare(x.Hash, y.Hash))
	})
}

func (a *Accounts) entities() []entity {
	return slices.SortedFunc(maps.Keys(a.quotas), func(x, y entity) int {
		return cmp.Or(cmp.Compare(x.User, y.User), cmp.Compare(x.ClientID, y.ClientID))
	})
}

// checkName also refuses what JSON would turn into another name.
func checkName(code *kerr.Error, name string) error {
	if len(name) > maxNameBytes || !utf8.ValidString(name) {
		return reject.With(code, "a name must be UTF-8 text of at most %d bytes", maxNameBytes)
	}
	return nil
}
