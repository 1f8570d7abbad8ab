package main

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestParseTimeInThePast(t *testing.T) {
	now := time.Date(2026, 3, 14, 8, 30, 0, 0, time.FixedZone("", 3600))
	for text, want := range map[string]string{
		"90m": "2026-03-14 07:00", "7d": "2026-03-07 08:30", "03:15": "2026-03-14 03:15", "18:00": "2026-03-13 18:00", "6pm": "2026-03-13 18:00",
		"2026-03-01": "2026-03-01 00:00", "2026-03-01 18:00": "2026-03-01 18:00", "2026-03-01T18:00:00Z": "2026-03-01 19:00",
	} {
		got, err := past.parseTime(text, now)
		require.NoError(t, err, text)
		require.Equal(t, want, got.In(now.Location()).Format("2006-01-02 15:04"), text)
	}
	for _, text := range []string{"", "yesterday", "d", "-2h", "-1d", "25:00", "2027-01-01"} {
		_, err := past.parseTime(text, now)
		require.Error(t, err, text)
	}
}

func TestParseTimeInTheFuture(t *testing.T) {
	now := time.Date(2026, 3, 14, 8, 30, 0, 0, time.UTC)
	for text, want := range map[string]string{
		"8h": "2026-03-14 16:30", "2d": "2026-03-16 08:30", "07:30": "2026-03-15 07:30", "08:30": "2026-03-15 08:30",
		"6 PM": "2026-03-14 18:00", "2026-03-20 18:00": "2026-03-20 18:00",
	} {
		got, err := future.parseTime(text, now)
		require.NoError(t, err, text)
		require.Equal(t, want, got.Format("2006-01-02 15:04"), text)
	}
	for _, text := range []string{"soon", "0s", "-2h", "2026-03-01"} {
		_, err := future.parseTime(text, now)
		require.Error(t, err, text)
	}
}
