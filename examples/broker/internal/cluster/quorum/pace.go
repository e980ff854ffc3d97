package quorum

import "time"

// maxPace is the longest transaction that the timeouts stretch to allow for.
const maxPace = 2 * time.Second

// voteTimeout is how long a candidate waits for a vote. It and the voter each write once in that time.
func (o *Options) voteTimeout(pace time.Duration) time.Duration { return 2*o.ElectionTimeout + 3*pace }

// keepPace gives elections the time that a slow disk needs, or each would end before its votes were
// stored. The silence after which an election starts does not change.
func (t *transport) keepPace(took time.Duration) {
	pace := min(max(took, time.Duration(t.pace.Load())/2), maxPace)
	t.pace.Store(int64(pace))
	if r := t.raft.Load(); r != nil {
		config := r.ReloadableConfig()
		config.ElectionTimeout = max(config.HeartbeatTimeout, 3*pace)
		_ = r.ReloadConfig(config) // it is valid
	}
}
