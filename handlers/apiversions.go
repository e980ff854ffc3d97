package handlers

import (
	"context"
	"regexp"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/protocol"
	"github.com/sluice/sluice/requestchannel"
)

const (
	maxAPIVersionsVersion = 4
	maxAPIVersionsBytes   = 64 << 10
)

// softwareName is what KIP-511 allows in a client's software name and version.
var softwareName = regexp.MustCompile(`^[a-zA-Z0-9](?:[a-zA-Z0-9.-]*[a-zA-Z0-9])?$`)

func defaultAPIVersions() Route {
	addNothing := func(context.Context, *Call, *kmsg.ApiVersionsRequest, *kmsg.ApiVersionsResponse) error { return nil }
	return Typed(0, maxAPIVersionsVersion, addNothing).MaxRequestBytes(maxAPIVersionsBytes)
}

// listVersions fills in the ApiVersions response before next sees it.
func (t *table) listVersions(next Handler) Handler {
	return func(ctx context.Context, c *Call) error {
		req, resp := c.request.(*kmsg.ApiVersionsRequest), c.response.(*kmsg.ApiVersionsResponse)
		if req.Version >= 3 {
			if !softwareName.MatchString(req.ClientSoftwareName) || !softwareName.MatchString(req.ClientSoftwareVersion) {
				resp.ErrorCode = kerr.InvalidRequest.Code
				return nil
			}
			c.conn.softwareName, c.conn.softwareVersion = clip(req.ClientSoftwareName), clip(req.ClientSoftwareVersion)
		}
		resp.ApiKeys = make([]kmsg.ApiVersionsResponseApiKey, 0, len(t.advertised))
		for _, api := range t.advertised {
			listed := true
			if t.narrow != nil {
				api, listed = t.narrow(c.conn, api)
			}
			if listed && (c.conn.login == nil || !isSASL(api.Key)) {
				resp.ApiKeys = append(resp.ApiKeys, advertise(api))
			}
		}
		listFeatures(t.features, resp)
		if t.narrow != nil && c.conn.pipe.Flags()&requestchannel.Refusing != 0 {
			c.NoReply() // a client would take a short list for an old server, and not try again
			return nil
		}
		if c.conn.login != nil {
			resp.ApiKeys = append(resp.ApiKeys, advertise(t.login.handshake.api), advertise(t.login.authenticate.api))
		}
		return next(ctx, c)
	}
}

func isSASL(key int16) bool {
	return key == int16(kmsg.SASLHandshake) || key == int16(kmsg.SASLAuthenticate)
}

func advertise(api protocol.API) kmsg.ApiVersionsResponseApiKey {
	// librdkafka compresses only if Produce v0 is listed, though it goes on to use v3 or later (KAFKA-18659).
	if api.Key == int16(kmsg.Produce) && api.MinVersion <= 3 {
		api.MinVersion = 0
	}
	return kmsg.ApiVersionsResponseApiKey{ApiKey: api.Key, MinVersion: api.MinVersion, MaxVersion: api.MaxVersion}
}

// refuseVersion returns the route for an ApiVersions request in a version that is not served. It
// answers in v0, which every client can read, with the range to try instead (KIP-511).
func (t *table) refuseVersion() *route {
	served := t.byKey(int16(kmsg.ApiVersions))
	refusal := kmsg.ApiVersionsResponse{
		ErrorCode: kerr.UnsupportedVersion.Code,
		ApiKeys:   []kmsg.ApiVersionsResponseApiKey{advertise(served.api)},
	}
	body := refusal.AppendTo(nil)
	r := Raw(served.api, func(_ context.Context, c *Call) error {
		c.Append(body)
		return nil
	})
	return t.newRoute(r.MaxRequestBytes(served.maxBytes), served.name)
}

// clip bounds what a client's text can cost a connection or a log line.
func clip(text string) string {
	const longest = 256
	if len(text) > longest {
		return strings.Clone(text[:longest])
	}
	return text
}
