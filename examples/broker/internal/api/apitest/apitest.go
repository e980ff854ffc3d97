// Package apitest helps to test a route in every version.
package apitest

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Advertised returns the APIs that a server lists.
func Advertised(t *testing.T, server kmsg.Requestor) []kmsg.ApiVersionsResponseApiKey {
	resp, err := new(kmsg.ApiVersionsRequest).RequestWith(t.Context(), server)
	require.NoError(t, err)
	return resp.ApiKeys
}

// EachVersion runs test for every version that a server advertises, from lowest on.
func EachVersion(t *testing.T, server kmsg.Requestor, key kmsg.Key, lowest int16, test func(*testing.T, int16)) {
	apis := Advertised(t, server)
	i := slices.IndexFunc(apis, func(api kmsg.ApiVersionsResponseApiKey) bool { return api.ApiKey == key.Int16() })
	require.GreaterOrEqual(t, i, 0)
	require.GreaterOrEqual(t, apis[i].MaxVersion, lowest)
	for version := lowest; version <= apis[i].MaxVersion; version++ {
		t.Run(fmt.Sprint("v", version), func(t *testing.T) { test(t, version) })
	}
}
