package vitals

// The partitions are asked, since they also show a transaction that its coordinator has forgotten.
var oldestTransaction = gauge("sluice_oldest_transaction_age_seconds",
	"The longest that a transaction has been open in a partition led here.")
