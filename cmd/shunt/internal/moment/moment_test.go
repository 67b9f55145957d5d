package moment_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/shunt/shunt/cmd/shunt/internal/moment"
)

var now = time.Date(2027, 3, 10, 12, 30, 0, 0, time.FixedZone("CET", 3600))

func TestParseReadsTimesAsPeopleTypeThem(t *testing.T) {
	t.Parallel()
	for want, texts := range map[string][]string{
		"2027-03-10T11:30:00Z": {"now", " NOW ", "0s"},
		"2027-03-10T09:30:00Z": {"2h", "2H", "-2h", "2 h", "2 hours ago", "2 Hours Ago", "120m", "120 mins", "1h60m", "10:30", "10:30:00", "10:30 am"},
		"2027-03-07T11:30:00Z": {"3d", "3 days", "2d 24h"},
		"2027-03-08T23:30:00Z": {"1.5d"},
		"2027-03-03T11:30:00Z": {"1w", "1 week ago"},
		"2027-03-09T23:00:00Z": {"today", "2027-03-10", "2027/03/10", "2027-3-10", "20270310", "10 Mar 2027", "March 10, 2027", "10 march 2027"},
		"2027-03-08T23:00:00Z": {"Yesterday"},
		"2027-03-09T22:00:00Z": {"23:00", "11pm"},
		"2027-01-02T14:04:00Z": {
			"2027-01-02 15:04", "2027-01-02T15:04", "2027-01-02  15:04:00", "2027-01-02T14:04:00Z", "2027-01-02t14:04:00z", "2027-01-02T14:04Z",
			"2027-01-02T06:04:00-08:00", "2027-01-02 06:04:00 -0800", "2027-01-02 14:04:00 UTC", "2027-01-02 14:04 UTC", "2027-01-02 14:04:00Z",
			"2027-01-02 15:04:00 CET", "2027-01-02 14:04:00 +0000 UTC", "2027/01/02 15:04:00", "1798898640", "1798898640000",
			"Sat, 02 Jan 2027 14:04:00 GMT", "Sat Jan  2 14:04:00 UTC 2027", "2027-01-02 16:04+02:00",
		},
	} {
		for _, text := range texts {
			got, err := moment.Parse(text, now)
			if assert.NoError(t, err, text) {
				assert.Equal(t, want, got.UTC().Format(time.RFC3339Nano), text)
			}
		}
	}
}

func TestParseRefusesWhatItWouldHaveToGuess(t *testing.T) {
	t.Parallel()
	for want, texts := range map[string][]string{
		"the day or the month": {"01/02/2027", "1/2/27", "01.02.2027", "01-02-2027", "01/02/2027 15:04"},
		"time zone":            {"2027-01-02 15:04:00 PST", "2027-01-02 15:04 IST", "Sat, 02 Jan 2027 14:04:00 EST"},
		"not a time":           {"", "soon", "5", "1430", "2030", "3M", "2 months", "2h junk", "Jan 2", "2027-02-30", "25:00", "99999999999d"},
	} {
		for _, text := range texts {
			got, err := moment.Parse(text, now)
			assert.ErrorContains(t, err, want, "%q was read as %s", text, got)
		}
	}
}
