// Package reject makes the errors that clients are told, and turns them into a reply's fields.
package reject

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/protocol/records"
)

// With returns a refusal. Quote client text with a bounded verb such as %.64q.
func With(code *kerr.Error, format string, args ...any) error {
	return &records.Error{Code: code, Reason: fmt.Sprintf(format, args...)}
}

// From returns the refusal in err's chain, or nil if err is the server's own fault.
func From(err error) *records.Error {
	if refusal, ok := errors.AsType[*records.Error](err); ok {
		return refusal
	}
	if code, ok := errors.AsType[*kerr.Error](err); ok {
		return &records.Error{Code: code, Reason: err.Error()}
	}
	return nil
}

// These are built once, since a request can earn thousands of them.
var (
	ErrUnknownTopic     = With(kerr.UnknownTopicOrPartition, "no topic has this name")
	ErrUnknownTopicID   = With(kerr.UnknownTopicID, "no topic has this id")
	ErrUnknownPartition = With(kerr.UnknownTopicOrPartition, "the topic has no such partition")
)

// Explain returns the error code and message for a reply.
func Explain(err error) (code int16, message *string) {
	if err == nil {
		return 0, nil
	}
	if refusal := From(err); refusal != nil {
		return refusal.Code.Code, &refusal.Reason
	}
	return kerr.UnknownServerError.Code, new(err.Error())
}
