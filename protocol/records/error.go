package records

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// These bound a reply, which could otherwise be many times the size of its request.
const (
	maxFaults      = 100
	maxReasonRunes = 256
)

// Error is a refusal that is safe to show to a client. [errors.Is] matches it against its Code.
type Error struct {
	Code   *kerr.Error
	Reason string

	// Faults names the records at fault, up to the first 100. It is empty if the batch as a whole is.
	Faults []Fault
}

// A Fault is what is wrong with one record (KIP-467).
type Fault struct {
	Index  int32 // in its batch, from 0
	Reason string
}

// Error returns the name of the code, and the reason.
func (e *Error) Error() string { return e.Code.Message + ": " + e.Reason }

// Unwrap returns the code.
func (e *Error) Unwrap() error { return e.Code }

// Fill makes answer tell a producer that its batch was refused, and why.
func (e *Error) Fill(answer *kmsg.ProduceResponseTopicPartition) {
	answer.BaseOffset, answer.LogAppendTime = -1, -1
	answer.ErrorCode, answer.ErrorMessage = e.Code.Code, new(e.Reason)
	answer.ErrorRecords = nil
	for _, fault := range e.Faults {
		answer.ErrorRecords = append(answer.ErrorRecords, kmsg.ProduceResponseTopicPartitionErrorRecord{
			RelativeOffset: fault.Index, ErrorMessage: new(fault.Reason),
		})
	}
}

func refuse(code *kerr.Error, format string, args ...any) error {
	return &Error{Code: code, Reason: fmt.Sprintf(format, args...)}
}

// faults gathers the records that are refused. The first one's code stands for the batch.
type faults struct{ refusal *Error }

// add takes the code from cause if it has one. It reports whether there is room for more.
func (f *faults) add(index int32, cause error) bool {
	code, reason := kerr.InvalidRecord, cause.Error()
	if own, ok := errors.AsType[*Error](cause); ok {
		code, reason = own.Code, own.Reason
	} else if wrapped, ok := errors.AsType[*kerr.Error](cause); ok {
		code = wrapped
	}
	reason = fmt.Sprintf("%.*s", maxReasonRunes, reason)
	if f.refusal == nil {
		f.refusal = &Error{Code: code, Reason: fmt.Sprintf("record %d: %s", index, reason)}
	}
	f.refusal.Faults = append(f.refusal.Faults, Fault{Index: index, Reason: reason})
	return len(f.refusal.Faults) < maxFaults
}

func (f *faults) err() error {
	if f.refusal == nil {
		return nil
	}
	return f.refusal
}

// unreadable explains why b's records could not be decompressed or decoded.
func (b Batch) unreadable(cause error) error {
	if errors.Is(cause, errInflatesTooFar) {
		return errTooLarge()
	}
	return refuse(kerr.InvalidRecord, "cannot read the %d records at offset %d (compression: %v): %v",
		b.Count(), b.BaseOffset(), b.Codec(), cause)
}

func errTooLarge() error {
	return refuse(kerr.MessageTooLarge, "the records decompress to more than %d bytes", MaxInflatedBytes)
}
