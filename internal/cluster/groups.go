package cluster

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/IBM/sarama"
)

// DescribeGroup returns the state and the members of a consumer group.
func (c *Client) DescribeGroup(group string) (*sarama.GroupDescription, error) {
	admin, err := c.Admin()
	if err != nil {
		return nil, err
	}
	described, err := admin.DescribeConsumerGroups([]string{group})
	switch {
	case err != nil:
	case len(described) != 1:
		err = sarama.ErrIncompleteResponse
	case described[0].Err != sarama.ErrNoError:
		err = described[0].Err
	default:
		return described[0], nil
	}
	return nil, fmt.Errorf("describe group %q: %w", group, c.Explain(err))
}

// Leave takes a member out of group, by its ID or, from Kafka 2.4 on, by its instance ID.
func (c *Client) Leave(group string, member Identity) error {
	req := &sarama.LeaveGroupRequest{GroupId: group, MemberId: member.ID}
	if member.InstanceID != "" {
		req.Version, req.Members = 3, []sarama.MemberIdentity{{GroupInstanceId: &member.InstanceID}}
	}
	coordinator, err := c.Coordinator(group)
	if err != nil {
		return c.Explain(err)
	}
	res, err := coordinator.LeaveGroup(req)
	if err == nil && res.Err != sarama.ErrNoError && res.Err != sarama.ErrUnknownMemberId {
		err = res.Err
	}
	return c.Explain(err)
}

// Rebalance starts a rebalance of a group whose members have agreed on protocol. Kafka has no
// request for that, and a member's own join starts none unless it leads or has changed. So a guest
// that subscribes to nothing joins and leaves, which takes no partition from any member.
func (c *Client) Rebalance(group, protocol string) error {
	// A join is answered when the rebalance is over, and holds its connection until then.
	ctx, hangUp := context.WithCancel(c.ctx)
	defer hangUp()
	guest, err := Open(ctx, c.brokers, c.Config())
	if err != nil {
		return err
	}
	defer guest.Close()

	res, err := guest.join(group, protocol, "")
	if err != nil {
		return err
	}
	if res.Err != sarama.ErrMemberIdRequired { // before Kafka 2.2 the first join is the real one
		return c.Leave(group, Identity{ID: res.MemberId})
	}
	var wg sync.WaitGroup
	var refusal error
	wg.Go(func() {
		if _, err := guest.join(group, protocol, res.MemberId); ctx.Err() == nil {
			refusal = err
		}
	})
	const arrival = 200 * time.Millisecond // ample for the join to overtake the leave, which would undo it unseen
	time.Sleep(arrival)
	hangUp()
	wg.Wait()
	if err := c.Leave(group, Identity{ID: res.MemberId}); refusal == nil {
		return err
	}
	return refusal
}

func (c *Client) join(group, protocol, id string) (*sarama.JoinGroupResponse, error) {
	cfg := c.Config()
	req := sarama.NewJoinGroupRequest(cfg.Version)
	req.GroupId, req.MemberId, req.ProtocolType = group, id, "consumer"
	req.SessionTimeout = int32(cfg.Consumer.Group.Session.Timeout.Milliseconds())
	req.RebalanceTimeout = req.SessionTimeout
	if err := req.AddGroupProtocolMetadata(protocol, &sarama.ConsumerGroupMemberMetadata{Topics: []string{}}); err != nil {
		return nil, err
	}
	coordinator, err := c.Coordinator(group)
	if err != nil {
		return nil, c.Explain(err)
	}
	res, err := coordinator.JoinGroup(req)
	if err == nil && res.Err != sarama.ErrNoError && res.Err != sarama.ErrMemberIdRequired {
		err = res.Err
	}
	return res, c.Explain(err)
}
