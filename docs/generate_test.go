package docs_test

// These rewrite the lists and tables of the reference pages. Several write to one page, so they run one at a time.
// The last needs kcat, whose version it records, but none of the other clients.

//go:generate go test -p 1 ../planes/metrics ../examples/proxy -run Reference -update
//go:generate go test -p 1 ../examples/broker/internal/node ../examples/broker/internal/vitals -run Reference -update
//go:generate go test ../bench/internal/conform -run AsDocumented -update
//go:generate env INTEROP_TOOLS=unused go -C ../examples/broker/interop test -run Reference -update
