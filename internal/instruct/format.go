// Package instruct brings an operator's instructions to the members that own a group's partitions.
//
// They travel in the commits of two groups that have no members. One holds requests, and the other each partition's answers:
//
//	asker                      owner
//	request          ->
//	                 <-        offer: it has seized the message, or noted where its log ends
//	confirmation     ->
//	                 <-        done, or why not
//
// An owner acts only on a confirmation that follows its own offer within seconds. So a request whose asker has
// given up or died does nothing, and none acts twice, whatever the clocks say. Commits have no compare-and-set,
// and askers can overwrite each other's requests. Each then writes its own again, which costs time and nothing else.
//
// Only a partition in which something waits looks for requests. Its commit says so, which tells an asker whom to wait for.
package instruct

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/shunt/shunt/internal/cluster"
	"github.com/shunt/shunt/internal/header"
	"github.com/shunt/shunt/internal/offsets"
)

// A Board is what askers and owners both need of a cluster.Client.
type Board interface {
	Load(group string, partitions []cluster.Partition) (map[cluster.Partition]cluster.Stored, error)
	Store(group string, commits map[cluster.Partition]cluster.Stored) error
	MetadataLimit() int
	Ends(partitions []cluster.Partition) (map[cluster.Partition]int64, error)
}

// No topic's name has a tilde, so these are no progress groups.
func requestsGroup(group string) string { return offsets.GroupPrefix(group) + "~requests" }
func answersGroup(group string) string  { return offsets.GroupPrefix(group) + "~answers" }

// A request has one of Skip and Retry.
type request struct {
	ID      uint32 `json:"id"`
	Skip    string `json:"skip,omitzero"`    // an origin
	Retry   string `json:"retry,omitzero"`   // a registered topic
	Confirm uint32 `json:"confirm,omitzero"` // the offer that is to be acted on; for Retry, any number stands for all
	At      int64  `json:"at"`               // in Unix seconds; it only says when a request may be tidied away
}

// An answer is what one partition says to one request.
type answer struct {
	ID    uint32 `json:"id"`
	State state  `json:"state"`
	Offer uint32 `json:"offer,omitzero"` // from then on
	Why   string `json:"why,omitzero"`
}

type state string

const (
	searching state = "searching" // the log is being read for the message
	running   state = "running"   // an attempt at it has to end first
	offered   state = "offered"

	// These are final.
	absent state = "absent" // the message does not wait in this partition
	done   state = "done"
	failed state = "failed"
	unsure state = "unsure" // the message is given up on, and a new owner may not know
	lapsed state = "lapsed" // the offer has run out, or the partition has moved
)

// decode returns the list that a commit holds. What is not one counts as empty.
func decode[T request | answer](stored cluster.Stored) (list []T) {
	if json.Unmarshal([]byte(stored.Metadata), &list) != nil {
		return nil
	}
	return list
}

func encode[T request | answer](list []T) cluster.Stored {
	if len(list) == 0 {
		return cluster.Stored{}
	}
	text, _ := json.Marshal(list) // strings and numbers cannot fail
	return cluster.Stored{Metadata: string(text)}
}

// withRoomToConfirm encodes requests, with spaces for the confirmations to come. So a broker that takes a request takes its confirmation too.
func withRoomToConfirm(list []request) cluster.Stored {
	stored := encode(list)
	for _, r := range list {
		if r.Confirm == 0 {
			stored.Metadata += strings.Repeat(" ", len(`,"confirm":4294967295`))
		}
	}
	return stored
}

// fit encodes answers in at most limit bytes. It shortens their reasons, and then leaves the last ones out.
func fit(answers []answer, limit int) cluster.Stored {
	answers = slices.Clone(answers)
	for room := 256; ; room /= 2 {
		for i := range answers {
			answers[i].Why = header.Cut(answers[i].Why, room)
		}
		if stored := encode(answers); len(stored.Metadata) <= limit {
			return stored
		}
		if room == 0 {
			answers = answers[:len(answers)-1]
		}
	}
}
