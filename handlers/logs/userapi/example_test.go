package userapi_test

import (
	"context"
	"fmt"
	"log"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/logs/userapi"
)

// oneNode keeps the accounts in memory. A real cluster also stores each change's JSON.
type oneNode struct {
	mu       sync.Mutex
	accounts *userapi.Accounts
}

func (n *oneNode) Current() *userapi.Accounts {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.accounts
}

func (n *oneNode) Latest(context.Context) (*userapi.Accounts, error) { return n.Current(), nil }

func (n *oneNode) Commit(_ context.Context, changes []userapi.Change, validateOnly bool) []error {
	n.mu.Lock()
	defer n.mu.Unlock()
	next, outcomes := n.accounts.Apply(changes)
	if !validateOnly {
		n.accounts = next
	}
	return outcomes
}

// An operator's request gives a user a quota.
func Example() {
	node := &oneNode{accounts: new(userapi.Accounts)}
	server := userapi.Server{Cluster: node}

	req := &kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{{
		Entity: []kmsg.AlterClientQuotasRequestEntryEntity{{Type: "user", Name: new("alice")}},
		Ops:    []kmsg.AlterClientQuotasRequestEntryOp{{Key: "producer_byte_rate", Value: 1024}},
	}}}
	if err := server.Answer(context.Background(), req, req.ResponseKind()); err != nil {
		log.Fatal(err)
	}
	for _, quota := range node.Current().Quotas() {
		fmt.Println(quota.User, "may write", quota.BytesIn, "bytes a second")
	}
	// Output: alice may write 1024 bytes a second
}
