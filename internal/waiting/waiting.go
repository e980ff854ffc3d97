// Package waiting names what a connection can wait for.
package waiting

// For is the one thing that holds a connection up. Each value says who ends the wait.
type For uint8

const (
	// Request is the wait of an idle connection, which its client ends.
	Request For = iota
	// Worker means that it is in the request queue, or is running.
	Worker
	// Call means that a delayed call is to be woken or to time out.
	Call
	// Socket means that the client has replies to read. The writer that sends the last ends it.
	Socket
	// Quota means that it is throttled, until its alarm rings.
	Quota
	// RunMemory means that the budget is too full of replies for a handler to run.
	RunMemory
	// ReplyMemory means that it is in one of the budget's lines for a reservation.
	ReplyMemory
	// DecodeMemory means that it is in the budget's line for decoding a large body.
	DecodeMemory
	// ReadMemory means that it is in one of the budget's lines for reading.
	ReadMemory
	// QueueSlot means that it is unread until the request queue has room.
	QueueSlot
	// Backlog means that it is unread until a worker takes its earlier requests.
	Backlog
)

var names = [...]string{
	Request:      "request",
	Worker:       "worker",
	Call:         "call",
	Socket:       "socket",
	Quota:        "quota",
	RunMemory:    "run_memory",
	ReplyMemory:  "reply_memory",
	DecodeMemory: "decode_memory",
	ReadMemory:   "read_memory",
	QueueSlot:    "queue_slot",
	Backlog:      "backlog",
}

func (f For) String() string { return names[f] }

// State is how a worker leaves a connection at the end of a run.
type State struct {
	For           For
	TakesRequests bool // a new request might start, so one that arrives needs a worker
	Unanswered    bool // some call still awaits its reply
	Writing       bool // the oldest such call is a Produce
}
