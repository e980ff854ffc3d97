package target

import (
	"context"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Range is the versions of an API from Min to Max.
type Range struct{ Min, Max int16 }

// Versions is what a server advertises.
type Versions map[kmsg.Key]Range

// Versions asks the bootstrap server, in the version of ApiVersions that every server knows.
func (t Target) Versions(ctx context.Context) (Versions, error) {
	reply, err := t.Ask(ctx, t.Addr, &kmsg.ApiVersionsRequest{})
	if err != nil {
		return nil, err
	}
	resp := reply.(*kmsg.ApiVersionsResponse)
	if err := kerr.ErrorForCode(resp.ErrorCode); err != nil {
		return nil, err
	}
	versions := Versions{}
	for _, api := range resp.ApiKeys {
		versions[kmsg.Key(api.ApiKey)] = Range{api.MinVersion, api.MaxVersion}
	}
	return versions, nil
}

// Highest returns the highest advertised version of an API within wanted.
func (v Versions) Highest(key kmsg.Key, wanted Range) (int16, error) {
	offered, ok := v[key]
	highest := min(offered.Max, wanted.Max)
	if !ok || highest < max(offered.Min, wanted.Min) {
		return 0, fmt.Errorf("the server does not offer %s in a version from %d to %d", key.Name(), wanted.Min, wanted.Max)
	}
	return highest, nil
}

// APIName is Kafka's spelling, where kmsg has another.
func APIName(key kmsg.Key) string {
	if key.Request() == nil {
		return fmt.Sprint("Key", key.Int16())
	}
	return strings.NewReplacer("SASL", "Sasl", "ID", "Id", "ACL", "Acl", "SCRAM", "Scram", "Assignments", "Reassignments").Replace(key.Name())
}
