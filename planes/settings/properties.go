package settings

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// blanks are the characters that java.util.Properties takes for white space.
const blanks = " \t\f"

var lineEndings = strings.NewReplacer("\r\n", "\n", "\r", "\n")

var (
	// These match a line that has stray spaces after its last backslash.
	breaksBetweenItems = regexp.MustCompile(`(,|[^=:\s]\s)\s*\\[\s\p{Zs}]+$`)
	breaksBetweenWords = regexp.MustCompile(`[,;=:\s]\\[\s\p{Zs}]+$`)

	// standsAlone matches a line that is blank, a comment or likely to be an entry.
	standsAlone = regexp.MustCompile(`^[\s\p{Zs}]*($|[#!])|=|:\s`)
)

// meantToContinue reports whether nobody can have meant what Java reads: an escaped space, and then a new entry.
func meantToContinue(line, next string) bool {
	indented := strings.IndexAny(next, blanks) == 0
	return indented && breaksBetweenItems.MatchString(line) ||
		breaksBetweenWords.MatchString(line) && !standsAlone.MatchString(next)
}

// A property is one entry of a properties file.
type property struct {
	name, value string

	// endsInEscapedSpace is usually a slip for a backslash that was meant to continue the line.
	endsInEscapedSpace bool
}

// parseProperties reads what java.util.Properties does, in the file's order. It also drops the spaces
// that an editor does not show: those that end a value, unless they are escaped, and no-break ones around a
// name. Its errors quote nothing, as any line may hold a password.
func parseProperties(text string) (properties []property, _ error) {
	var logical strings.Builder
	lines := strings.Split(lineEndings.Replace(text), "\n")
	for i, line := range lines {
		line = strings.TrimLeft(line, blanks)
		if logical.Len() == 0 {
			if line = strings.TrimLeftFunc(line, isSpace); line == "" || line[0] == '#' || line[0] == '!' {
				continue
			}
		}
		if i+1 < len(lines) && meantToContinue(line, lines[i+1]) {
			line = strings.TrimRightFunc(line, isSpace)
		}
		continues := endsInEscape(line)
		if continues {
			line = line[:len(line)-1]
		}
		if logical.WriteString(line); logical.Len() == 0 || continues && i < len(lines)-1 {
			continue
		}
		p, ok := parseProperty(logical.String())
		switch {
		case !ok:
			return nil, fmt.Errorf(`line %d is not name=value, or has a bad escape; write a backslash as \\`, i+1)
		case strings.ContainsAny(p.name+p.value, "\x00"+string(utf8.RuneError)):
			return nil, fmt.Errorf("line %d is not UTF-8 text", i+1)
		}
		properties = append(properties, p)
		logical.Reset()
	}
	return properties, nil
}

// isSpace includes the byte-order mark, which starts a line wherever two files have been joined.
func isSpace(r rune) bool {
	return strings.ContainsRune(blanks+"\ufeff", r) || unicode.Is(unicode.Zs, r)
}

// endsInEscape reports whether the last backslash of text would escape whatever came next.
func endsInEscape(text string) bool { return (len(text)-len(strings.TrimRight(text, `\`)))%2 == 1 }

func parseProperty(line string) (_ property, ok bool) {
	end := 0
	for end < len(line) && !strings.ContainsRune("=:"+blanks, rune(line[end])) {
		if line[end] == '\\' {
			end++
		}
		end++
	}
	rest := strings.TrimLeft(line[end:], blanks)
	if rest != "" && (rest[0] == '=' || rest[0] == ':') {
		rest = strings.TrimLeft(rest[1:], blanks)
	}
	name, nameOK := unescape(trimUnescaped(line[:end]))
	value, valueOK := unescape(trimUnescaped(rest))
	return property{name, value, endsInEscape(strings.TrimRightFunc(rest, isSpace))}, nameOK && valueOK && name != ""
}

// trimUnescaped drops the spaces at the end of text, but for one that is escaped.
func trimUnescaped(text string) string {
	trimmed := strings.TrimRightFunc(text, isSpace)
	if endsInEscape(trimmed) {
		_, size := utf8.DecodeRuneInString(text[len(trimmed):])
		return text[:len(trimmed)+size]
	}
	return trimmed
}

// unescape works in UTF-16, as Java does, so that two \u escapes can make one character.
func unescape(text string) (_ string, ok bool) {
	const hexDigits = 4
	var units []uint16
	for runes := []rune(text); len(runes) > 0; runes = runes[1:] {
		r := runes[0]
		if r == '\\' && len(runes) > 1 {
			runes = runes[1:]
			if r = escaped(runes[0]); r == 'u' {
				unit, err := strconv.ParseUint(string(runes[1:min(1+hexDigits, len(runes))]), 16, 16)
				if err != nil || len(runes) <= hexDigits {
					return "", false
				}
				units, runes = append(units, uint16(unit)), runes[hexDigits:]
				continue
			}
		}
		units = utf16.AppendRune(units, r)
	}
	return string(utf16.Decode(units)), true
}

// escaped returns the character that a backslash and r stand for.
func escaped(r rune) rune {
	if i := strings.IndexRune("tnrf", r); i >= 0 {
		return rune("\t\n\r\f"[i])
	}
	return r
}
