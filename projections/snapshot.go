package projections

import (
	"bytes"
	"encoding/gob"

	"github.com/cockroachdb/errors"
)

// Snapshot encodes the state. Only the build that wrote a snapshot may read it:
// the log, not this encoding, is what later versions must understand.
func (s *State) Snapshot() ([]byte, error) {
	var buf bytes.Buffer
	err := gob.NewEncoder(&buf).Encode(s)
	return buf.Bytes(), errors.Wrap(err, "encode a snapshot")
}

// FromSnapshot decodes what Snapshot encoded.
func FromSnapshot(snapshot []byte) (*State, error) {
	s := New()
	return s, errors.Wrap(gob.NewDecoder(bytes.NewReader(snapshot)).Decode(s), "decode a snapshot")
}
