package api

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestBothPlanesDecodeRequestsAlike(t *testing.T) {
	f := newFixture(t)
	f.newTopic(t, 1)
	for _, listener := range []string{"data", "control"} {
		resp := ask[*kmsg.MetadataResponse](t, f.server.DialListener(listener), &kmsg.MetadataRequest{Version: 0})
		assert.Len(t, resp.Topics, 1, "an empty list asks for every topic in v0, on the %s plane", listener)
	}
}
