package projections

import (
	"bytes"
	"encoding/binary"
	"encoding/gob"

	"github.com/cockroachdb/errors"

	"landfall/events"
)

// Snapshot encodes the state. Only the build that wrote a snapshot may read it:
// the log, not this encoding, is what later versions must understand.
func (s *State) Snapshot() ([]byte, error) {
	var buf bytes.Buffer
	err := gob.NewEncoder(&buf).Encode(s)
	return buf.Bytes(), errors.Wrap(err, "encode a snapshot")
}

// Clone returns a copy of the state that shares nothing with it.
func (s *State) Clone() (*State, error) {
	snapshot, err := s.Snapshot()
	if err != nil {
		return nil, err
	}
	return FromSnapshot(snapshot)
}

// FromSnapshot decodes what Snapshot encoded.
func FromSnapshot(snapshot []byte) (*State, error) {
	s := New()
	return s, errors.Wrap(gob.NewDecoder(bytes.NewReader(snapshot)).Decode(s), "decode a snapshot")
}

// A SeqList is a list of sequence numbers in ascending order. These lists are most of a snapshot, so they are encoded
// as differences.
type SeqList []events.Seq

// GobEncode implements gob.GobEncoder.
func (t SeqList) GobEncode() ([]byte, error) {
	data := make([]byte, 0, len(t)+binary.MaxVarintLen64)
	var last events.Seq
	for _, seq := range t {
		data, last = binary.AppendUvarint(data, uint64(seq-last)), seq
	}
	return data, nil
}

// GobDecode implements gob.GobDecoder.
func (t *SeqList) GobDecode(data []byte) error {
	*t = make(SeqList, 0, len(data))
	for last := events.Seq(0); len(data) > 0; {
		step, n := binary.Uvarint(data)
		if n <= 0 {
			return errors.New("a list of sequence numbers is truncated")
		}
		last += events.Seq(step)
		*t, data = append(*t, last), data[n:]
	}
	return nil
}
