package forward

import (
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const maxTopicIDs = 250_000

type topicID = [16]byte

// noID stands where a request's version names topics by name.
var noID topicID

// topicNames remembers what the ids in Metadata replies stood for. An id is never reused, so no
// entry goes stale. Forgetting one only makes a client ask for Metadata again.
type topicNames struct {
	mu   sync.RWMutex
	byID map[topicID]string
}

func (n *topicNames) learn(topics []kmsg.MetadataResponseTopic) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.byID == nil {
		n.byID = make(map[topicID]string)
	}
	for _, t := range topics {
		if _, known := n.byID[t.TopicID]; known || t.ErrorCode != 0 || t.Topic == nil || t.TopicID == noID {
			continue
		}
		if len(n.byID) == maxTopicIDs {
			n.forgetOne()
		}
		n.byID[t.TopicID] = *t.Topic
	}
}

func (n *topicNames) forgetOne() {
	for id := range n.byID {
		delete(n.byID, id)
		return
	}
}

func (n *topicNames) lookUp(id topicID) (name string, known bool) {
	n.mu.RLock()
	defer n.mu.RUnlock()
	name, known = n.byID[id]
	return name, known
}
