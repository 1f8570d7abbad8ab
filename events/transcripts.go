package events

import "time"

// TranscriptsDropped says that a person is deleting old transcripts from the store, with `landfall gc`.
type TranscriptsDropped struct {
	// Before is the time by which their turns had ended.
	Before time.Time `json:"before"`
	Blobs  []Digest  `json:"blobs"`
}

func (TranscriptsDropped) Type() Type { return "transcripts_dropped" }
