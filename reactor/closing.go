package reactor

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/requestchannel"
)

// Closing a socket with unread input sends a reset, which can destroy replies that the client has
// not read. So a gentle close shuts the write side, then discards input until the client closes
// too, or has been sent everything and been given this long to read it.
const lingerTime = 250 * time.Millisecond

// attend moves a socket through its first and last states, and sets its alarm for the next
// deadline. It reports whether the socket is due to be closed.
func (p *processor) attend(s *socket, now clock.Instant) (over bool) {
	switch s.state {
	case stateClosed:
		return false
	case stateLingering:
		return p.linger(s, now)
	case stateProxyHeader, stateHello, stateHandshake:
		p.establish(s)
		if s.state == stateOpen {
			p.read(s, now)
		}
	}
	phase, next := s.conn.Poll(now)
	switch phase {
	case requestchannel.Finishing:
		s.state = stateDiscarding
		p.discard(s)
	case requestchannel.Finished:
		s.state = stateLingering
		s.lingerBy, s.giveUpBy = now.Add(lingerTime), now.Add(p.reactor.channel.Limits().WriteTimeout)
		if s.tls != nil {
			s.tls.sayGoodbye()
		}
		_ = unix.Shutdown(s.fd, unix.SHUT_WR)
		return p.linger(s, now)
	}
	s.alarm.Set(now, next, s)
	return phase == requestchannel.Dead
}

func (p *processor) linger(s *socket, now clock.Instant) (over bool) {
	p.discard(s)
	if now >= s.lingerBy && now < s.giveUpBy && undeliveredBytes(s.fd) > 0 {
		s.lingerBy = now.Add(lingerTime)
	}
	if s.sawEOF || now >= s.lingerBy || s.conn.Flags()&requestchannel.Expelled != 0 {
		return true
	}
	s.alarm.Set(now, s.lingerBy, s)
	return false
}

func (p *processor) discard(s *socket) {
	s.drainBytes = notDraining
	for reads := 0; s.readable && !s.sawEOF; reads++ {
		if reads == readsPerTurn {
			s.conn.WakeProcessor()
			return
		}
		_, _ = s.Read(p.scratch)
	}
}

func (p *processor) close(s *socket) {
	s.state = stateClosed
	s.alarm.Stop()
	p.release(s)
	_ = unix.Close(s.fd)
	if s.tls != nil {
		s.tls.close()
	}
	p.reactor.admission.release(s.listener, s.address)
	s.conn.Detach()
	p.reactor.sockets.Done()
}
