package main

import (
	"strconv"
	"strings"
	"time"

	"github.com/cockroachdb/errors"
)

// A timeDirection says whether a time given on the command line must be in the past or in the future.
type timeDirection int

const (
	past   timeDirection = -1
	future timeDirection = 1
)

// parseTime parses a duration, a time of day or a date. A duration is counted from now in direction d, and a time of
// day is its nearest occurrence in that direction.
func (d timeDirection) parseTime(text string, now time.Time) (time.Time, error) {
	const forms = "give a length of time (90m, 12h, 7d), a time of day (07:30, 6pm), or a date (2026-03-14, 2026-03-14T18:00)"
	t, understood := d.tryFormats(text, now)
	switch {
	case d == future && (!understood || !t.After(now)):
		return t, usageError(errors.Newf("%q is not a time in the future", text), forms)
	case !understood:
		return t, usageError(errors.Newf("%q is not a time", text), forms)
	case d == past && t.After(now):
		return t, usageError(errors.Newf("%q is in the future", text), forms)
	default:
		return t, nil
	}
}

func (d timeDirection) tryFormats(text string, now time.Time) (time.Time, bool) {
	if length, err := time.ParseDuration(text); err == nil {
		return now.Add(time.Duration(d) * length), true
	}
	if number, inDays := strings.CutSuffix(text, "d"); inDays {
		days, err := strconv.ParseUint(number, 10, 16)
		return now.AddDate(0, 0, int(d)*int(days)), err == nil
	}
	for _, layout := range []string{"15:04", time.TimeOnly, "3:04pm", "3pm"} {
		if clock, err := time.Parse(layout, strings.ToLower(strings.ReplaceAll(text, " ", ""))); err == nil {
			t := time.Date(now.Year(), now.Month(), now.Day(), clock.Hour(), clock.Minute(), clock.Second(), 0, now.Location())
			if t.After(now) != (d == future) {
				t = t.AddDate(0, 0, int(d))
			}
			return t, true
		}
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if t, err := time.ParseInLocation(layout, strings.Replace(text, " ", "T", 1), now.Location()); err == nil {
			return t, true
		}
	}
	return time.Time{}, false
}

func localTime(t time.Time) string { return t.Local().Format("2006-01-02 15:04:05 MST") }
