package settings

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

const (
	plainModule = "org.apache.kafka.common.security.plain.PlainLoginModule"
	scramModule = "org.apache.kafka.common.security.scram.ScramLoginModule"

	// jaasText is a quoted string or a bare word.
	jaasText = `"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[^\s"'=;]+`
)

var (
	jaasHead   = regexp.MustCompile(`^\s*([\w.$]+)\s+(?i:required|requisite|sufficient|optional)\b`)
	jaasOption = regexp.MustCompile(`^\s*(` + jaasText + `)\s*=\s*(` + jaasText + `)`)
	jaasEscape = regexp.MustCompile(`\\(?:[0-3][0-7]{2}|[0-7]{1,2}|.)`)
)

// A loginModule is the value of a sasl.jaas.config.
type loginModule struct {
	class string

	// username and password are how this server logs in to its peers.
	username, password string

	// users are the passwords of those who may log in to it.
	users map[string]string
}

// parseJAAS reads one PLAIN or SCRAM login module. Its errors quote nothing, as any part may be a password.
func parseJAAS(text string) (loginModule, error) {
	head := jaasHead.FindStringSubmatch(text)
	if head == nil {
		return loginModule{}, errors.New(`must have the form: ` + plainModule + ` required user_NAME="PASSWORD";`)
	}
	m := loginModule{class: head[1], users: map[string]string{}}
	if m.class != plainModule && m.class != scramModule {
		return m, errors.New("cannot be honoured: the only login modules are " + plainModule + " and " + scramModule)
	}
	rest := text[len(head[0]):]
	for count := 1; strings.TrimSpace(rest) != ";"; count++ {
		option := jaasOption.FindStringSubmatch(rest)
		if option == nil {
			return m, fmt.Errorf(`has neither name="value" nor its one closing semicolon at option %d`, count)
		}
		if !m.set(unquoteJAAS(option[1]), unquoteJAAS(option[2])) {
			return m, fmt.Errorf("option %d is empty, or is not username, password or PLAIN's user_NAME", count)
		}
		rest = rest[len(option[0]):]
	}
	return m, nil
}

func (m *loginModule) set(option, value string) (understood bool) {
	user, isUser := strings.CutPrefix(option, "user_")
	switch {
	case option == "username":
		m.username = value
	case option == "password":
		m.password = value
	case option == "serviceName": // which only Kerberos reads
	case isUser && user != "" && value != "" && m.class == plainModule:
		m.users[user] = value
	default:
		return false
	}
	return true
}

// unquoteJAAS undoes the escapes that java.io.StreamTokenizer does.
func unquoteJAAS(text string) string {
	if text[0] != '"' && text[0] != '\'' {
		return text
	}
	return jaasEscape.ReplaceAllStringFunc(text[1:len(text)-1], func(escape string) string {
		if code, err := strconv.ParseUint(escape[1:], 8, 8); err == nil {
			return string(rune(code))
		}
		if i := strings.Index("abfnrtv", escape[1:]); i >= 0 {
			return "\a\b\f\n\r\t\v"[i : i+1]
		}
		return escape[1:]
	})
}

// checkJAAS is for a setting that was given, and is not empty.
func (s *Settings) checkJAAS(k key) error {
	name, mechanism := k.String(), strings.ToUpper(k.mechanism)
	m, err := parseJAAS(s.given[name])
	switch {
	case err != nil:
		return fmt.Errorf("%s %w", name, err)
	case k.mechanism != strings.ToLower(k.mechanism):
		return fmt.Errorf("%s cannot be honoured: the mechanism must be in lower case", name)
	case mechanism != "" && !m.serves(mechanism):
		return fmt.Errorf("%s cannot be honoured: %s is not the login module of %.100s", name, m.class, mechanism)
	case s.given["config.providers"] != "" && strings.Contains(s.given[name], "${"):
		return fmt.Errorf("%s cannot be honoured: there are no config.providers, so ${...} would be the password", name)
	}
	return nil
}

func (m *loginModule) serves(mechanism string) bool {
	if m.class == plainModule {
		return mechanism == "PLAIN"
	}
	return strings.HasPrefix(mechanism, "SCRAM-")
}

// moduleFor returns the most specific login module for a listener's mechanism, and its setting's name, or zeros.
func (s *Settings) moduleFor(listener, mechanism string) (_ loginModule, setting string) {
	r, lower := rowNamed(jaasName), strings.ToLower(listener)
	for _, k := range []key{
		{row: r, listener: lower, mechanism: strings.ToLower(mechanism)}, {row: r, listener: lower}, {row: r},
	} {
		_, isPrograms := s.options.own(k.String())
		if m, err := parseJAAS(s.given[k.String()]); err == nil && m.serves(mechanism) && !isPrograms {
			return m, k.String()
		}
	}
	return loginModule{}, ""
}

// Login returns the username and password in the sasl.jaas.config of a listener's mechanism, which are
// how a server logs in to others like it. They are empty if there are none.
func (s *Settings) Login(listener, mechanism string) (username, password string) {
	m, _ := s.moduleFor(listener, mechanism)
	return m.username, m.password
}
