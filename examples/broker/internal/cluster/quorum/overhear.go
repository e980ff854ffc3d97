package quorum

// A lone founder with an empty directory cannot tell a first start from a lost disk. If its cluster has grown
// since its settings were written, though, the other voters are calling it, under its old directory.

// overhear takes a report that was meant for another directory at this address.
func (t *transport) overhear(req *preVoteRequest) {
	if req.Report == nil || req.Report.check() != nil {
		return
	}
	all := req.Report.Standing.Seats
	if _, seated := all.find(t.options.NodeID); seated && all.haveChanged() && t.standing().isBlank() {
		t.guard.overheard(Roster{Voters: all.voters(), Changed: true})
		t.regroup()
	}
}

func (g *guard) overheard(r Roster) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.Unsure && g.known.Voters == nil {
		g.options.Logger.Warn("this node's directory is new, and a cluster knows it as a voter; it will rejoin that",
			"voters", r.Voters)
		g.known = r
	}
}

// listensFirst reports whether the voter is about to found a cluster alone, at an address that others may know.
func (o *Options) listensFirst(own standing) bool {
	return o.Listening != nil && o.isAlone() && own.isBlank()
}

// listenThenFound gives such voters, which try five times in an election timeout, the time to get through.
func (t *transport) listenThenFound() {
	select {
	case <-t.options.Listening:
	case <-t.ctx.Done():
	}
	if !t.pause(t.options.ElectionTimeout * 3 / 5) {
		return
	}
	t.guard.mu.Lock()
	t.guard.Unsure = t.guard.Unsure && t.guard.known.Voters != nil
	t.guard.mu.Unlock()
	t.retime() // on which it stands at once
}
