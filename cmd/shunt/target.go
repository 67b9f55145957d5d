package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/shunt/shunt/internal/cluster"
	"github.com/shunt/shunt/internal/replay"
)

// A target is the topic that a replay publishes to.
type target struct {
	name            string
	role            role
	keepsTimestamps bool // it is known not to put the broker's time in their place
}

func (s *session) target(ctx context.Context, name string) (target, error) {
	if strings.HasPrefix(name, "__") {
		return target{}, fmt.Errorf("--to %s is named as Kafka's internal topics are", name)
	}
	role, err := s.roleOf(ctx, name)
	if err != nil {
		return target{}, err
	}
	var settings map[string]string
	err = s.client.Retry(ctx, func() (err error) {
		settings, err = s.client.Settings(name)
		return err
	})
	switch policy := settings["cleanup.policy"]; {
	case err != nil && !cluster.Denied(err):
		return target{}, err
	case strings.Contains(policy, "compact") && role.kind != parkingTopic:
		return target{}, fmt.Errorf("--to %s is compacted (cleanup.policy=%s), so an old record would overwrite its key's newer value for every reader; "+
			"name a retry topic, or use Router.Replay, which publishes nothing", name, policy)
	case role.kind == parkingTopic:
		return target{}, fmt.Errorf("--to %s is a compacted parking topic, which only routers write; name the original topic, or use Router.Replay", name)
	case policy == "":
		s.note("Cannot tell whether %s is compacted, as this user may not read its settings.", name)
	}
	return target{name, role, settings["message.timestamp.type"] == "CreateTime"}, nil
}

// check returns an error if the messages of sources have no business on t, and otherwise
// the doubt that the user must confirm, if there is one.
func (t target) check(sources replay.Sources) (doubt string, err error) {
	switch from := (scope{sources.Group, sources.Topic}); {
	case t.name == from.topic:
		return fmt.Sprintf("%s is the original topic: every group that reads it gets these records again, not only %s.", t.name, from.group), nil
	case t.role.kind == dlqTopic, t.name == sources.DLQ:
		return "", fmt.Errorf("--to %s holds dead letters; name a retry topic of %s, or %[2]s itself", t.name, from.topic)
	case t.role.kind != retryTopic, t.role.doubtful:
		return fmt.Sprintf("%s shows no retries of %s. The records count as replayed even if group %s does not read it.", t.name, from.topic, from.group), nil
	case t.role.topic != from.topic:
		return "", fmt.Errorf("--to %s is a retry topic of %s, whose handler would get messages of %s", t.name, t.role.topic, from.topic)
	case !from.admits(t.role.scope):
		return fmt.Sprintf("%s holds the retries of group %s, which would get these records of group %s.", t.name, t.role.group, from.group), nil
	default:
		return "", nil
	}
}

// suits reports whether t is the topic of from, or one of its retry topics.
func (t target) suits(from scope) bool {
	return t.name == from.topic || t.role.kind == retryTopic && t.role.admits(from)
}
