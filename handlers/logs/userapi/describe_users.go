package userapi

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers/logs/internal/reject"
)

var (
	errRepeatedUser = reject.With(kerr.DuplicateResource, "the request names this user more than once")
	errNoCredential = reject.With(kerr.ResourceNotFound, "no such credential is stored")
)

// describeUsers shows mechanisms and iterations, and never a salt or a key. No names means every user.
func (s *Server) describeUsers(ctx context.Context,
	req *kmsg.DescribeUserSCRAMCredentialsRequest, resp *kmsg.DescribeUserSCRAMCredentialsResponse,
) {
	accounts := s.fresh(ctx)
	var names []string
	mentions := map[string]int{}
	for _, user := range req.Users {
		if mentions[user.Name] == 0 {
			names = append(names, user.Name)
		}
		mentions[user.Name]++
	}
	if names == nil {
		for _, l := range accounts.logins() {
			names = append(names, l.Name)
		}
		names = slices.Compact(names)
	}
	resp.ErrorMessage = new("") // as Kafka sends it
	for _, name := range names {
		result := kmsg.DescribeUserSCRAMCredentialsResponseResult{User: name, ErrorMessage: resp.ErrorMessage}
		switch infos := accounts.credentialInfos(name); {
		case mentions[name] > 1:
			result.ErrorCode, result.ErrorMessage = reject.Explain(errRepeatedUser)
		case infos == nil:
			result.ErrorCode, result.ErrorMessage = reject.Explain(errNoCredential)
		default:
			result.CredentialInfos = infos
		}
		resp.Results = append(resp.Results, result)
	}
}

type credentialInfo = kmsg.DescribeUserSCRAMCredentialsResponseResultCredentialInfo

func (a *Accounts) credentialInfos(user string) (infos []credentialInfo) {
	for i, h := range hashes {
		if credential, found := a.Credential(h, user); found {
			infos = append(infos, credentialInfo{Mechanism: int8(i + 1), Iterations: int32(credential.Iterations)})
		}
	}
	return infos
}
