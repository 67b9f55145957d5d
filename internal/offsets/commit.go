package offsets

import (
	"math"
	"slices"
	"strings"
)

// MaxMetadata is the most metadata that a Commit takes. Kafka's default limit is 4,096 bytes.
const MaxMetadata = 4000

// A Commit is a group's committed offset for a partition, with what its metadata says.
// The zero Commit stands for none.
//
// In an application's group the list holds the dropped records. In a progress group it holds
// those below Offset that still await a successful replay, unless its pages say that they are done.
type Commit struct {
	Offset int64
	List
	Finished Finished // from Offset on
	Crashes  Crashes  // from Offset on
	Witness  Witness  // counts only if NeedsWitness

	Parking       Parking
	ParkedCrashes Crashes // by the messages' numbers in their journal

	Owner      Owner
	Registered string // the topic for which the owner consumes the partition, once it has begun on it

	Pages Set // of progress, the numbers of its pages
	Done  Set // of such a page, the offsets that no longer await replay
}

// Owner is what a partition's owner says of itself, for as long as it has the partition.
type Owner uint8

// The flags of an owner.
const (
	Listens     Owner = 1 << iota // something waits there, so it looks for instructions
	CannotRenew                   // it may not keep the progress of replays from expiring
)

// NeedsWitness reports whether c says something about single records that would do harm in another log.
func (c Commit) NeedsWitness() bool { return !c.Finished.empty() || c.Crashes.accuses() }

// InUse reports whether an owner has begun on the partition's records, and has not released it.
func (c Commit) InUse() bool { return c.Crashes[Owned].End() == math.MaxInt64 }

// Unwitnessed returns what can be trusted of c in any log.
func (c Commit) Unwitnessed() Commit {
	c.Finished, c.Crashes, c.Witness = Finished{}, c.Crashes.unproven(), Witness{}
	return c
}

// Metadata returns what is stored with the offset, in at most limit bytes or else with just one range of
// the list. Parking and the owner get their room first, then crashes, then the list, and finished work gets what is left.
func (c Commit) Metadata(limit int) string {
	var parking, owner, crashes, witness string
	if c.Parking.Topic != "" {
		parking = c.section(parkingSection, c.Parking.encode())
	}
	if parking != "" && len(c.Fit(0).encode())+len(parking) > limit {
		parking = "" // the next owner has to search for the journal
	}
	if body := []byte{byte(c.Owner)}; c.Registered != "" && len(c.Registered) < limit/16 {
		owner = c.section(ownerSection, append(body, c.Registered...))
	} else if c.Owner != 0 {
		owner = c.section(ownerSection, body)
	}
	if len(c.Fit(0).encode())+len(parking)+len(owner) > limit {
		owner = ""
	}
	limit -= len(parking) + len(owner)
	if !c.Crashes.Empty() {
		crashes = c.section(crashesSection, c.Crashes.encode(c.Offset))
	}
	if !c.ParkedCrashes.Empty() {
		crashes += c.section(parkedCrashesSection, c.ParkedCrashes.encode(0))
	}
	if c.Crashes.accuses() {
		witness = c.section(logSection, c.Witness.encode())
	}
	list := c.Fit(min(MaxList, limit-len(crashes)-len(witness))).encode()
	if len(list)+len(crashes)+len(witness) > limit {
		list, crashes, witness = c.Fit(min(MaxList, limit)).encode(), "", ""
	}

	var finished string
	if !c.Finished.empty() {
		log := c.section(logSection, c.Witness.encode())
		if body := c.Finished.encode(c.Offset, bodyRoom(finishedSection, limit-len(list)-len(crashes)-len(log))); len(body) > 0 {
			finished, witness = c.section(finishedSection, body), log
		}
	}
	if c.ID == 0 && len(c.Set) == 0 && crashes == "" && finished == "" && parking == "" && owner == "" {
		return ""
	}
	return list + witness + finished + crashes + parking + owner
}

// Decode reads what Commit.Metadata wrote for offset. After an error, the commit holds the parts that are sound.
func Decode(offset int64, metadata string) (c Commit, err error) {
	c.Offset = offset
	if metadata == "" {
		return c, nil
	}
	list, sections, _ := strings.Cut(metadata, ";")
	if c.List, err = decodeList(list); err != nil {
		return c, err
	}
	err = c.readSections(sections)
	return c, err
}

// Equal reports whether c and d say the same.
func (c Commit) Equal(d Commit) bool {
	return c.SameWork(d) && c.Crashes.equal(d.Crashes) && (c.Witness == d.Witness || !c.NeedsWitness()) &&
		c.Parking == d.Parking && c.Owner == d.Owner && c.ParkedCrashes.equal(d.ParkedCrashes)
}

// SameWork reports whether c and d say the same about what is settled.
func (c Commit) SameWork(d Commit) bool {
	return c.Offset == d.Offset && c.ID == d.ID && slices.Equal(c.Set, d.Set) &&
		slices.Equal(c.Finished.Handled, d.Finished.Handled) && slices.Equal(c.Finished.Dropped, d.Finished.Dropped)
}
