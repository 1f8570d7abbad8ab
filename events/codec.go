package events

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"sync"
	"time"

	"github.com/cockroachdb/errors"
	fastjson "github.com/goccy/go-json"
)

const (
	specVersion = "1.0"
	contentType = "application/json"
	refScheme   = "sha256:"
)

// ErrNewer marks an event that is well formed but that this build is too old to read.
var ErrNewer = errors.New("written by a newer Landfall")

// An Envelope is the CloudEvents 1.0 object that an event is written as.
type Envelope struct {
	// Seq is the event's position in the log, from 1. It is printed, but not stored.
	Seq Seq `json:"seq,omitempty"`
	// SpecVersion is the version of CloudEvents.
	SpecVersion string `json:"specversion"`
	// ID is unique to the event.
	ID string `json:"id"`
	// Source names the project to which the event was first appended.
	Source string `json:"source"`
	// Type says what Data holds.
	Type Type `json:"type"`
	// Time is when the event was appended, in UTC.
	Time time.Time `json:"time,omitzero"`
	// DataContentType is the media type of Data.
	DataContentType string  `json:"datacontenttype"`
	Story           StoryID `json:"story,omitempty"`
	Wave            WaveID  `json:"wave,omitempty"`
	Actor           Actor   `json:"actor,omitempty"`
	// Prev is the SHA-256 of the stored bytes of the event before. The first event has none.
	Prev Digest `json:"prev,omitempty"`
	Job  JobID  `json:"job,omitempty"`
	// Run is the sequence of the started event under which the work was done.
	Run Seq `json:"run,omitempty"`
	// DataRef replaces a Data that is too large to store in the event. It is "sha256:" and the digest under which the
	// object store has the payload.
	DataRef string `json:"dataref,omitempty"`
	// Data is the payload.
	Data json.RawMessage `json:"data,omitempty"`
}

// Encode returns e as a CloudEvents 1.0 JSON object, on one line.
func Encode(e Event) ([]byte, error) {
	e.Seq = 0
	return e.MarshalJSON()
}

// Decode is the inverse of Encode. The payload has one of the types of Catalog.
func Decode(text []byte) (Event, error) {
	envelope, err := Unwrap(text)
	if err != nil {
		return Event{}, err
	}
	return envelope.Event()
}

// MarshalJSON implements json.Marshaler: the object of Encode, with seq added.
func (e Event) MarshalJSON() ([]byte, error) {
	envelope, err := Wrap(e)
	if err != nil {
		return nil, err
	}
	return envelope.Bytes()
}

// UnmarshalJSON implements json.Unmarshaler. It cannot restore Hash.
func (e *Event) UnmarshalJSON(text []byte) (err error) {
	*e, err = Decode(text)
	return err
}

// Wrap encodes e's payload and puts it in an envelope.
func Wrap(e Event) (Envelope, error) {
	payload := reflect.ValueOf(e.Data)
	if payload.Kind() != reflect.Struct || payloadTypes()[e.Type()] != payload.Type() {
		return Envelope{}, errors.Newf("cannot encode an event of %T: the catalog has no such payload", e.Data)
	}
	data, err := marshal(withLists(payload).Interface())
	if err != nil {
		return Envelope{}, errors.Wrapf(err, "encode the data of the %s event", e.Type())
	}
	return Envelope{
		Seq: e.Seq, SpecVersion: specVersion, ID: e.ID, Source: e.Source, Type: e.Type(),
		Time: e.Time.UTC(), DataContentType: contentType, Story: e.Story, Wave: e.Wave,
		Actor: e.Actor, Prev: e.Prev, Job: e.Job, Run: e.Run, Data: data,
	}, nil
}

// Unwrap reads an envelope and leaves its payload encoded.
func Unwrap(text []byte) (Envelope, error) {
	var v Envelope
	if err := fastjson.Unmarshal(text, &v); err != nil {
		return Envelope{}, errors.Wrap(err, "not an event")
	}
	if v.SpecVersion != specVersion || v.Type == "" {
		return Envelope{}, errors.Newf("not an event: specversion is %q and type is %q", v.SpecVersion, v.Type)
	}
	return v, nil
}

// Bytes returns the envelope as JSON, on one line.
func (v *Envelope) Bytes() ([]byte, error) {
	text, err := marshal(v)
	return text, errors.Wrapf(err, "encode the %s event", v.Type)
}

// SetDataRef replaces the payload with the digest of the blob that holds it.
func (v *Envelope) SetDataRef(blob Digest) { v.Data, v.DataRef = nil, refScheme+string(blob) }

// DataDigest returns the digest of the blob that holds the payload, or "".
func (v *Envelope) DataDigest() Digest { return Digest(strings.TrimPrefix(v.DataRef, refScheme)) }

// Event decodes the payload.
func (v *Envelope) Event() (Event, error) {
	goType, known := payloadTypes()[v.Type]
	if !known {
		return Event{}, newer("the type of event %q is unknown", v.Type)
	}
	if len(v.Data) == 0 {
		return Event{}, errors.Newf("the %s event holds no data", v.Type)
	}
	payload := reflect.New(goType)
	if err := fastjson.Unmarshal(v.Data, payload.Interface()); err != nil {
		return Event{}, errors.Wrapf(err, "decode the data of the %s event", v.Type)
	}
	data, _ := reflect.TypeAssert[Data](payload.Elem())
	if opened, ok := data.(Opened); ok && opened.Format > Format {
		return Event{}, newer("the log has format %d, and this build reads format %d", opened.Format, Format)
	}
	return Event{
		Seq: v.Seq, ID: v.ID, Source: v.Source, Time: v.Time, Story: v.Story, Wave: v.Wave,
		Actor: v.Actor, Prev: v.Prev, Job: v.Job, Run: v.Run, Data: data,
	}, nil
}

func newer(format string, args ...any) error {
	return errors.WithHint(errors.Wrapf(ErrNewer, format, args...), "upgrade landfall")
}

var payloadTypes = sync.OnceValue(func() map[Type]reflect.Type {
	types := map[Type]reflect.Type{}
	for _, data := range Catalog() {
		types[data.Type()] = reflect.TypeOf(data)
	}
	return types
})

// marshal uses the standard encoder, because its output is hashed and stored permanently. Only decoding, which limits
// the speed of a replay, needs the faster library.
func marshal(v any) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(v)
	return bytes.TrimSuffix(text.Bytes(), []byte("\n")), err
}

// withLists returns a copy of v in which no slice is nil, so that a field that the schema declares as an array is never
// encoded as null.
func withLists(v reflect.Value) reflect.Value {
	switch v.Kind() {
	case reflect.Slice:
		list := reflect.MakeSlice(v.Type(), v.Len(), v.Len())
		for i := range v.Len() {
			list.Index(i).Set(withLists(v.Index(i)))
		}
		return list
	case reflect.Pointer:
		if !v.IsNil() {
			target := reflect.New(v.Type().Elem())
			target.Elem().Set(withLists(v.Elem()))
			return target
		}
	case reflect.Struct:
		return structWithLists(v)
	default:
	}
	return v
}

func structWithLists(v reflect.Value) reflect.Value {
	filled := reflect.New(v.Type()).Elem()
	filled.Set(v)
	for field, value := range filled.Fields() {
		omitted := value.IsZero() && strings.Contains(field.Tag.Get("json"), ",omit")
		if field.IsExported() && !omitted {
			value.Set(withLists(value))
		}
	}
	return filled
}
