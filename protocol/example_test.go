package protocol_test

import (
	"fmt"
	"log"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/protocol"
)

// A raw route that needs to look into a request decodes the call's Body, in the call's Version.
func ExampleDecodeRequest() {
	body := []byte("\x00\x00\x00\x01\x00\x06orders")
	req := &kmsg.MetadataRequest{Version: 1}
	if err := protocol.DecodeRequest(req, body); err != nil {
		log.Fatal(err)
	}
	fmt.Println(*req.Topics[0].Topic)
	// Output: orders
}
