package main

import (
	"strconv"
	"strings"
	"time"

	"github.com/cockroachdb/errors"
)

// pastMoment reads a time that is not after now: how long ago it was, the
// last time that the clock showed it, or a date with or without a time.
func pastMoment(text string, now time.Time) (time.Time, error) {
	moment, understood := readMoment(text, now)
	const forms = "give how long ago (90m, 12h, 7d), a time of day (18:00), or a date (2026-03-14, 2026-03-14T18:00)"
	switch {
	case !understood:
		return moment, usage(errors.Newf("%q is not a time", text), forms)
	case moment.After(now):
		return moment, usage(errors.Newf("%q is in the future", text), forms)
	default:
		return moment, nil
	}
}

func readMoment(text string, now time.Time) (time.Time, bool) {
	if ago, err := time.ParseDuration(text); err == nil {
		return now.Add(-ago), true
	}
	if number, inDays := strings.CutSuffix(text, "d"); inDays {
		days, err := strconv.ParseUint(number, 10, 16)
		return now.AddDate(0, 0, -int(days)), err == nil
	}
	for _, layout := range []string{"15:04", time.TimeOnly} {
		if clock, err := time.Parse(layout, text); err == nil {
			moment := time.Date(now.Year(), now.Month(), now.Day(), clock.Hour(), clock.Minute(), clock.Second(), 0, now.Location())
			if moment.After(now) {
				moment = moment.AddDate(0, 0, -1)
			}
			return moment, true
		}
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if moment, err := time.ParseInLocation(layout, strings.Replace(text, " ", "T", 1), now.Location()); err == nil {
			return moment, true
		}
	}
	return time.Time{}, false
}
