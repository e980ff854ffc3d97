package api

import (
	"context"
	"maps"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/examples/broker/internal/cluster/metadata"
	"github.com/sluice/sluice/examples/broker/internal/tuning"
	"github.com/sluice/sluice/handlers/logs/topicapi"
	"github.com/sluice/sluice/handlers/logs/topicconfig"
)

// topics returns the library's rules, with this call as their cluster.
func (c *call) topics() *topicapi.Server {
	return &topicapi.Server{
		Cluster: c, NodeID: c.NodeID, Logger: c.Logger, Rights: c.rights, Controllers: c.controllers,
		AutoCreateTopics: c.AutoCreateTopics, ModuloPlacement: c.ModuloPlacement,
		KeepTopics: c.KeepTopics, AdmitSetting: c.admitTopicSetting,
	}
}

// topicDefaults has the cluster's min.insync.replicas in place of this node's.
func (c *call) topicDefaults() topicconfig.Defaults {
	const name = "min.insync.replicas"
	own, agreed := c.Settings().TopicDefaults, c.Member.Image().DefaultMinISR()
	if agreed == 0 || own.Get(name) == strconv.Itoa(agreed) {
		return own
	}
	defaults := maps.Clone(own)
	defaults[name] = strconv.Itoa(agreed)
	return defaults
}

func (c *call) admitTopicSetting(name, value string) error {
	return tuning.AdmitTopicSetting(c.Member.Image(), name, value)
}

func answerByLibrary(ctx context.Context, c *call, req kmsg.Request, resp kmsg.Response) error {
	return c.topics().Answer(ctx, req, resp)
}

// Current implements topicapi.Cluster.
func (c *call) Current() topicapi.View { return view{c, c.Member.Image()} }

// Latest implements topicapi.Cluster.
func (c *call) Latest(ctx context.Context) (topicapi.View, error) {
	image, err := c.sync(ctx)
	return view{c, image}, err
}

// Commit implements topicapi.Cluster.
func (c *call) Commit(ctx context.Context, changes topicapi.Changes, validateOnly bool) []error {
	command := &metadata.Command{
		CreateTopics: changes.CreateTopics, DeleteTopics: changes.DeleteTopics,
		AddPartitions: changes.AddPartitions, AlterConfigs: changes.AlterConfigs,
	}
	if !validateOnly {
		errs := c.commit(ctx, command, changes.Len())
		for i, change := range changes.AlterConfigs { // which never come with changes of other kinds
			if errs[i] == nil {
				c.Settings().Committed(change)
			}
		}
		return errs
	}
	image := c.Member.Image()
	_, result := image.Apply(image.Version+1, command)
	return outcomes(result, nil, changes.Len())
}

// sync returns an image that has every change acknowledged so far, through whichever node.
func (c *call) sync(ctx context.Context) (image *metadata.Image, err error) {
	c.yield(func() { image, err = c.controller.Sync(ctx) })
	return image, err
}

// freshImage is sync for a read, which settles for this node's image if there is no controller.
func (c *call) freshImage(ctx context.Context) *metadata.Image {
	ctx, cancel := context.WithTimeout(ctx, readWait)
	defer cancel()
	if image, err := c.sync(ctx); err == nil {
		return image
	}
	return c.Member.Image()
}

// commit returns the outcome of each of a command's count items.
func (c *call) commit(ctx context.Context, command *metadata.Command, count int) []error {
	var (
		result metadata.Result
		err    error
	)
	if count > 0 {
		c.yield(func() { result, err = c.controller.Propose(ctx, command) })
	}
	return outcomes(result, err, count)
}

func outcomes(result metadata.Result, err error, count int) []error {
	errs := slices.Repeat([]error{err}, count)
	for i, item := range result.Items {
		if err == nil {
			errs[i] = item.Err()
		}
	}
	return errs
}
