// Package moment reads times as people type them.
package moment

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/araddon/dateparse"
)

const day = 24 * time.Hour

var errUnknown = errors.New(`not a time; write 2027-01-02, "2027-01-02 15:04", RFC 3339, or an age such as 2h or 3d`)

// Parse reads a date, a date and time, a time of day, "now", "today", "yesterday", or an age such
// as "2h" or "3 days ago". Text without a zone is in now's. It refuses what has two readings.
func Parse(text string, now time.Time) (time.Time, error) {
	text = strings.Join(strings.Fields(text), " ")
	switch strings.ToLower(text) {
	case "now":
		return now, nil
	case "today":
		return on(now, time.Time{}), nil
	case "yesterday":
		return on(now.AddDate(0, 0, -1), time.Time{}), nil
	}
	for _, layout := range []string{"15:04", "15:04:05", "3:04PM", "3PM"} {
		if clock, err := time.Parse(layout, strings.ToUpper(strings.ReplaceAll(text, " ", ""))); err == nil {
			return latest(clock, now), nil
		}
	}
	if age, ok := parseAge(text); ok {
		return now.Add(-age), nil
	}
	return parseDate(strings.ToUpper(text), now.Location())
}

// on returns the time of day of clock on the date of date.
func on(date, clock time.Time) time.Time {
	return time.Date(date.Year(), date.Month(), date.Day(), clock.Hour(), clock.Minute(), clock.Second(), 0, date.Location())
}

// latest returns the last time that the clock read as given: at 00:10, 23:50 was yesterday.
func latest(clock, now time.Time) time.Time {
	if t := on(now, clock); !t.After(now) {
		return t
	}
	return on(now.AddDate(0, 0, -1), clock)
}

var (
	agePadding = regexp.MustCompile(`(?i)^-| ago$`)
	agePart    = regexp.MustCompile(`^(\d+(?:\.\d+)?) ?([A-Za-z]+) ?`)
	units      = map[string]time.Duration{
		"ms": time.Millisecond,
		"s":  time.Second, "sec": time.Second, "second": time.Second,
		"m": time.Minute, "min": time.Minute, "minute": time.Minute,
		"h": time.Hour, "hr": time.Hour, "hour": time.Hour,
		"d": day, "day": day,
		"w": 7 * day, "week": 7 * day,
	}
)

func parseAge(text string) (time.Duration, bool) {
	const longest = 100 * 365 * day
	var age float64
	for text = agePadding.ReplaceAllString(text, ""); ; {
		part := agePart.FindStringSubmatch(text)
		if part == nil || part[2] == "M" { // months to some, minutes to others
			return 0, false
		}
		name := strings.ToLower(part[2])
		unit, ok := units[name]
		if !ok {
			unit, ok = units[strings.TrimSuffix(name, "s")]
		}
		n, _ := strconv.ParseFloat(part[1], 64) // the pattern admits only numbers
		age, text = age+n*float64(unit), text[len(part[0]):]
		if !ok || text == "" {
			return time.Duration(age), ok && age <= float64(longest)
		}
	}
}

// yearLast matches dates such as 01/02/2027 and 1.2.27.
var yearLast = regexp.MustCompile(`^\d{1,2}[-./]\d{1,2}\b`)

func parseDate(text string, zone *time.Location) (time.Time, error) {
	if yearLast.MatchString(text) {
		return time.Time{}, errors.New("ambiguous, as either the day or the month may come first; write the year first, as in 2027-01-02")
	}
	if t, err := time.Parse(time.RFC3339, text); err == nil {
		return t, nil
	}
	t, err := dateparse.ParseIn(text, zone)
	if err != nil || t.Year() < 1970 || len(text) == len("2030") { // a year, or half past eight
		return time.Time{}, errUnknown
	}
	// Go takes an abbreviation that it does not know for UTC.
	if name, offset := t.Zone(); offset == 0 && t.Location() != zone && name != "" && name != "UTC" && name != "GMT" {
		return time.Time{}, fmt.Errorf("the time zone %s is ambiguous; write its offset, as in 2027-01-02T15:04:05-08:00", name)
	}
	return t, nil
}
