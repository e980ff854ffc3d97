package refusal

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/protocol"
)

// MaxDecodedBytes caps a body that kmsg decodes, as that can allocate a hundred times its size.
const MaxDecodedBytes = 1 << 20

// Decode reads the body of a raw route's request, within the limits of a typed route.
func Decode(key, version int16, body []byte) (kmsg.Request, error) {
	req, name := kmsg.RequestForKey(key), protocol.API{Key: key}.Name()
	switch {
	case req == nil || version > req.MaxVersion():
		return nil, fmt.Errorf("cannot read %s v%d, which is not a request that kmsg knows", name, version)
	case body == nil:
		return nil, fmt.Errorf("cannot read a %s request after ReleaseFrame", name)
	case len(body) > MaxDecodedBytes && key != int16(kmsg.Produce):
		return nil, fmt.Errorf("cannot read a %s request of %d bytes; the limit is %d", name, len(body), MaxDecodedBytes)
	}
	if _, err := protocol.DecodeCost(key, version, body); err != nil {
		return nil, err
	}
	req.SetVersion(version)
	return req, protocol.DecodeRequest(req, body)
}
