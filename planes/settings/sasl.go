package settings

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/handlers"
)

// mistakable matches passwords that are probably not what their author sees.
var mistakable = regexp.MustCompile(`^".*"$|^'.*'$|\x{a0}`)

var passwordMechanisms = []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"}

// mechanismCache lets listeners with the same users file share the derived keys.
type mechanismCache map[mechanismSource]handlers.Mechanism

type mechanismSource struct{ name, usersFile, jaasSetting string }

func (s *Settings) saslFor(l *listener, cache mechanismCache) (*handlers.SASL, error) {
	if len(l.mechanisms) == 0 {
		return nil, fmt.Errorf("the %s listener %s needs %s, from: %s", l.protocol, l.Name, mechanismsName, s.offered())
	}
	config := &handlers.SASL{Lifetime: l.lifetime}
	for i, name := range l.mechanisms {
		if slices.Contains(l.mechanisms[:i], name) {
			continue
		}
		mechanism, err := s.mechanism(l, name, cache)
		if err != nil {
			return nil, err
		}
		config.Mechanisms = append(config.Mechanisms, mechanism)
	}
	return config, s.setMechanismLifetimes(l, config)
}

func (s *Settings) offered() string {
	names := slices.Clone(passwordMechanisms)
	for _, m := range s.options.Mechanisms {
		if !slices.Contains(names, m.Name()) {
			names = append(names, m.Name())
		}
	}
	return strings.Join(names, ", ")
}

func (s *Settings) mechanism(l *listener, name string, cache mechanismCache) (handlers.Mechanism, error) {
	supplied := slices.IndexFunc(s.options.Mechanisms, func(m handlers.Mechanism) bool { return m.Name() == name })
	module, jaasSetting := s.moduleFor(l.Name, name)
	source, setting := mechanismSource{name, l.usersFile, jaasSetting}, s.keyFor(l, mechanismsName).String()
	switch {
	case supplied >= 0:
		return s.options.Mechanisms[supplied], nil
	case !slices.Contains(passwordMechanisms, name):
		return nil, s.blame(setting, fmt.Errorf("%.100s cannot be honoured; this program has %s", name, s.offered()))
	case l.usersFile == "" && len(module.users) == 0 && !s.hasStoredUsers(name):
		return nil, s.blame(setting, fmt.Errorf(
			"%s needs %s, a file of user=password lines; PLAIN also takes the users in %s", name, usersName, jaasName))
	case cache[source] != nil:
		return cache[source], nil
	}
	passwords, err := s.readUsers(l.usersFile)
	if err == nil {
		maps.Copy(passwords, module.users)
		cache[source], err = s.forUsers(name, passwords)
	}
	if err != nil {
		return nil, s.blame(s.keyFor(l, usersName).String(), err)
	}
	return cache[source], nil
}

// readUsers takes an empty path for a file that has not been named.
func (s *Settings) readUsers(path string) (map[string]string, error) {
	if path == "" {
		return map[string]string{}, nil
	}
	users, passwords, err := readProperties(path)
	switch {
	case err != nil:
		return nil, err
	case len(users) == 0:
		return nil, errors.New("lists no users")
	}
	for i, user := range users {
		if passwords[user.name] == "" { // so the "user" may be a password on a line of its own
			return nil, fmt.Errorf("entry %d is not user=password", i+1)
		}
	}
	if i := slices.IndexFunc(users, func(user property) bool { return mistakable.MatchString(user.value) }); i >= 0 {
		s.warn("entry %d of %s has a password with quotes around it or a no-break space in it, which a client must send too", i+1, path)
	}
	return passwords, nil
}

// setMechanismLifetimes applies listener.name.<name>.<mechanism>.connections.max.reauth.ms. Such a
// lifetime may be longer than the listener's, so once there is one, every mechanism keeps its own.
func (s *Settings) setMechanismLifetimes(l *listener, config *handlers.SASL) error {
	lifetimes := make(map[string]time.Duration)
	for _, name := range s.givenNames() {
		k, ok := parseKey(name)
		if !ok || k.name != lifetimeName || k.mechanism == "" || k.listener != strings.ToLower(l.Name) {
			continue
		}
		mechanism := strings.ToUpper(k.mechanism)
		if !slices.Contains(l.mechanisms, mechanism) {
			return fmt.Errorf("%s cannot be honoured: %s is not in %s", name, mechanism, s.keyFor(l, mechanismsName))
		}
		lifetime, err := millis(0)(s.given[name])
		if err != nil {
			return s.blame(name, err)
		}
		lifetimes[mechanism] = lifetime
	}
	if len(lifetimes) == 0 {
		return nil
	}
	config.Lifetime = 0
	for i, m := range config.Mechanisms {
		lifetime, own := lifetimes[m.Name()]
		if !own {
			lifetime = l.lifetime
		}
		if lifetime > 0 {
			config.Mechanisms[i] = expiring{m, lifetime}
		}
	}
	return nil
}

// expiring is a mechanism whose logins last no longer than lifetime.
type expiring struct {
	handlers.Mechanism
	lifetime time.Duration
}

func (m expiring) Start() handlers.Exchange {
	exchange := m.Mechanism.Start()
	return func(ctx context.Context, token []byte) ([]byte, *handlers.Login, error) {
		reply, login, err := exchange(ctx, token)
		if end := time.Now().Add(m.lifetime); login != nil && (login.Expires.IsZero() || login.Expires.After(end)) {
			shortened := *login
			shortened.Expires = end
			login = &shortened
		}
		return reply, login, err
	}
}
