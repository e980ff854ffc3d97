package settings

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/handlers"
)

const (
	plainListener = "security.protocol=SASL_PLAINTEXT\nsasl.enabled.mechanisms=PLAIN\n"
	plainJAAS     = "listener.name.sasl_plaintext.plain.sasl.jaas.config=" + plainModule + " required "
)

func admits(t *testing.T, m handlers.Mechanism, user, password string) bool {
	_, login, err := m.Start()(t.Context(), []byte("\x00"+user+"\x00"+password))
	return err == nil && login != nil
}

func TestUsersInAJAASConfigLogIn(t *testing.T) {
	clean := plainListener + "sasl.users.file=" + write(t, "dan=filed") + "\n" +
		"sasl.jaas.config=" + plainModule + ` required user_eve="shadowed";` + "\n" + plainJAAS + `\
username="admin" password="` + secret + `" \
user_admin="` + secret + `" user_bob = 'a;b=\\"c\\101' \
user_c-d.e=bare ;
`
	for form, text := range map[string]string{
		"clean":  clean,
		"CRLF":   strings.ReplaceAll(clean, "\n", "\r\n"),
		"BOM":    "\ufeff" + clean,
		"spaces": strings.ReplaceAll(clean, "\n", " \t\n  "),
	} {
		s := load(t, withFile(write(t, text)))
		plain := configOf(s).Data.Listeners[0].SASL.Mechanisms[0]
		for user, password := range map[string]string{"admin": secret, "bob": `a;b="cA`, "c-d.e": "bare", "dan": "filed"} {
			assert.True(t, admits(t, plain, user, password), "%s: %s", form, user)
			assert.False(t, admits(t, plain, user, "wrong"), "%s: %s", form, user)
		}
		assert.False(t, admits(t, plain, "eve", "shadowed"), "the listener's own module replaces the bare one")
		username, password := s.Login("SASL_PLAINTEXT", "PLAIN")
		assert.Equal(t, []string{"admin", secret}, []string{username, password})
		assert.Empty(t, s.Warnings())
		assert.NotRegexp(t, secret+"|shadowed", printed(t, s))
	}
}

func TestABadJAASConfigIsNamedAndNotQuoted(t *testing.T) {
	user := `user_alice="` + secret + `"`
	for text, want := range map[string]string{
		plainListener + plainJAAS + user:                                                          "closing semicolon at option 2",
		plainListener + plainJAAS + "\\ \n" + user + ";":                                          "does not continue the line",
		plainListener + plainJAAS + user + "; " + plainModule + " required;":                      "closing semicolon",
		plainListener + plainJAAS + `user_alice="` + secret + ";":                                 "at option 1",
		plainListener + plainJAAS + user + ` user_bob="";`:                                        "option 2 is empty",
		plainListener + plainJAAS + `alice="` + secret + `";`:                                     "option 1",
		plainListener + plainJAAS + `password="` + secret + `";`:                                  "PLAIN needs sasl.users.file",
		plainListener + plainJAAS + `user_a="${env:A}";` + "\nconfig.providers=env":               "no config.providers",
		plainListener + "sasl.jaas.config=com.example.Ldap required " + user + ";":                "the only login modules",
		plainListener + strings.Replace(plainJAAS, ".plain.sasl", ".gssapi.sasl", 1) + user + ";": "not the login module of GSSAPI",
		plainListener + strings.Replace(plainJAAS, ".plain.sasl", ".PLAIN.sasl", 1) + user + ";":  "be in lower case",
		plainJAAS + user + ";": "no listener's name is sasl_plaintext",
		"sasl.jaas.config=" + plainModule + " required " + user + ";": "applies to no SASL",
	} {
		_, err := Load(withFile(write(t, text)))
		if assert.ErrorContains(t, err, want, text) {
			assert.NotContains(t, err.Error(), secret)
		}
	}
}

func TestAProgramMayKeepTheJAASNameForItself(t *testing.T) {
	const module = plainModule + ` required user_eve="upstream";`
	options := withLines(t, plainListener, "sasl.users.file="+write(t, "dan=filed"), jaasName+"="+module,
		"producer."+jaasName+"=")
	options.Own = []Setting{{Name: jaasName, Secret: true}}
	s := load(t, options)
	assert.Equal(t, module, s.Get(jaasName))
	assert.False(t, admits(t, configOf(s).Data.Listeners[0].SASL.Mechanisms[0], "eve", "upstream"))
}

func FuzzJAAS(f *testing.F) {
	f.Add(`username=a password='b' user_c="d\"\101";`)
	f.Fuzz(func(t *testing.T, options string) {
		m, _ := parseJAAS(plainModule + " required " + options)
		for user, password := range m.users {
			require.NotEmpty(t, user)
			require.NotEmpty(t, password)
		}
	})
}
