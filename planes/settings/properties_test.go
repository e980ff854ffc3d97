package settings

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPropertiesAreReadAsJavaReadsThem(t *testing.T) {
	for text, want := range map[string][][2]string{
		"rack=a\\ \nnext=2":                    {{"rack", "a "}, {"next", "2"}},
		"rack=a\\   \r\nnext=2":                {{"rack", "a "}, {"next", "2"}},
		"a=1,\\\r\n   2,\\\n\t3\rb=4":          {{"a", "1,2,3"}, {"b", "4"}},
		"a=c:\\\\\nb=2":                        {{"a", `c:\`}, {"b", "2"}},
		"# not continued \\\na=1":              {{"a", "1"}},
		" ! comment\n\\\n#comment\na=1":        {{"a", "1"}},
		"a=1,\\ \n  2\nb = \\ \n  c=d\\ \n  e": {{"a", "1,2"}, {"b", " "}, {"c", "d "}, {"e", ""}},
		"a=1\n\ufeffb=2":                       {{"a", "1"}, {"b", "2"}},
		"a=1\\\n  #2":                          {{"a", "1#2"}},
		"a=1\\\n\nb=2\\":                       {{"a", "1"}, {"b", "2"}},
		"a 1\nb:2\nc\f= =3\nd":                 {{"a", "1"}, {"b", "2"}, {"c", "=3"}, {"d", ""}},
		`a\ b\=c\:d=\t\n\q\\u0041`:             {{"a b=c:d", "\t\nq\\u0041"}},
		`a=\uD83D\ude00\u00e9é`:                {{"a", "😀éé"}},
		"lo\\\n  ng=\\u00\\\n41":               {{"long", "A"}},
		"\u00a0a\u00a0=${b} \u00a0\n\u00a0":    {{"a", "${b}"}},
	} {
		properties, err := parseProperties(text)
		require.NoError(t, err, "%q", text)
		var got [][2]string
		for _, p := range properties {
			got = append(got, [2]string{p.name, p.value})
		}
		assert.Equal(t, want, got, "%q", text)
	}
	for _, bad := range []string{`a=\u12`, `a=\u+123`, `a=C:\users`, `a=\uD83D`, "a=\xff", "a=\x00", "=1"} {
		_, err := parseProperties("# caf\xe9\n" + bad)
		assert.ErrorContains(t, err, "line 2", bad)
	}
}

func TestAnEscapedSpaceSwallowsNoLine(t *testing.T) {
	options := withLines(t, `broker.rack=a\ `, `num.io.threads=2\ `, `password=b\ `)
	options.Own = []Setting{{Name: "broker.rack"}, {Name: "password", Secret: true}}
	s := load(t, options)
	assert.Equal(t, []string{"a", "b "}, []string{s.Get("broker.rack"), s.Get("password")})
	assert.Equal(t, 2, configOf(s).Data.Limits.Workers)
	assert.Contains(t, s.Warnings()[0], "entry 1 of "+options.File+" ends in a backslash and a space")

	_, err := Load(withLines(t, `listener.security.protocol.map=A:PLAINTEXT\ `, ",SSL:SSL"))
	assert.ErrorContains(t, err, "ends in a backslash and a space")
}

func TestStraySpacesAfterABackslashChangeNoContinuedLine(t *testing.T) {
	for _, clean := range []string{
		"listeners=\\\n  A://:1,\\\n  B://:2\nb=2",
		"listeners=A://:1,\\\nB://:2\nb=2",
		"ssl.client.auth = \\\n  required",
		"node.principals=alice;\\\n  bob",
	} {
		want, err := parseProperties(clean)
		require.NoError(t, err)
		got, err := parseProperties(strings.ReplaceAll(clean, "\n", " \t\r\n"))
		require.NoError(t, err)
		assert.Equal(t, want, got, clean)
	}
}

func TestAProgramsOwnSettingKeepsTheSpacesThatAreSpeltOut(t *testing.T) {
	options := withLines(t, `separator=\t`, `old.prefix=\ a\u0020`, `count=2\t`, `num.io.threads=2\t`)
	options.Own = []Setting{
		{Name: "separator"}, {Name: "prefix", Alias: "old.prefix"},
		{Name: "count", Check: func(value string) error { _, err := number(1, 2)(value); return err }},
	}
	s := load(t, options)
	assert.Equal(t, []string{"\t", " a ", "2"}, []string{s.Get("separator"), s.Get("prefix"), s.Get("count")})
}

func FuzzProperties(f *testing.F) {
	f.Add("a=1,\\\n 2\n# b\nc\\ d : \\uD83D\\ude00\\ \n")
	f.Fuzz(func(t *testing.T, text string) {
		text = lineEndings.Replace(text)
		want, wantErr := parseProperties(text)
		got, err := parseProperties(strings.ReplaceAll(text, "\n", "\r\n"))
		assert.Equal(t, wantErr, err)
		assert.Equal(t, want, got, "with CRLF")
	})
}
