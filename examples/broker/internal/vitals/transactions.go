package vitals

import "context"

var (
	openTransactions = gauge("sluice_transactions_open", "Transactions coordinated here that have not ended.")

	// The partitions are asked for this, since they also show a transaction that its coordinator has forgotten.
	oldestTransaction = gauge("sluice_oldest_transaction_age_seconds",
		"The longest that a transaction has been open in a partition led here.")
)

// countTransactions waits for a shard that is writing to its journal.
func (v *Vitals) countTransactions(context.Context) int64 {
	count, _ := v.node.Transactions.Unfinished()
	return int64(count)
}
