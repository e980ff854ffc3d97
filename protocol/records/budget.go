package records

import "github.com/twmb/franz-go/pkg/kerr"

// A Budget is the number of bytes of records that one request may still make a server decompress or search.
// A batch that has been started is finished, so a request can overshoot by one batch. A nil Budget has no limit.
type Budget int64

// Spend takes n bytes from the budget.
func (b *Budget) Spend(n int64) {
	if b != nil {
		*b -= Budget(n)
	}
}

// Exhausted reports whether nothing is left.
func (b *Budget) Exhausted() bool { return b != nil && *b <= 0 }

// admit refuses a compressed batch once nothing is left.
func (b *Budget) admit(batch Batch) error {
	if batch.Codec() != None && b.Exhausted() {
		return errOverBudget()
	}
	return nil
}

func errOverBudget() error {
	return refuse(kerr.RequestTimedOut, "the request has used up its allowance for decompression; send this batch again")
}
