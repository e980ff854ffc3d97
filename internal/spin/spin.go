// Package spin lets a thread wait a few microseconds without sleeping. Waking a sleeping thread on
// an idle CPU costs more than a small request does.
package spin

import "time"

// For is how long a thread spins before it goes to sleep after all.
const For = 80 * time.Microsecond
