package settings

import (
	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/sasl"
)

// HasUser reports whether the settings give a user a password on any listener.
func (s *Settings) HasUser(name string) bool { return s.users[name] }

func (s *Settings) hasStoredUsers(mechanism string) bool {
	return s.options.StoredUsers != nil && mechanism != "PLAIN"
}

func (s *Settings) forUsers(mechanism string, passwords map[string]string) (handlers.Mechanism, error) {
	if s.users == nil {
		s.users = make(map[string]bool)
	}
	for user := range passwords {
		s.users[user] = true
	}
	return sasl.ForUsers(mechanism, passwords, s.options.StoredUsers)
}
