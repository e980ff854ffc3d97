package metadata

import (
	"cmp"
	"encoding/json"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// storedNames lists the fields that JSON finds in a type, and in the types within it.
func storedNames(path string, of reflect.Type) (names []string) {
	if of.Kind() == reflect.Struct && reflect.PointerTo(of).Implements(reflect.TypeFor[json.Unmarshaler]()) {
		return []string{path} // it has a form of its own, which the fixtures hold
	}
	switch of.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return storedNames(path, of.Elem())
	case reflect.Struct:
		for _, field := range reflect.VisibleFields(of) {
			if field.IsExported() && !field.Anonymous {
				tag, _, _ := strings.Cut(field.Tag.Get("json"), ",")
				names = append(names, storedNames(path+"."+cmp.Or(tag, field.Name), field.Type)...)
			}
		}
		return names
	default:
		return []string{path}
	}
}

// A renamed field would silently read as zero from an older directory. The fixtures of whole directories cannot
// hold every field, since some last only for an election.
func TestStoredNamesNeverChange(t *testing.T) {
	listed, err := os.ReadFile("testdata/stored-names.txt")
	require.NoError(t, err)
	found := storedNames("command", reflect.TypeFor[Command]())
	found = append(found, storedNames("snapshot", reflect.TypeFor[snapshot]())...)
	assert.ElementsMatch(t, strings.Fields(string(listed)), found, "add new names to the file, and never remove one")
}
