package offsets

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
)

// The sections that can follow the list. Each is ";name=" and then, in base64 like the list, a body and its checksum.
const (
	logSection           = "log"
	finishedSection      = "finished"
	crashesSection       = "crashes"
	parkingSection       = "parking"
	parkedCrashesSection = "parked-crashes"
	ownerSection         = "owner"
	pagesSection         = "pages"
	doneSection          = "done"
)

// section returns the text of one of c's sections.
func (c Commit) section(name string, body []byte) string {
	return ";" + name + "=" + base64.RawURLEncoding.EncodeToString(slices.Concat(body, c.checksum(name, body)))
}

// checksum covers the commit's offset too, as tools that move or mirror a group's offsets can keep its metadata.
func (c Commit) checksum(name string, body []byte) []byte {
	covered := append(binary.BigEndian.AppendUint64([]byte(name), uint64(c.Offset)), body...)
	return binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE(covered))
}

// bodyRoom returns how long a body may be if its section is to take at most limit bytes.
func bodyRoom(name string, limit int) int {
	return base64.RawURLEncoding.DecodedLen(max(0, limit-len(";"+name+"="))) - crc32.Size
}

// readSections fills in c from the sections that it knows and that are sound.
func (c *Commit) readSections(text string) error {
	var errs []error
	witnessed := false
	for section := range strings.SplitSeq(text, ";") {
		name, encoded, _ := strings.Cut(section, "=")
		body, ok := c.open(name, encoded), false
		switch name {
		case logSection:
			c.Witness, ok = decodeWitness(body)
			witnessed = ok
		case finishedSection:
			c.Finished, ok = decodeFinished(body, c.Offset)
		case crashesSection:
			c.Crashes, ok = decodeCrashes(body, c.Offset)
		case parkingSection:
			c.Parking, ok = decodeParking(body)
		case parkedCrashesSection:
			c.ParkedCrashes, ok = decodeCrashes(body, 0)
		case ownerSection:
			if ok = len(body) > 0; ok {
				c.Owner, c.Registered = Owner(body[0]), string(body[1:])
			}
		case pagesSection:
			c.Pages, _ = decodeRanges(body, 0)
			ok = len(c.Pages) > 0
		case doneSection:
			c.Done, ok = decodeDone(body, c.Offset)
		default:
			continue
		}
		if !ok {
			errs = append(errs, fmt.Errorf("section %q of the commit metadata is corrupt, or was written for another offset", name))
		}
	}
	if c.NeedsWitness() && (!witnessed || c.Finished.end() > c.Witness.Offset+1) {
		*c = c.Unwitnessed()
		errs = append(errs, errors.New("the commit metadata does not say which log it was written for"))
	}
	return errors.Join(errs...)
}

// open returns the body of a section, which is empty if it is damaged.
func (c Commit) open(name, encoded string) []byte {
	raw, err := base64.RawURLEncoding.DecodeString(encoded)
	n := len(raw) - crc32.Size
	if err != nil || n < 0 || !slices.Equal(raw[n:], c.checksum(name, raw[:n])) {
		return nil
	}
	return raw[:n]
}
