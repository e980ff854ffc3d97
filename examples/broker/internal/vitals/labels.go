package vitals

import (
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"
	"unicode/utf8"
)

const (
	// other stands for all the topics or groups beyond a limit. No topic can have this name.
	other = "(other)"

	maxLabelBytes = 255
)

func idLabel(id int32) string { return strconv.Itoa(int(id)) }

// nameLabel makes a name that a client chose short, and valid UTF-8, or the whole scrape would fail.
// A name that had to be changed ends with its checksum, which keeps it apart from similar ones.
func nameLabel(name string) string {
	if len(name) <= maxLabelBytes && utf8.ValidString(name) {
		return name
	}
	checksum := fmt.Sprintf("~%08x", crc32.ChecksumIEEE([]byte(name)))
	return strings.ToValidUTF8(name[:min(len(name), maxLabelBytes-len(checksum))], "?") + checksum
}
