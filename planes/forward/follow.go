package forward

import (
	"context"
	"time"
)

const (
	surveyInterval = 30 * time.Second
	surveyGap      = time.Second // however many links break
	surveyRetry    = 250 * time.Millisecond
)

// followUpstream surveys the cluster until ctx ends: now and then, and soon after a link has
// broken, because a broker that restarts may come back as another release.
func (p *Proxy) followUpstream(ctx context.Context) {
	lastErr := p.survey(ctx)
	if lastErr != nil && ctx.Err() == nil {
		p.logger.Warn("clients are turned away until upstream answers", "error", lastErr)
	}
	close(p.surveyed)
	for {
		pause := surveyRetry
		if lastErr == nil {
			pause = surveyGap
			select {
			case <-time.After(surveyInterval):
			case <-p.linkBroke:
			case <-ctx.Done():
			}
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
		err := p.survey(ctx)
		switch {
		case err != nil && lastErr == nil && ctx.Err() == nil:
			p.logger.Warn("upstream does not answer", "error", err)
		case err == nil && lastErr != nil:
			p.logger.Info("upstream answers")
		}
		lastErr = err
	}
}

func (p *Proxy) surveySoon() {
	select {
	case p.linkBroke <- struct{}{}:
	default:
	}
}

// survey learns upstream's versions, and gives its brokers their listeners before any client asks:
// after a restart of the proxy, clients come straight back to the ports that they know.
func (p *Proxy) survey(ctx context.Context) error {
	cluster, err := p.dialer.Survey(ctx, p.listeners.anyBroker)
	p.reachable.Store(err == nil)
	if err != nil {
		return err
	}
	if err := p.listeners.redirect(endpointsIn(cluster.Metadata), "", 0); err != nil {
		p.logger.Warn("a broker has no listener", "error", err)
	}
	p.cluster.Store(cluster)
	return nil
}
