package shunt

import (
	"context"
	"fmt"

	"github.com/shunt/shunt/internal/cluster"
)

// CreateTopics creates the registered topics' retry topics and DLQs that are missing. Each gets the
// partition count, replication and min.insync.replicas of its main topic, delete cleanup, a
// retention of the main topic's (a week at least) plus its delay, and room for the main topic's
// largest record with shunt's headers. It changes no existing topic and can be called on every start.
// If a main topic keeps its records for ever, so do its retry topics and its DLQ.
//
// It creates parking topics too. They are compacted, and so have no retention.
//
// Where the cluster refuses or caps a setting, the topic gets the most that is allowed, and a line at
// WARN names the topic and the setting. If that would leave it with the wrong cleanup, or with a retention
// shorter than its delay, CreateTopics returns an error instead.
func (r *Router) CreateTopics(ctx context.Context) error {
	r.mu.Lock()
	targets := r.registry.targets()
	r.mu.Unlock()
	cfg := *r.config
	cfg.Metadata.AllowAutoTopicCreation = false
	client, err := cluster.Open(ctx, r.brokers, &cfg)
	if err == nil {
		defer client.Close()
		err = client.CreateTargets(targets, r.log)
	}
	if err != nil {
		return fmt.Errorf("shunt: %w", err)
	}
	return nil
}
