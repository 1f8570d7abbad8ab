package events_test

import (
	"encoding/json"
	"reflect"
	"testing"
	"time"

	"github.com/cockroachdb/errors"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"landfall/events"
)

const storedRefusal = `{"specversion":"1.0","id":"e1","source":"/landfall/p","type":"refusal",` +
	`"time":"2026-03-01T11:00:00.5Z","datacontenttype":"application/json","story":"S-1","wave":"w1",` +
	`"actor":"landfall","prev":"ab","job":"j1","run":6,"data":{"commit":"<c>","defects":[]}}`

func TestEncodeWritesCloudEvents(t *testing.T) {
	e := events.Event{
		Seq: 7, Hash: "cd", ID: "e1", Source: "/landfall/p", Story: "S-1", Wave: "w1", Actor: events.ActorLandfall,
		Time: time.Date(2026, 3, 1, 12, 0, 0, 5e8, time.FixedZone("", 3600)), Prev: "ab", Job: "j1", Run: 6,
		Data: events.Refusal{Commit: "<c>"},
	}
	stored, err := events.Encode(e)
	require.NoError(t, err)
	assert.Equal(t, storedRefusal, string(stored))

	printed, err := e.MarshalJSON()
	require.NoError(t, err)
	assert.Equal(t, `{"seq":7,`+storedRefusal[1:], string(printed))

	var back events.Event
	require.NoError(t, json.Unmarshal(printed, &back))
	e.Hash, e.Time, e.Data = "", e.Time.UTC(), events.Refusal{Commit: "<c>", Defects: []string{}}
	assert.Equal(t, e, back)
}

func TestEncodeRefusesWhatCannotBeDecoded(t *testing.T) {
	for _, data := range []events.Data{nil, &events.Opened{}, (*events.Opened)(nil), struct{ events.Opened }{}} {
		_, err := events.Encode(events.New(data))
		assert.ErrorContains(t, err, "the catalog has no such payload")
	}
}

func TestDecodeSaysWhatIsWrong(t *testing.T) {
	for text, want := range map[string]string{
		``:     "not an event",
		`null`: "not an event",
		`{"specversion":"0.3","type":"opened","data":{}}`:             `specversion is "0.3"`,
		`{"specversion":"1.0","type":"opened"}`:                       "holds no data",
		`{"specversion":"1.0","type":"opened","data":{"format":"x"}}`: "decode the data of the opened event",
		`{"specversion":"1.0","type":"opened","data":{"format":99}}`:  "format 99",
		`{"specversion":"1.0","type":"teleported","data":{}}`:         `"teleported" is unknown: written by a newer`,
	} {
		_, err := events.Decode([]byte(text))
		assert.ErrorContains(t, err, want)
	}
	_, err := events.Decode([]byte(`{"specversion":"1.0","type":"teleported","data":{}}`))
	assert.Equal(t, []string{"upgrade landfall"}, errors.GetAllHints(err))
}

// fill sets v to an arbitrary value of its type.
func fill(t *rapid.T, v reflect.Value) {
	switch kind := v.Kind(); {
	case v.Type() == reflect.TypeFor[time.Time]():
		v.Set(reflect.ValueOf(time.Unix(0, rapid.Int64().Draw(t, "time")).UTC()))
	case kind == reflect.Struct:
		for _, field := range v.Fields() {
			fill(t, field)
		}
	case kind == reflect.String:
		v.SetString(rapid.StringN(0, 8, -1).Draw(t, "text"))
	case v.CanInt():
		v.SetInt(rapid.Int64().Draw(t, "int"))
	case v.CanUint():
		v.SetUint(rapid.Uint64().Draw(t, "uint"))
	case v.CanFloat():
		v.SetFloat(rapid.Float64Range(0, 1e9).Draw(t, "float"))
	case !rapid.Bool().Draw(t, "set"):
	case kind == reflect.Bool:
		v.SetBool(true)
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(t, v.Elem())
	case kind == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 2, 2))
		fill(t, v.Index(0))
		fill(t, v.Index(1))
	}
}

func TestEveryPayloadDecodesAsTheStandardLibraryWould(t *testing.T) {
	seen := map[events.Type]bool{}
	for _, zero := range events.Catalog() {
		require.False(t, seen[zero.Type()], "two payloads have the type %s", zero.Type())
		seen[zero.Type()] = true
	}
	rapid.Check(t, func(t *rapid.T) {
		for _, zero := range events.Catalog() {
			payload := reflect.New(reflect.TypeOf(zero)).Elem()
			fill(t, payload)
			data := payload.Interface().(events.Data)
			if opened, ok := data.(events.Opened); ok {
				opened.Format = events.Format
				data = opened
			}
			stored, err := events.Encode(events.New(data))
			require.NoError(t, err)
			got, err := events.Decode(stored)
			require.NoError(t, err)

			var envelope events.Envelope
			require.NoError(t, json.Unmarshal(stored, &envelope))
			want := reflect.New(payload.Type())
			require.NoError(t, json.Unmarshal(envelope.Data, want.Interface()))
			require.Equal(t, want.Elem().Interface(), got.Data)

			again, err := events.Encode(got)
			require.NoError(t, err)
			require.Equal(t, string(stored), string(again))
		}
	})
}

func TestDecodeRefusesAnEventCutShortAndSurvivesAnyChangedByte(t *testing.T) {
	for i := range len(storedRefusal) {
		_, err := events.Decode([]byte(storedRefusal[:i]))
		require.Error(t, err)
		for _, b := range []byte("\x00\xff\\\"{}[],:nu-") {
			changed := []byte(storedRefusal)
			changed[i] = b
			require.NotPanics(t, func() { _, _ = events.Decode(changed) })
		}
	}
}
